"""Scores methods on labelled runs, always beside the baselines."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.label import Cases, LabelledRun
from failtrace.core.outcome import without_expected
from failtrace.core.store import Store
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.learning import Example
from failtrace_attributor.learning.encoder import load_encoder
from failtrace_attributor.method import Context
from failtrace_attributor.methods.ensemble import able_voters
from failtrace_attributor.registry import BASELINES, JUDGE_METHODS, LEARNERS
from failtrace_attributor.scoring import Result, Scores, constant_step, grade, score
from failtrace_attributor.scoring.examples import (
    RECORDED,
    UNTRAINED,
    CrossValidation,
    Examples,
    Fitted,
    examples_of,
    with_replies,
    with_votes,
)
from failtrace_attributor.scoring.journal import Entry, Journal
from failtrace_attributor.scoring.recorded import RecordedReplies
from failtrace_attributor.scoring.results import answers_of
from failtrace_attributor.scoring.tables import MethodScores, SetScores, markdown, plot
from failtrace_attributor.settings import AttributionSettings

_MAY_ASK_THE_JUDGE = (*JUDGE_METHODS, "auto", "ensemble")
# Errors before any answer that show a wrong key or model, and not just an awkward case.
_HOPELESS_ERRORS = 3
_LONGEST_WAIT = 5.0


@dataclass(frozen=True)
class BenchPlan:
    methods: tuple[str, ...]
    judge: JudgeSettings | None = None
    expected_answer: tuple[str, ...] = ("shown",)
    within: tuple[int, ...] = (1, 3)
    substring: bool = False
    out: Path | None = None
    voters: tuple[str, ...] = ()
    replies: Path | None = None
    trained: Path | None = None
    folds: int | None = None
    """With folds, methods that learn are cross-validated, and no saved model is used."""
    encoder: str | None = None

    @property
    def needs_store(self) -> bool:
        """For cached replies, a program's other runs or a trained model."""
        return bool(self.folds) or any(method not in ("backtrack", *BASELINES) for method in self.methods)


@dataclass(frozen=True)
class _Row:
    method: str
    fitted: Fitted | None = None

    @property
    def name(self) -> str:
        return f"{self.method} ({self.fitted.name})" if self.fitted else self.method


