"""Reads what a replay needs: the run, its conversation, its process's other runs and its verdict."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from failtrace.app.importing import import_paths
from failtrace.core.attributes import PROCESS
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.replay import recording
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery, Store
from failtrace.core.verdict import STALE, Status, Verdict
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.replay.original import Original, RecordedRun
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.assembly import assemble
from failtrace_collector.database import open_database

_NEIGHBOURS = 500
_STRANGERS_IN_A_ROW = 20
"""Processes that ran at the same time have their runs stored among each other's."""


@contextmanager
def store_of_file(path: Path) -> Iterator[tuple[Store, str]]:
    """A store that lasts for the block, and the id of the file's last failed run, or else of its last run."""
    with tempfile.TemporaryDirectory() as folder, closing(open_database(f"{folder}/file.duckdb")) as store:
        imported = import_paths(store, [path], sys.stdin.buffer, warn=lambda _: None, progress=lambda _: None)
        if imported.failed or not imported.runs:
            raise BadInput(imported.failed[0].error if imported.failed else f"{path} holds no run")
        runs = store.summaries(RunQuery(outcome=Outcome.FAILED)) or store.summaries(RunQuery())
        yield store, runs[0].trace_id


def load_original(store: Store, reference: str, expected: str | None = None) -> Original:
    """`expected` takes the place of the run's own expected answer, for this once."""
    run = store.run(store.resolve(reference))
    batch = store.batch(run.trace_id)
    calls = recording(batch)
    assembled = assemble(batch, Mark(Outcome.UNKNOWN, expected or run.expected))
    by_rules = next((each for each in assembled if each.trace_id == run.trace_id), run)
    run = by_rules if expected else run
    first = _first_recorded(store, run)
    turns = list(_replayable(store, _other_turns(store, first)))
    earlier = [turn for turn in turns if (turn.run.start_ns or 0) < (first.start_ns or 0)]
    known = {turn.run.trace_id for turn in turns}
    others = _replayable(store, (other for other in _same_process(store, first) if other not in known))
    return Original(RecordedRun(run, calls), by_rules, earlier, turns[len(earlier) :], list(others))


def verdict_to_prove(store: Store, run: Run, settings: AttributionSettings) -> Verdict:
    """The latest verdict that replay had no part in. A new one is made if that is missing or out of date."""
    latest = store.review(run.trace_id).latest
    earlier = [
        each
        for each in store.verdicts(run.trace_id)
        if not each.verification and each.status is not Status.ERROR
    ]
    # A judge's suspects are worth keeping though the run has been marked since; ours cost nothing to redo.
    is_current = latest is not None and STALE not in latest.warnings and not latest.verification
    if earlier and (earlier[-1].model or (is_current and not settings.judge)):
        return replace(earlier[-1], warnings=tuple(text for text in earlier[-1].warnings if text != STALE))
    return Attributor(settings, store).attribute(run)


def latest_proof(store: Store, run: Run) -> Verdict | None:
    """The newest verdict with replays behind it, a proven one if there is any."""
    replayed = [each for each in reversed(store.verdicts(run.trace_id)) if each.verification]
    return max(replayed, key=lambda each: each.verified, default=None)


def _replayable(store: Store, trace_ids: Iterator[str]) -> Iterator[RecordedRun]:
    for trace_id in trace_ids:
        with suppress(BadInput):
            yield RecordedRun(store.run(trace_id), recording(store.batch(trace_id)))


def _first_recorded(store: Store, run: Run) -> Run:
    """Of a replay's process only one run is kept, so the others are found beside the run that it replays."""
    seen = set()
    while run.replay_of and run.trace_id not in seen:
        seen.add(run.trace_id)
        try:
            run = store.run(run.replay_of)
        except NotFound:
            break
    return run


def _other_turns(store: Store, run: Run) -> Iterator[str]:
    """Oldest first."""
    if run.conversation:
        query = RunQuery(service=run.service, conversation=run.conversation, replays=False, limit=_NEIGHBOURS)
        turns = (each for each in reversed(store.summaries(query)) if each.conversation == run.conversation)
        yield from (each.trace_id for each in turns if each.trace_id != run.trace_id)


def _same_process(store: Store, run: Run) -> Iterator[str]:
    process = _process_of(store.batch(run.trace_id))
    if process is None:
        return
    query = RunQuery(service=run.service, replays=False)
    earlier = store.summaries(replace(query, until_ns=run.start_ns, limit=_NEIGHBOURS))
    later = store.summaries(replace(query, since_ns=run.start_ns))[::-1][:_NEIGHBOURS]
    for neighbours in (earlier, later):
        strangers = 0
        for summary in neighbours:
            if strangers == _STRANGERS_IN_A_ROW:
                break
            if summary.trace_id != run.trace_id:
                strangers = 0 if _process_of(store.batch(summary.trace_id)) == process else strangers + 1
                if not strangers:
                    yield summary.trace_id


def _process_of(batch: Batch) -> object:
    return next(filter(None, (span.origin.resource.get(PROCESS) for span in batch.spans)), None)
