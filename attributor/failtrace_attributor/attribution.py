"""Gives a method its context: the judge, the program's other runs and its trained model."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from failtrace.core.errors import BadInput, FailtraceError, NotFound
from failtrace.core.run import GapKind, Outcome, Run
from failtrace.core.store import Job, RunQuery, Store
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.conversation import MOST_TURNS, Conversation, earlier_turns
from failtrace_attributor.daemon import Daemon
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.method import Context
from failtrace_attributor.registry import (
    BASELINES,
    JUDGE_METHODS,
    LEARNERS,
    METHOD_NAMES,
    VOTERS,
    find_method,
)
from failtrace_attributor.settings import AttributionSettings

if TYPE_CHECKING:
    from failtrace_attributor.learning import TrainedModel

Connect = Callable[[], AbstractContextManager[Store]]

SIMILAR_RUNS = 40
_HISTORY_SECONDS = 2.0
"""How long a program's history is reused, so that a storm of failures reads it once."""
_STORM_SECONDS = 120.0
"""A full history lasts while it is in constant use, up to this: a new one costs as much as 40 verdicts."""


@dataclass
class _History:
    read_at: float
    expires_at: float
    runs: list[Run]
    model: "TrainedModel | None"
    warnings: tuple[str, ...] = ()


class Attributor:
    def __init__(
        self,
        settings: AttributionSettings,
        store: Store | None = None,
        find_model: Callable[[str], str | None] | None = None,
    ) -> None:
        """For runs that are in no `store`, `find_model` gives the document of a service's trained model."""
        self.settings = settings
        self._store = store
        self._find_model = store.model if store else find_model
        self._trained: TrainedModel | None = None
        self._method = find_method(settings.method)
        self._judge: Judge | None = None
        self._histories: dict[tuple[str, str], _History] = {}
        self._reading_history = threading.Lock()

    def check(self) -> None:
        """Raise now what the settings would make every run fail with."""
        voters = self.settings.voters if self.settings.method == "ensemble" else ()
        if unknown := [voter for voter in voters if voter not in VOTERS]:
            raise BadInput(f"there is no voter {unknown[0]!r}; choose from {', '.join(VOTERS)}")
        for method in (self.settings.method, *voters):
            if method in JUDGE_METHODS and self.settings.judge is None:
                raise FailtraceError(
                    f"the method {method} needs a judge: name one with --model or --judge-command"
                )
        if self.settings.trained and self._trained is None:
            from failtrace_attributor.learning import TrainedModel

            self._trained = TrainedModel.from_file(self.settings.trained)
        if self.settings.judge and self._judge is None:
            judge = Judge(self.settings.judge, self._store)
            judge.prepare()
            self._judge = judge

    def untrained_context(self) -> Context:
        self.check()
        return Context(judge=self._judge, voters=self.settings.voters)

    def context(self, run: Run) -> Context:
        context = self.untrained_context()
        if self.settings.method not in ("contrast", *LEARNERS):
            return context
        with self._reading_history:
            history = self._history(run)
        others = [other for other in history.runs if other.trace_id != run.trace_id]
        return replace(context, similar_runs=others, model=history.model, warnings=history.warnings)

    def attribute(self, run: Run, context: Context | None = None, others: Sequence[Run] = ()) -> Verdict:
        """Raises `FailtraceError` if the method cannot do its work.

        The run's earlier turns are looked for among `others`, or else in the store.
        """
        context = context or self.context(run)
        if context.judge and _holds_no_content(run):
            # A judge shown empty steps would make something up; the errors may still tell.
            verdict = find_method("backtrack")(run, Context())
            verdict = _warned(verdict, ["The judge was not asked, because the trace holds no content."])
        elif earlier := earlier_turns(run, others or self._stored_turns(run)):
            # Single turns are no yardstick for a whole conversation.
            conversation = Conversation(earlier, run)
            verdict = conversation.localised(
                self._method(conversation.joined, replace(context, similar_runs=()))
            )
        else:
            verdict = self._method(run, context)
        return _warned(verdict, [*context.warnings, *(gap.text for gap in run.gaps)])

    def verdict(self, run: Run, others: Sequence[Run] = ()) -> Verdict:
        """As `attribute`, with an error verdict in place of the exception."""
        try:
            return self.attribute(run, others=others)
        except FailtraceError as error:
            return Verdict.failure(run.trace_id, self.settings.method, str(error))

    def revise(self, run: Run) -> Verdict:
        """Attribute a stored run again, and save the verdict unless it is an error."""
        if self._store is None:
            raise ValueError("only a stored run has a current verdict")
        verdict = self.verdict(run)
        if verdict.status is Status.ERROR:
            return verdict
        self._store.save_verdict(verdict)
        standing = self._store.verdict(run.trace_id)
        if standing is None or not standing.verified:
            return verdict
        if (standing.when, standing.span_id) == (verdict.when, verdict.span_id):
            return replace(verdict, verification=standing.verification)
        return _warned(verdict, [f"Replay proved step {standing.when}, and that proof stands."])

    def daemon(self, connect: Connect | None = None) -> Daemon:
        """With `connect`, which must pickle, a job that has lost workers is run in a process of its own."""
        if self._store is None:
            raise ValueError("a daemon needs a store")
        self.check()
        # Key-free methods are bound by the processor, but a job also waits its turn for two commits.
        workers = self.settings.judge.concurrency if self.settings.judge else 6
        isolated = partial(_work_on_job, self.settings, connect) if connect else None
        return Daemon(self._store, self._decide, self.settings.method, workers, isolated=isolated)

    def _decide(self, run: Run) -> Verdict | None:
        if run.outcome is Outcome.FAILED:
            return self.attribute(run)
        if run.outcome is Outcome.UNKNOWN and self._judge and self._store:
            from failtrace_attributor.outcome_check import check

            if mark := check(run, self._judge):
                self._store.mark(run.trace_id, mark)  # This queues the run again if it failed.
        return None

    def _stored_turns(self, run: Run) -> list[Run]:
        if self._store is None or not run.conversation or not run.steps:
            return []
        query = RunQuery(
            service=run.service,
            conversation=run.conversation,
            until_ns=run.start_ns,
            replays=False,
            limit=MOST_TURNS + 1,
        )
        turns = []
        for summary in self._store.summaries(query):
            with suppress(NotFound):  # It was pruned just now.
                turns.append(run if summary.trace_id == run.trace_id else self._store.run(summary.trace_id))
        return turns

    def _history(self, run: Run) -> _History:
        now, program = time.monotonic(), (run.service, run.name)
        fresh = {key: old for key, old in self._histories.items() if now < old.expires_at}
        if program not in fresh:
            # Runs with no service and no name are unrelated logs, not one program.
            runs = self._store.similar_runs(*program, SIMILAR_RUNS) if self._store and any(program) else []
            model, warnings = self._model(run.service)
            fresh[program] = _History(now, time.monotonic() + _HISTORY_SECONDS, runs, model, warnings)
        self._histories, history = fresh, fresh[program]
        if len(history.runs) == SIMILAR_RUNS:
            # Longer than the first verdict takes on a busy machine.
            history.expires_at = min(now + 5 * _HISTORY_SECONDS, history.read_at + _STORM_SECONDS)
        return history

    def _model(self, service: str) -> tuple["TrainedModel | None", tuple[str, ...]]:
        """A model that cannot be had stops only the method that is nothing without it."""
        if self._trained or self.settings.method not in LEARNERS:
            return self._trained, ()
        try:
            if not (document := self._find_model and self._find_model(service)):
                return None, ()
            from failtrace_attributor.learning import TrainedModel

            return TrainedModel.from_document(document), ()
        except FailtraceError as error:
            if self.settings.method == "embedding" or (self._store and not isinstance(error, BadInput)):
                raise
            return None, (f"No trained model was used: {error}.",)


def _work_on_job(settings: AttributionSettings, connect: Connect, job: Job) -> None:
    with connect() as store:
        Attributor(settings, store).daemon().work(job)


def usable_methods(settings: AttributionSettings) -> list[str]:
    unusable = {*BASELINES, "llm", *(() if settings.judge else JUDGE_METHODS)}
    return [name for name in METHOD_NAMES if name not in unusable]


def path_to_failure(run: Run, when: int) -> Sequence[int]:
    from failtrace_attributor.evidence import analyse

    return analyse(run).path(when)


def _holds_no_content(run: Run) -> bool:
    said = sum(bool(step.content.strip()) and step.tool is None for step in run.steps)
    return not run.steps or (said == 0 and any(gap.kind is GapKind.NO_CONTENT for gap in run.gaps))


def _warned(verdict: Verdict, warnings: list[str]) -> Verdict:
    return replace(verdict, warnings=tuple(dict.fromkeys([*verdict.warnings, *warnings])))