class Bench:
    def __init__(
        self,
        plan: BenchPlan,
        store: Store | None,
        progress: Callable[[str, int, int], None],
        warn: Callable[[str], None],
    ) -> None:
        self._plan, self._store, self._progress, self._warn = plan, store, progress, warn
        self._replies = RecordedReplies(plan.replies) if plan.replies else None
        self._recorded = self._replies.voters if self._replies else ()
        named = (self._recorded if self._recorded and name == RECORDED else [name] for name in plan.voters)
        self._voters = tuple(dict.fromkeys(voter for voters in named for voter in voters))
        self.validation: CrossValidation | None = None
        live = tuple(voter for voter in self._voters if voter not in self._recorded)
        self._attributors = {
            method: Attributor(AttributionSettings(method, self._judge_of(method), live, plan.trained), store)
            for method in (*plan.methods, *(["auto"] if plan.folds else []), *BASELINES)
        }
        for attributor in self._attributors.values():
            attributor.check()
        with _writing(plan.out):
            self._journal = Journal(plan.out and plan.out / "cases.jsonl")

    def run(self, sets: dict[str, Cases]) -> list[SetScores]:
        by_answer = [self._score(sets, expected_answer) for expected_answer in self._plan.expected_answer]
        scored = [one for same_set in zip(*by_answer, strict=True) for one in same_set]
        if out := self._plan.out:
            with _writing(out):
                self._journal.compact()
                (out / "results.md").write_text(markdown(scored), encoding="utf-8")
                (out / "results.svg").write_text(plot(scored), encoding="utf-8")
        return scored

    def _score(self, sets: dict[str, Cases], expected_answer: str) -> list[SetScores]:
        if expected_answer == "hidden":
            sets = {
                name: {key: replace(case, run=without_expected(case.run)) for key, case in cases.items()}
                for name, cases in sets.items()
            }
        prepared = self._prepare(sets)
        return [self._score_set(name, examples, expected_answer) for name, examples in prepared.items()]

    def _prepare(self, cases: dict[str, Cases]) -> dict[str, Examples]:
        plan, sets = self._plan, examples_of(cases, self._store)
        if self._replies:
            sets = with_replies(sets, self._replies)
        votes = "ensemble" in plan.methods
        if votes and not self._voters and (plan.folds or self._replies):
            passing = any(e.similar_runs for examples in sets.values() for e in examples.values())
            able = able_voters(passing=passing, trained=bool(plan.folds), judged=bool(plan.judge))
            self._voters = (*able, *self._recorded)
        if plan.folds:
            voters = self._voters if votes else ()
            if votes:
                settings = AttributionSettings("ensemble", plan.judge, voters)
                sets = with_votes(sets, settings, self._store, self._progress)
            encoder = load_encoder(plan.encoder) if plan.encoder else None
            self.validation = CrossValidation(sets, plan.folds, encoder, voters, self._progress)
            if self.validation.trainer.question_count == 1:
                self._warn("all runs are of one question, so folds are by run and say nothing of other tasks")
        return sets

    def _rows(self, name: str) -> Iterator[_Row]:
        for method in dict.fromkeys(self._plan.methods):
            if self.validation and method in LEARNERS:
                yield from (_Row(method, fitted) for fitted in self.validation.rows(name))
            else:
                yield _Row(method)
        if self.validation:
            yield _Row("auto", UNTRAINED)

    def _score_set(self, name: str, examples: Examples, expected_answer: str) -> SetScores:
        scored = []
        for row in (*self._rows(name), *(_Row(m) for m in BASELINES if m not in self._plan.methods)):
            judge = self._judge_of(row.method)
            model, conditions = (judge.model, _describe(judge)) if judge else (None, None)
            entries = {
                Entry(name, key, row.name, expected_answer, conditions): e for key, e in examples.items()
            }
            scores = self._scores(self._results(row, entries, f"{name}: {row.name}"))
            training = row.fitted.name if row.fitted else None
            scored.append(MethodScores(row.method, scores, row.method in BASELINES, model, training))
        for voter in self._recorded:
            results = [grade(e.run, e.label, e.votes[voter]) for e in examples.values()]
            if any(result.answered for result in results):
                scored.append(MethodScores(voter, self._scores(results), baseline=True))
        step, results = constant_step([LabelledRun(e.run, e.label) for e in examples.values()])
        constant = MethodScores("constant", self._scores(results), baseline=True)
        return SetScores(name, expected_answer, len(examples), step, (*scored, constant))

    def _scores(self, results: list[Result]) -> Scores:
        return score(results, self._plan.within, substring=self._plan.substring)

    def _results(self, row: _Row, cases: dict[Entry, Example], title: str) -> list[Result]:
        method, judge = row.method, self._judge_of(row.method)
        self._warn_if_trained(row, cases)
        # A model may have been trained since. The judge's replies are still cached in the database.
        earlier = {} if method in LEARNERS else cases
        results = {entry: old for entry, case in earlier.items() if (old := self._earlier(entry, case))}
        errors: list[str] = []
        pool = ThreadPoolExecutor(judge.concurrency if judge else 1)
        try:
            pending = {
                pool.submit(self._try, row, key, cases[key]): key for key in cases if key not in results
            }
            for future in as_completed(pending):
                result = results[pending[future]] = future.result()
                if result.status is Status.ERROR:
                    errors.append(result.why or "")
                if judge and len(errors) == len(results) >= min(_HOPELESS_ERRORS, len(cases)):
                    raise FailtraceError(errors[0])
                if method not in BASELINES:
                    self._progress(title, len(results), len(cases))
        except TryLater as error:
            raise TryLater(f"{error}; {len(results)} of {len(cases)} are done, run again to resume") from None
        finally:
            pool.shutdown(cancel_futures=True)
        if errors:
            self._warn(f"{title}: {len(errors)} ended in an error and count as wrong: {errors[0]}")
        return [results[entry] for entry in cases]

    def _earlier(self, entry: Entry, case: Example) -> Result | None:
        """Only a judge's results are reused: the others are free, and may change with the database."""
        result = self._journal.get(entry) if entry.judge else None
        if result is None or result.status is Status.ERROR or result.trace_id != case.run.trace_id:
            return None
        result = replace(result, labelled=answers_of(case.label))
        self._journal.add(entry, result)
        return result

    def _try(self, row: _Row, entry: Entry, case: Example, may_wait: bool = True) -> Result:
        started = time.perf_counter()
        try:
            verdict = self._attributors[row.method].attribute(case.run, self._context(row, case))
        except TryLater as error:
            # An outage is no answer of the method's, so it stops the benchmark and is never scored.
            if not may_wait or error.retry_after > _LONGEST_WAIT:
                raise
            time.sleep(error.retry_after)
            return self._try(row, entry, case, may_wait=False)
        except FailtraceError as error:
            verdict = Verdict.failure(case.run.trace_id, entry.method, str(error))
        result = grade(case.run, case.label, verdict, time.perf_counter() - started)
        self._journal.add(entry, result)
        return result

    def _context(self, row: _Row, case: Example) -> Context:
        attributor = self._attributors[row.method]
        if row.fitted:
            context = replace(attributor.untrained_context(), model=row.fitted.model_for(case))
        else:
            context = attributor.context(case.run)
        return replace(context, similar_runs=case.similar_runs, voters=self._voters, votes=case.votes)

    def _warn_if_trained(self, row: _Row, cases: dict[Entry, Example]) -> None:
        one_per_service = {case.run.service: case.run for case in cases.values()}.values()
        method, attributor = row.method, self._attributors[row.method]
        if (
            not row.fitted
            and method in LEARNERS
            and any(attributor.context(r).model for r in one_per_service)
        ):
            self._warn(
                f"{method} may use a trained model, which scores too well on runs that it was trained on; "
                "--folds 5 gives held-out accuracy"
            )

    def _judge_of(self, method: str) -> JudgeSettings | None:
        asks = method in _MAY_ASK_THE_JUDGE and method in self._plan.methods
        return self._plan.judge if asks else None


def _describe(judge: JudgeSettings) -> str:
    limits = f"window {judge.context_tokens}, reply {judge.max_tokens or 'auto'}, run {judge.run_budget}"
    return f"{judge.model} at {Judge(judge).location} ({limits})"


@contextmanager
def _writing(folder: Path | None) -> Iterator[None]:
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise FailtraceError(f"cannot write to {folder}: {error.strerror}; choose another --output") from None
