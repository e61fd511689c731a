"""A model's token limits: first those of the settings, then corrected by the server's errors."""

import re
import threading

from failtrace_attributor.judge.exchange import Prompt, estimate_tokens
from failtrace_attributor.judge.settings import JudgeSettings

_FIRST_OUTPUT = 2048
_REASONING_OUTPUT = 16_384
# No server's window is smaller, so a lower count is a quirk of its reporting and says nothing of size.
_SMALLEST_WINDOW = 2000
_RUN_OF_ONE_MARK = re.compile(r"(\W)\1{3,}")


class ContextWindow:
    def __init__(self, settings: JudgeSettings) -> None:
        self._lock = threading.Lock()
        self._fixed_output = settings.max_tokens
        self._output = _FIRST_OUTPUT
        self._size = settings.context_tokens
        self._prompt_ceiling = settings.context_tokens

    def output_tokens(self, budget: int | None = None) -> int:
        """Some servers count the cap against the window, so by default it takes a quarter at most."""
        size = self._size if budget is None else min(self._size, budget)
        return self._fixed_output or max(min(self._output, size // 4), 1)

    def prompt_tokens(self) -> int:
        return min(self._prompt_ceiling, self._size - min(self.output_tokens(), self._size // 2))

    def allow_longer_replies(self) -> None:
        """A reasoning model can spend the whole cap on thinking."""
        self._output = _REASONING_OUTPUT

    def narrow(self, prompt: Prompt, limit: int | None, counted: int | None) -> None:
        """Lower the limits after this prompt was too long, so that the next one is shorter."""
        with self._lock:
            self._size = min(self._size, limit or self._size)
            ceiling = prompt.tokens * (0.8 if limit else 0.5)
            if limit and counted and counted > limit:
                ceiling = prompt.tokens * limit / counted * 0.7
            self._prompt_ceiling = min(self._prompt_ceiling, int(ceiling))

    def narrow_to_what_was_read(self, prompt: Prompt, counted: int) -> bool:
        """Learn from a prompt that the server cut; False if its count is too low to be a window."""
        if counted < _SMALLEST_WINDOW:
            return False
        self.narrow(prompt, counted, None)
        return True


def was_cut(prompt: Prompt, counted: int) -> bool:
    """Ollama drops what does not fit and answers 200. The one sign is a low count of prompt tokens."""
    fills_a_window = counted >= _SMALLEST_WINDOW and -counted % 2048 < 8
    share = 0.8 if fills_a_window else 0.45
    if prompt.tokens < _SMALLEST_WINDOW * 1.25 or counted >= prompt.tokens * share:
        return False
    # Padding and ruled lines take very few tokens.
    return counted < estimate_tokens(_RUN_OF_ONE_MARK.sub(r"\1", prompt.text)) * share
