"""From labelled runs to a model, and to models that each left some of them out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from failtrace.core.label import Label, LabelledRun
from failtrace.core.run import Run
from failtrace_attributor.learning.encoder import Encoder
from failtrace_attributor.learning.model import TrainedModel
from failtrace_attributor.learning.ranker import RankingExample, likeliest
from failtrace_attributor.learning.run_features import METHOD, RunFeatures
from failtrace_attributor.learning.selection import assign_folds, select
from failtrace_attributor.learning.vote import Poll, Votes

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True, eq=False)
class Example:
    run: Run
    label: Label
    """At least one of its causes is a step of the run."""
    similar_runs: Sequence[Run] = ()
    votes: Votes = field(default_factory=dict)
    """Of every voter but `embedding`, which has yet to be trained."""

    @classmethod
    def of(cls, case: LabelledRun, similar_runs: Sequence[Run] = ()) -> "Example":
        """A replay matches its original word for word up to the injected step, so that one is left out."""
        hidden = (case.run.trace_id, case.run.replay_of)
        return cls(case.run, case.label, [run for run in similar_runs if run.trace_id not in hidden])

    @property
    def right(self) -> frozenset[int]:
        positions = self.run.positions
        return frozenset(positions[cause.when] for cause in self.label.causes if cause.when in positions)


def questions(examples: Sequence[Example]) -> list[str]:
    """A name for each example's question. Runs that share a question id, a task or an original share it."""
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.setdefault(name, name)) != name:
            leaders[name], name = leaders[above], above
        return name

    tasks = Counter(example.run.task for example in examples)
    for example in examples:
        run = example.run
        # Where most runs have one task, it is the program's standing order and no question.
        task = run.task if 2 * tasks[run.task] <= len(examples) else None
        for name in filter(None, (example.label.question_id, run.replay_of, task)):
            first, second = sorted((leader(name), leader(run.trace_id)))
            leaders[second] = first
    return [leader(example.run.trace_id) for example in examples]


class Trainer:
    """Reads each example once, however many models it is then part of."""

    def __init__(
        self,
        examples: Sequence[Example],
        encoder: Encoder | None = None,
        voters: Sequence[str] = (),
        progress: Progress = lambda title, done, total: None,
    ) -> None:
        """With `voters`, each model also holds a vote that is fitted to them."""
        self._examples, self._encoder, self._voters, self._progress = examples, encoder, voters, progress
        self.features: dict[Example, RunFeatures] = {}
        for example in examples:
            self.features[example] = RunFeatures(example.run, example.similar_runs, encoder)
            progress("reading runs", len(self.features), len(examples))
        self._questions = dict(zip(examples, questions(examples), strict=True))

    @property
    def question_count(self) -> int:
        return len(set(self._questions.values()))

    def fit(self, examples: Sequence[Example] | None = None) -> TrainedModel:
        examples = self._examples if examples is None else examples
        groups = [self._questions[example] for example in examples]
        rankings = [
            RankingExample(self.features[example].candidates, example.right, weight)
            for example, weight in zip(examples, _balance(examples), strict=True)
        ]
        steps, held_out = select(rankings, groups)
        gain = sum(
            (likeliest(probabilities) in ranking.right)
            - (likeliest(ranking.candidates.prior) in ranking.right)
            for ranking, probabilities in zip(rankings, held_out, strict=True)
        )
        vote = None
        if self._voters:
            polls = []
            for example, ranking, probabilities in zip(examples, rankings, held_out, strict=True):
                # Held out, or the vote would trust the model as much as it deserves on runs that it has seen.
                cast = {**example.votes, METHOD: self.features[example].verdict(probabilities, steps.ranker)}
                poll = Poll(example.run, {voter: cast[voter] for voter in self._voters if voter in cast})
                polls.append(replace(ranking, candidates=poll.candidates()))
            vote, _ = select(polls, groups)
        services = {example.run.service for example in examples}
        return TrainedModel(
            service=services.pop() if len(services) == 1 else "",
            trained_at=datetime.now(UTC).isoformat(timespec="seconds"),
            runs=len(examples),
            agents=tuple(sorted({agent for example in examples for agent in example.run.agents})),
            encoder=self._encoder.name if self._encoder else None,
            trusted=gain >= 0,
            steps=steps,
            voters=tuple(self._voters),
            vote=vote,
        )

    def held_out(self, folds: int) -> dict[Example, TrainedModel]:
        """For each example, a model that never saw its question; with only one question, that very run."""
        by_question = self.question_count > 1
        groups = [self._questions[e] if by_question else e.run.trace_id for e in self._examples]
        fold_of = dict(zip(self._examples, assign_folds(groups, folds), strict=True))
        models, count = {}, max(fold_of.values()) + 1
        for held in range(count):
            models[held] = self.fit([example for example, fold in fold_of.items() if fold != held])
            self._progress("cross-validating", held + 1, count)
        return {example: models[fold] for example, fold in fold_of.items()}

    def stranger_to(self, examples: Sequence[Example]) -> TrainedModel | None:
        """A model that saw neither these examples nor their questions, if any others are left."""
        asked = {self._questions[example] for example in examples}
        others = [example for example in self._examples if self._questions[example] not in asked]
        return self.fit(others) if others else None


def _balance(examples: Sequence[Example]) -> list[float]:
    """So that hundreds of injected faults, or one common kind of fault, do not drown the rest."""
    kinds = [(example.label.source, example.label.causes[0].category) for example in examples]
    counts = Counter(kinds)
    weights = [counts[kind] ** -0.5 for kind in kinds]
    return [weight * len(weights) / sum(weights) for weight in weights]
