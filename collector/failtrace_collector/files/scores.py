"""What a score from a platform or benchmark says about a run. Unless its scale is known, nothing."""

import re
from typing import Any, NamedTuple

from failtrace.core.run import Outcome
from failtrace_collector.dialects.values import text_of

OWN_SCORE = "failtrace"
"""The name under which `--write-back` stores a verdict. It never counts as an outcome."""

# Whole names only: `tool_correctness` or `is_not_correct` says something else.
_OF_THE_WHOLE_RUN = re.compile(
    r"(?:is_)?(?:(?:answer|qa|task|goal|user)_)?(?:correct|correctness|accuracy|exact_match|success|pass|passed"
    r"|resolved|solved|completed|completion|feedback|thumbs|thumbs_up|outcome)"
)
_GOOD_WORDS = frozenset({"true", "yes", "pass", "passed", "correct", "success", "thumbs_up", "positive"})
_BAD_WORDS = frozenset({"false", "no", "0", "0.0", "thumbs_down", "negative"})
_FAILING_LABELS = frozenset({"fail", "failed", "failure", "incorrect", "wrong", "hallucinated"})


class Score(NamedTuple):
    name: str
    value: Any
    """A truth value, a label or a number."""
    comment: str = ""

    @property
    def outcome(self) -> Outcome:
        """A number never passes a run: 1 is the best of 0 to 1, but the worst of 1 to 5."""
        word = _snake_case(text_of(self.value))
        if self.name == OWN_SCORE:
            return Outcome.UNKNOWN
        if word in _FAILING_LABELS:
            return Outcome.FAILED
        if not _OF_THE_WHOLE_RUN.fullmatch(_snake_case(self.name)):
            return Outcome.UNKNOWN
        return (
            Outcome.PASSED
            if word in _GOOD_WORDS
            else Outcome.FAILED
            if word in _BAD_WORDS
            else Outcome.UNKNOWN
        )

    def __str__(self) -> str:
        return f"the score {self.name} is {text_of(self.value)}" + (
            f": {self.comment}" if self.comment else ""
        )


def _snake_case(name: str) -> str:
    return re.sub(r"[ -]+(?=[a-z])", "_", name[:100].strip().lower())
