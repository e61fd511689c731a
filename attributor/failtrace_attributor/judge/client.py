"""The one judge client that all methods and threads share."""

import hashlib
import itertools
import random
import threading
import time
from typing import Protocol

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.store import Ledger
from failtrace.core.text import one_line
from failtrace_attributor.judge.address import Address
from failtrace_attributor.judge.api_errors import ApiError, ErrorKind
from failtrace_attributor.judge.circuit_breaker import CircuitBreaker
from failtrace_attributor.judge.context_window import ContextWindow
from failtrace_attributor.judge.exchange import Prompt, Reply
from failtrace_attributor.judge.ledger import MemoryLedger, ReplyCache, within_budget
from failtrace_attributor.judge.prompts import ReplyFormat, flag
from failtrace_attributor.judge.settings import TRACED, JudgeSettings
from failtrace_attributor.judge.traced import traced_settings

FIRST_WAIT = 0.5
_RETRIES = {ErrorKind.DOWN: 2, ErrorKind.RATE_LIMITED: 6}
_LONGEST_WAIT = 60.0
_TRANSIENT = (ErrorKind.DOWN, ErrorKind.RATE_LIMITED, ErrorKind.NO_CREDIT)
_ADVICE = {
    ErrorKind.DOWN: "is not answering ({said}); check that it runs, and --judge-url",
    ErrorKind.RATE_LIMITED: "keeps hitting a rate limit ({said}); lower --concurrency",
    ErrorKind.NO_CREDIT: "is out of credit or quota ({said}); add credit or raise its limit",
    ErrorKind.BAD_KEY: "refused the API key ({said}); set {variable} or pass --api-key",
    ErrorKind.NO_MODEL: "has no model {model!r} ({said}); check --model",
    ErrorKind.NO_API: "is no OpenAI-compatible API ({said}); check --judge-url, which mostly ends in /v1",
    ErrorKind.OLD_API_VERSION: "needs another API version ({said}); set OPENAI_API_VERSION",
}
_OTHER_ADVICE = "refused the request ({said}); check --model and --max-tokens"
_PROBE = Prompt(
    "This is a test of the connection.",
    'Reply with the JSON object {"ok": true}.',
    ReplyFormat(flag("ok", "true")).schema,
)


class Backend(Protocol):
    def send(self, prompt: Prompt, max_tokens: int) -> Reply: ...


class PromptTooLong(Exception):
    """The judge's window has been narrowed, so a prompt that is built again will be shorter."""


class Judge:
    def __init__(self, settings: JudgeSettings, ledger: Ledger | None = None) -> None:
        self.settings = settings
        self.window = ContextWindow(settings)
        self._address = None if settings.command or self.is_traced else Address.of(settings)
        self.warnings = (self._address.warning,) if self._address and self._address.warning else ()
        self._ledger = ledger or MemoryLedger()
        self.cache = ReplyCache(self._ledger, self.location, settings.model)
        self._slots = threading.BoundedSemaphore(settings.concurrency)
        self._breaker = CircuitBreaker()
        self._lock = threading.Lock()
        self._backend: Backend | None = None
        self._traced: dict[JudgeSettings, Judge] = {}

    @property
    def is_traced(self) -> bool:
        return self.settings.model == TRACED and not self.settings.command

    @property
    def location(self) -> str:
        """Tells this judge from others, and holds no secret."""
        if self.settings.command:
            digest = hashlib.sha256(self.settings.command.encode(errors="replace")).hexdigest()
            return f"the command {digest[:12]}"
        return self._address.shown if self._address else "each run's own provider"

    def for_run(self, run: Run) -> "Judge":
        """This judge, or for `traced` the one for the run's own model."""
        if not self.is_traced:
            return self
        settings = traced_settings(run, self.settings)
        with self._lock:
            if settings not in self._traced:
                self._traced[settings] = Judge(settings, self._ledger)
                self._traced[settings]._slots = self._slots
            return self._traced[settings]

    def redact(self, text: str) -> str:
        return self._address.redact(text) if self._address else text

    def prepare(self) -> None:
        """Raise now if the key or the program is missing, as a server should at its start. Sends nothing."""
        with self._lock:
            if self._backend is None and self.settings.command:
                from failtrace_attributor.judge.command_backend import CommandBackend

                self._backend = CommandBackend(self.settings.command, self.settings.timeout)
            elif self._backend is None and self._address:
                from failtrace_attributor.judge.http_backend import HttpBackend

                self._backend = HttpBackend(self._address, self.settings.model, self.settings.timeout)

    def probe(self) -> str:
        """Say whether the judge answers, by a call that holds no trace. Raises `FailtraceError` if not."""
        if self.is_traced:
            return "each run is judged by its own model, so there is none to try now"
        try:
            self.ask(_PROBE, self.window.output_tokens())
        except PromptTooLong as error:
            raise FailtraceError(str(error)) from None
        return " ".join([f"{self.settings.model} answers", *(f"({warning})" for warning in self.warnings)])

    def ask(self, prompt: Prompt, max_tokens: int) -> Reply:
        """Raises `PromptTooLong`, `TryLater` for what will pass, and `FailtraceError` for what will not."""
        self.prepare()
        if (backend := self._backend) is None:
            raise FailtraceError("--model traced needs a run to take the model from")
        with self._slots:
            return within_budget(
                self._ledger,
                self.settings.day_budget,
                prompt.tokens + max_tokens,
                lambda: self._send(backend, prompt, max_tokens),
            )

    def _send(self, backend: Backend, prompt: Prompt, max_tokens: int) -> Reply:
        attempts = itertools.count()
        with self._breaker.guard():
            while True:
                try:
                    return backend.send(prompt, max_tokens)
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
        advice = _ADVICE.get(fault.kind, _OTHER_ADVICE).format(
            said=said, model=self.settings.model, variable=self._address and self._address.key_variable
        )
        message = " ".join([f"the judge at {self.location} {advice}", *(f"({w})" for w in self.warnings)])
        if fault.kind in _TRANSIENT:
            return self._breaker.pause(message, fault.retry_after or 0.0)
        return FailtraceError(message)
