"""Scores methods on labelled runs, always beside the baselines."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from failtrace.app.attribution import AttributionSettings, Attributor
from failtrace.app.labelled import Cases, without_expected
from failtrace.attributor.judge import JudgeSettings
from failtrace.attributor.judge.address import Address
from failtrace.attributor.registry import BASELINES, JUDGE_METHODS
from failtrace.attributor.scoring import Result, constant_step, grade, score
from failtrace.attributor.scoring.journal import Entry, Journal
from failtrace.attributor.scoring.results import answers_of
from failtrace.attributor.scoring.tables import MethodScores, SetScores, markdown, plot
from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.label import LabelledRun
from failtrace.core.store import Store
from failtrace.core.verdict import Status, Verdict

_MAY_ASK_THE_JUDGE = (*JUDGE_METHODS, "auto", "ensemble")
_MAY_BE_TRAINED = ("embedding", "auto", "ensemble")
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

    @property
    def needs_store(self) -> bool:
        """For cached replies, a program's other runs or a trained model."""
        return any(method not in ("backtrack", *BASELINES) for method in self.methods)


class Bench:
    def __init__(
        self,
        plan: BenchPlan,
        store: Store | None,
        progress: Callable[[str, int, int], None],
        warn: Callable[[str], None],
    ) -> None:
        self._plan, self._progress, self._warn = plan, progress, warn
        self._attributors = {
            method: Attributor(AttributionSettings(method, self._judge_of(method)), store)
            for method in (*plan.methods, *BASELINES)
        }
        for attributor in self._attributors.values():
            attributor.check()
        with _writing(plan.out):
            self._journal = Journal(plan.out and plan.out / "cases.jsonl")

    def run(self, sets: dict[str, Cases]) -> list[SetScores]:
        scored = [
            self._score_set(name, cases, expected_answer)
            for name, cases in sets.items()
            for expected_answer in self._plan.expected_answer
        ]
        if out := self._plan.out:
            with _writing(out):
                self._journal.compact()
                (out / "results.md").write_text(markdown(scored), encoding="utf-8")
                (out / "results.svg").write_text(plot(scored), encoding="utf-8")
        return scored

    def _score_set(self, name: str, cases: Cases, expected_answer: str) -> SetScores:
        if expected_answer == "hidden":
            cases = {key: replace(case, run=without_expected(case.run)) for key, case in cases.items()}
        rows = []
        for method in self._attributors:
            judge = self._judge_of(method)
            model, conditions = (judge.model, _describe(judge)) if judge else (None, None)
            entries = {
                Entry(name, key, method, expected_answer, conditions): case for key, case in cases.items()
            }
            results = self._results(method, entries, f"{name}: {method}")
            rows.append(self._row(method, results, method in BASELINES, model))
        step, results = constant_step(list(cases.values()))
        return SetScores(
            name, expected_answer, len(cases), step, (*rows, self._row("constant", results, True))
        )

    def _row(
        self, method: str, results: list[Result], baseline: bool, model: str | None = None
    ) -> MethodScores:
        scores = score(results, self._plan.within, substring=self._plan.substring)
        return MethodScores(method, scores, baseline, model)

    def _results(self, method: str, cases: dict[Entry, LabelledRun], title: str) -> list[Result]:
        judge = self._judge_of(method)
        self._warn_if_trained(method, cases)
        results = {entry: old for entry, case in cases.items() if (old := self._earlier(entry, case))}
        errors: list[str] = []
        pool = ThreadPoolExecutor(judge.concurrency if judge else 1)
        try:
            pending = {pool.submit(self._try, key, cases[key]): key for key in cases if key not in results}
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

    def _earlier(self, entry: Entry, case: LabelledRun) -> Result | None:
        """Only a judge's results are reused: the others are free, and may change with the database."""
        result = self._journal.get(entry) if entry.judge else None
        if result is None or result.status is Status.ERROR or result.trace_id != case.run.trace_id:
            return None
        result = replace(result, labelled=answers_of(case.label))
        self._journal.add(entry, result)
        return result

    def _try(self, entry: Entry, case: LabelledRun, may_wait: bool = True) -> Result:
        started = time.perf_counter()
        try:
            verdict = self._attributors[entry.method].attribute(case.run)
        except TryLater as error:
            # An outage is no answer of the method's, so it stops the benchmark and is never scored.
            if not may_wait or error.retry_after > _LONGEST_WAIT:
                raise
            time.sleep(error.retry_after)
            return self._try(entry, case, may_wait=False)
        except FailtraceError as error:
            verdict = Verdict.failure(case.run.trace_id, entry.method, str(error))
        result = grade(case.run, case.label, verdict, time.perf_counter() - started)
        self._journal.add(entry, result)
        return result

    def _warn_if_trained(self, method: str, cases: dict[Entry, LabelledRun]) -> None:
        one_per_service = {case.run.service: case.run for case in cases.values()}.values()
        attributor = self._attributors[method]
        if method in _MAY_BE_TRAINED and any(attributor.context(run).model for run in one_per_service):
            self._warn(
                f"{method} may use a trained model, which scores too well on runs that it was trained on; "
                "`failtrace train` reports held-out accuracy"
            )

    def _judge_of(self, method: str) -> JudgeSettings | None:
        return self._plan.judge if method in _MAY_ASK_THE_JUDGE else None


def _describe(judge: JudgeSettings) -> str:
    limits = f"window {judge.context_tokens}, reply {judge.max_tokens or 'auto'}, run {judge.run_budget}"
    return f"{judge.model} at {Address.of(judge).shown} ({limits})"


@contextmanager
def _writing(folder: Path | None) -> Iterator[None]:
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise FailtraceError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
