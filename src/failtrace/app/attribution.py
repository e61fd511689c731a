"""Gives a method its context: the judge, the program's other runs and its trained model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from failtrace.attributor.daemon import Daemon
from failtrace.attributor.judge import Judge, JudgeSettings
from failtrace.attributor.method import Context
from failtrace.attributor.registry import BASELINES, JUDGE_METHODS, METHOD_NAMES, find_method
from failtrace.core.errors import FailtraceError
from failtrace.core.run import GapKind, Mark, Outcome, Run
from failtrace.core.store import Store
from failtrace.core.verdict import Status, Verdict

if TYPE_CHECKING:
    from failtrace.attributor.learning import TrainedModel

SIMILAR_RUNS = 40
_HISTORY_SECONDS = 2.0
"""How long a program's history is reused, so that a storm of failures reads it once."""


@dataclass(frozen=True)
class AttributionSettings:
    method: str = "auto"
    judge: JudgeSettings | None = None
    """None until the user names a model: a key in the environment alone sends no trace anywhere."""
    voters: tuple[str, ...] = ()


@dataclass(frozen=True)
class _History:
    read_at: float
    runs: list[Run]
    model: "TrainedModel | None"


class Attributor:
    def __init__(self, settings: AttributionSettings, store: Store | None = None) -> None:
        self.settings = settings
        self._store = store
        self._method = find_method(settings.method)
        self._judge: Judge | None = None
        self._histories: dict[tuple[str, str], _History] = {}

    def check(self) -> None:
        """Raise now what the settings would make every run fail with."""
        if self.settings.method in JUDGE_METHODS and self.settings.judge is None:
            raise FailtraceError(
                f"the method {self.settings.method} needs a judge: name one with --model or FAILTRACE_MODEL"
            )
        if self.settings.judge and self._judge is None:
            judge = Judge(self.settings.judge, self._store)
            judge.prepare()
            self._judge = judge

    def context(self, run: Run) -> Context:
        self.check()
        context = Context(judge=self._judge, voters=self.settings.voters)
        if self._store is None or self.settings.method in ("backtrack", *JUDGE_METHODS, *BASELINES):
            return context
        history = self._history(self._store, run)
        others = [other for other in history.runs if other.trace_id != run.trace_id]
        return replace(context, similar_runs=others, model=history.model)

    def attribute(self, run: Run) -> Verdict:
        """Raises `FailtraceError` if the method cannot do its work."""
        context = self.context(run)
        if context.judge and _holds_no_content(run):
            # A judge shown empty steps would make something up; the errors may still tell.
            verdict = find_method("backtrack")(run, Context())
            verdict = _warned(verdict, ["The judge was not asked, because the trace holds no content."])
        else:
            verdict = self._method(run, context)
        return _warned(verdict, [gap.text for gap in run.gaps])

    def verdict(self, run: Run) -> Verdict:
        """As `attribute`, with an error verdict in place of the exception."""
        try:
            return self.attribute(run)
        except FailtraceError as error:
            return Verdict.failure(run.trace_id, self.settings.method, str(error))

    def revise(self, run: Run) -> Verdict:
        """Attribute a stored run again. Unless that ends in an error, the verdict becomes its current one."""
        if self._store is None:
            raise ValueError("only a stored run has a current verdict")
        verdict = self.verdict(run)
        if verdict.status is Status.ERROR:
            return verdict
        # A replay's proof is about the step, so it outlives the method that named the step.
        current = self._store.verdict(run.trace_id)
        if (
            current
            and current.verified
            and (current.when, current.span_id) == (verdict.when, verdict.span_id)
        ):
            verdict = replace(verdict, verification=current.verification)
        self._store.save_verdict(verdict)
        return verdict

    def daemon(self) -> Daemon:
        if self._store is None:
            raise ValueError("a daemon needs a store")
        self.check()
        # Key-free methods are bound by the processor, so a second thread would only slow the first.
        workers = self.settings.judge.concurrency if self.settings.judge else 1
        return Daemon(self._store, self._decide, self.settings.method, workers)

    def _decide(self, run: Run) -> Verdict | None:
        if run.outcome is Outcome.FAILED:
            return self.attribute(run)
        if run.outcome is Outcome.UNKNOWN and self._judge and self._store:
            from failtrace.attributor.outcome_check import check

            if mark := check(run, self._judge):
                self._store.mark(run.trace_id, mark)  # This queues the run again if it failed.
        return None

    def _history(self, store: Store, run: Run) -> _History:
        now, program = time.monotonic(), (run.service, run.name)
        fresh = {key: old for key, old in self._histories.items() if now - old.read_at < _HISTORY_SECONDS}
        if program not in fresh:
            # Runs with no service and no name are unrelated logs, not one program.
            runs = store.similar_runs(*program, SIMILAR_RUNS) if any(program) else []
            fresh[program] = _History(time.monotonic(), runs, _trained_model(store, run.service))
        self._histories = fresh
        return fresh[program]


def expecting(run: Run, expected: str | None) -> Run:
    """The run, decided again for this once with the answer that it should have given."""
    from failtrace.collector.outcome import decide

    return run if expected is None else decide(run, Mark(Outcome.UNKNOWN, expected))


def usable_methods(settings: AttributionSettings) -> list[str]:
    unusable = {*BASELINES, "llm", *(() if settings.judge else JUDGE_METHODS)}
    return [name for name in METHOD_NAMES if name not in unusable]


def path_to_failure(run: Run, when: int) -> Sequence[int]:
    from failtrace.attributor.evidence import analyse

    return analyse(run).path(when)


def _trained_model(store: Store, service: str) -> "TrainedModel | None":
    document = store.model(service)
    if document is None:
        return None
    from failtrace.attributor.learning import TrainedModel

    return TrainedModel.from_document(document)


def _holds_no_content(run: Run) -> bool:
    said = sum(bool(step.content.strip()) and step.tool is None for step in run.steps)
    return not run.steps or (said == 0 and any(gap.kind is GapKind.NO_CONTENT for gap in run.gaps))


def _warned(verdict: Verdict, warnings: list[str]) -> Verdict:
    return replace(verdict, warnings=tuple(dict.fromkeys([*verdict.warnings, *warnings])))
