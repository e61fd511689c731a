"""The one judge client that all methods and threads share."""

import itertools
import random
import threading
import time
from typing import TYPE_CHECKING

from failtrace.core.errors import FailtraceError
from failtrace.core.store import Ledger
from failtrace.core.text import one_line
from failtrace_attributor.judge.address import Address
from failtrace_attributor.judge.api_errors import ApiError, ErrorKind
from failtrace_attributor.judge.circuit_breaker import CircuitBreaker
from failtrace_attributor.judge.context_window import ContextWindow
from failtrace_attributor.judge.exchange import Prompt, Reply
from failtrace_attributor.judge.ledger import MemoryLedger, ReplyCache, within_budget
from failtrace_attributor.judge.settings import JudgeSettings

if TYPE_CHECKING:
    from failtrace_attributor.judge.http_backend import HttpBackend

FIRST_WAIT = 0.5
_RETRIES = {ErrorKind.DOWN: 2, ErrorKind.RATE_LIMITED: 6}
_LONGEST_WAIT = 60.0
_PASSING = (ErrorKind.DOWN, ErrorKind.RATE_LIMITED, ErrorKind.NO_CREDIT)
_EXPLANATIONS = {
    ErrorKind.DOWN: "the judge at {url} is not answering ({said}); check that it runs, and --judge-url",
    ErrorKind.RATE_LIMITED: "the judge at {url} keeps hitting a rate limit ({said}); lower --concurrency",
    ErrorKind.NO_CREDIT: "the account at {url} is out of credit or quota ({said}); add credit or change --api-key",
    ErrorKind.BAD_KEY: "the judge at {url} refused the API key ({said}); set {variable} or pass --api-key",
    ErrorKind.NO_MODEL: "the judge at {url} has no model {model!r} ({said}); check --model",
    ErrorKind.NO_API: "{url} is no OpenAI-compatible API ({said}); check --judge-url, which mostly ends in /v1",
    ErrorKind.BAD_REQUEST: "the judge at {url} refused the request ({said}); check --model and --max-tokens",
}


class PromptTooLong(Exception):
    """The judge's window has been narrowed, so a prompt that is built again will be shorter."""


class Judge:
    def __init__(self, settings: JudgeSettings, ledger: Ledger | None = None) -> None:
        self.settings = settings
        self.window = ContextWindow(settings)
        self._address = Address.of(settings)
        self._ledger = ledger or MemoryLedger()
        self.cache = ReplyCache(self._ledger, self._address.shown, settings.model)
        self._slots = threading.BoundedSemaphore(settings.concurrency)
        self._breaker = CircuitBreaker()
        self._connecting = threading.Lock()
        self._endpoint: HttpBackend | None = None

    def redact(self, text: str) -> str:
        return self._address.redact(text)

    def prepare(self) -> "HttpBackend":
        """Raise now if the key is missing, as a server should at its start. Sends nothing."""
        with self._connecting:
            if self._endpoint is None:
                from failtrace_attributor.judge.http_backend import HttpBackend

                self._endpoint = HttpBackend(self._address, self.settings.model)
            return self._endpoint

    def ask(self, prompt: Prompt, max_tokens: int) -> Reply:
        """Raises `PromptTooLong`, `TryLater` for what will pass, and `FailtraceError` for what will not."""
        endpoint = self.prepare()
        with self._slots:
            return within_budget(
                self._ledger,
                self.settings.day_budget,
                prompt.tokens + max_tokens,
                lambda: self._send(endpoint, prompt, max_tokens),
            )

    def _send(self, endpoint: "HttpBackend", prompt: Prompt, max_tokens: int) -> Reply:
        attempts = itertools.count()
        with self._breaker.guard():
            while True:
                try:
                    return endpoint.send(prompt, max_tokens)
                except ApiError as fault:
                    attempt, asked_for = next(attempts), fault.retry_after or 0.0
                    if attempt >= _RETRIES.get(fault.kind, 0) or asked_for > _LONGEST_WAIT:
                        raise self._error(fault, prompt) from None
                # The slot is kept while waiting, which slows every caller down to the server's pace.
                time.sleep((asked_for or FIRST_WAIT * 2**attempt) * random.uniform(1, 1.25))

    def _error(self, fault: ApiError, prompt: Prompt) -> Exception:
        said = one_line(self.redact(fault.message))
        if fault.kind is ErrorKind.TOO_LONG:
            self.window.narrow(prompt, fault.limit, fault.counted)
            return PromptTooLong(said)
        message = _EXPLANATIONS[fault.kind].format(
            url=self._address.shown, said=said, model=self.settings.model, variable=self._address.key_variable
        )
        if fault.kind in _PASSING:
            return self._breaker.pause(message, fault.retry_after or 0.0)
        return FailtraceError(message)
