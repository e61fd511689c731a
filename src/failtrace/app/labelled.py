"""Labelled runs, from files or from the store."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.label import Cases, Cause, Label, LabelledRun, LabelSource
from failtrace.core.outcome import decide
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.store import RunQuery, Store
from failtrace_collector import files

_EXPECTATION = ".expected.json"


def stored_cases(store: Store) -> Cases:
    """A run that was marked as passed since, or that no longer has the labelled step, is left out."""
    cases = {}
    for row in store.summaries(RunQuery(labelled=True)):
        if row.outcome is not Outcome.PASSED and (label := store.label(row.trace_id)):
            run = store.run(row.trace_id)
            if any(cause.when in run.positions for cause in label.causes):
                cases[row.trace_id] = LabelledRun(run, label)
    return cases


def file_sets(paths: Sequence[Path], warn: Callable[[str], None]) -> dict[str, Cases]:
    """One set for each folder. A file that cannot be scored is left out with a warning."""
    folders: dict[Path, Cases] = {}
    unlabelled = []
    for path in dict.fromkeys(files.find_files(list(paths))):
        if path.name.endswith((_EXPECTATION, ".logs.jsonl")):
            continue
        try:
            found = list(_cases_in(path))
        except FailtraceError as error:
            warn(f"left out {path}: {error}")
            continue
        if not found:
            unlabelled.append(path.name)
        for case in found:
            name = path.name if len(found) == 1 else f"{path.name}#{case.run.trace_id}"
            folders.setdefault(path.absolute().parent, {})[name] = case
    if not folders:
        raise BadInput(
            f"found no labelled run in {', '.join(map(str, paths))}; a log needs mistake_agent and "
            f"mistake_step, and an OTLP file needs NAME{_EXPECTATION} beside it"
        )
    if unlabelled:
        warn(f"left out {len(unlabelled)} without a label, such as {unlabelled[0]}")
    distinct = len({folder.name for folder in folders}) == len(folders)
    return {folder.name if distinct else str(folder): cases for folder, cases in folders.items()}


@dataclass(frozen=True, slots=True)
class _Fault:
    """What `NAME.expected.json` says of the trace in `NAME.jsonl`."""

    agent: str
    span_ids: tuple[str, ...]
    correct_answer: str | None


def _cases_in(path: Path) -> Iterator[LabelledRun]:
    loaded = files.read(path)
    if fault := _fault_beside(path):
        yield _case_of(loaded.runs, fault)
        return
    for run in loaded.runs:
        if (label := loaded.labels.get(run.trace_id)) and label.causes:
            yield LabelledRun(run, label)


def _fault_beside(path: Path) -> _Fault | None:
    beside = path.with_suffix(_EXPECTATION)
    if not beside.exists():
        return None
    try:
        document = json.loads(beside.read_bytes())
        fault, answer = document.get("fault"), document.get("correct_answer")
        if not fault:
            return None
        return _Fault(str(fault["agent"]), tuple(fault["span_ids"]), None if answer is None else str(answer))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise BadInput(f"{beside.name} must be JSON with fault.agent and fault.span_ids") from None


def _case_of(runs: Sequence[Run], fault: _Fault) -> LabelledRun:
    for run in runs:
        causes = tuple(
            Cause(fault.agent, step.index, span_id=span_id)
            for span_id in fault.span_ids
            for step in run.steps
            if step.span_id == span_id
        )
        if causes:
            if fault.correct_answer is not None:
                run = decide(run, Mark(Outcome.UNKNOWN, fault.correct_answer))
            return LabelledRun(run, Label(causes, LabelSource.IMPORTED))
    raise BadInput("no step comes from a span in fault.span_ids")
