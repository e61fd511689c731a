"""What each row of a benchmark may know of each case. No model meets a case that it was fitted to."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.label import Cases
from failtrace.core.run import Run
from failtrace.core.store import Store
from failtrace_attributor.attribution import SIMILAR_RUNS, Attributor
from failtrace_attributor.learning import Example, TrainedModel, Trainer
from failtrace_attributor.learning.encoder import Encoder
from failtrace_attributor.learning.training import Progress
from failtrace_attributor.methods import ensemble
from failtrace_attributor.scoring.recorded import RecordedReplies
from failtrace_attributor.settings import AttributionSettings

Examples = dict[str, Example]
"""By file name or trace id."""
RECORDED = "recorded"
"""Among the voters, it stands for all whose replies were recorded."""
FEWEST_LABELS = 2


def examples_of(sets: dict[str, Cases], store: Store | None) -> dict[str, Examples]:
    """Each case with the stored passing runs of its program."""
    passing: dict[tuple[str, str], Sequence[Run]] = {}
    for run in (case.run for cases in sets.values() for case in cases.values()):
        if (program := (run.service, run.name)) not in passing:
            passing[program] = store.similar_runs(*program, SIMILAR_RUNS) if store and any(program) else ()
    return {
        name: {key: Example.of(case, passing[case.run.service, case.run.name]) for key, case in cases.items()}
        for name, cases in sets.items()
    }


def with_replies(sets: dict[str, Examples], replies: RecordedReplies) -> dict[str, Examples]:
    if not any(f"{name}/{key}" in replies.cases for name, examples in sets.items() for key in examples):
        raise BadInput("no recorded reply is about these cases; a reply's `case` must be FOLDER/FILE")
    return {
        name: {key: replace(e, votes=replies.votes(f"{name}/{key}", e.run)) for key, e in examples.items()}
        for name, examples in sets.items()
    }


def with_votes(
    sets: dict[str, Examples], settings: AttributionSettings, store: Store | None, progress: Progress
) -> dict[str, Examples]:
    """Ask each voter that needs no training, and whose verdict is not there yet."""
    every = [example for examples in sets.values() for example in examples.values()]
    voters = tuple(name for name in settings.voters if name != "embedding" and name not in every[0].votes)
    attributor = Attributor(replace(settings, voters=voters), store)
    attributor.check()

    def vote(example: Example) -> tuple[Example, dict[str, str]]:
        context = replace(attributor.untrained_context(), similar_runs=example.similar_runs)
        votes, problems = ensemble.ask(voters, example.run, context)
        return replace(example, votes={**example.votes, **votes}), problems

    voted: dict[Example, Example] = {}
    refusals: dict[str, list[str]] = {voter: [] for voter in voters}
    pool = ThreadPoolExecutor(settings.judge.concurrency if settings.judge else 1)
    try:
        for example, (after, problems) in zip(every, pool.map(vote, every), strict=True):
            voted[example] = after
            for voter, problem in problems.items():
                refusals[voter].append(problem)
            progress("asking the voters", len(voted), len(every))
    finally:
        pool.shutdown(cancel_futures=True)
    for voter, reasons in refusals.items():
        if len(reasons) == len(every):
            raise FailtraceError(f"{voter} could vote on no run: {reasons[0]}")
    return {name: {key: voted[e] for key, e in examples.items()} for name, examples in sets.items()}


@dataclass(frozen=True)
class Fitted:
    """The models that one row of a table is scored with."""

    name: str
    model_for: Callable[[Example], TrainedModel | None]


UNTRAINED = Fitted("untrained", lambda example: None)


class CrossValidation:
    """Over all the sets together, as one model would be trained on them."""

    def __init__(
        self,
        sets: dict[str, Examples],
        folds: int,
        encoder: Encoder | None,
        voters: Sequence[str],
        progress: Progress,
    ) -> None:
        every = [example for examples in sets.values() for example in examples.values()]
        if len({example.run.trace_id for example in every}) < FEWEST_LABELS:
            raise BadInput(f"training needs at least {FEWEST_LABELS} labelled runs; see failtrace label")
        self.trainer = Trainer(every, encoder, voters, progress)
        self._sets, self._folds = sets, folds
        self._strangers: dict[str, TrainedModel | None] = {}

    @cached_property
    def _held_out(self) -> dict[Example, TrainedModel]:
        return self.trainer.held_out(self._folds)

    def rows(self, name: str) -> list[Fitted]:
        """Held-out models, and beside them one that has never seen this set's system."""
        folds = len(set(map(id, self._held_out.values())))
        rows = [Fitted(f"{folds}-fold", self._held_out.__getitem__)]
        if name not in self._strangers:
            self._strangers[name] = self.trainer.stranger_to(list(self._sets[name].values()))
        if stranger := self._strangers[name]:
            rows.append(Fitted("other sets only", lambda example: stranger))
        return rows
