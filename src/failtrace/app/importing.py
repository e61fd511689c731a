"""Files and pulled traces into the store. One that cannot be read loses no other."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

from failtrace.core.errors import FailtraceError
from failtrace.core.label import Label, LabelSource
from failtrace.core.span import Batch, LogRecord, Span
from failtrace.core.store import Store
from failtrace_collector.files import Loaded, NotATrace, find_files, read
from failtrace_collector.files.load import left_out_of

if TYPE_CHECKING:
    from failtrace_collector.pull import Source

# A large file goes in pieces, each far below what a collector accepts in one request.
_PIECE_RECORDS = 2_000
_PIECE_CHARACTERS = 4 * 2**20
_TRACES_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    error: str


@dataclass(slots=True)
class Imported:
    """What `import --json` prints."""

    files: int = 0
    spans: int = 0
    new_spans: int = 0
    labels: int = 0
    runs: int = 0
    trace_ids: list[str] = field(default_factory=list)
    """Of the runs. A trace with no agent work is stored, but is no run."""
    skipped: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)


Report = Callable[[str], None]


def import_paths(
    store: Store, paths: Sequence[Path], stdin: IO[bytes], *, warn: Report, progress: Report
) -> Imported:
    def load(name: str) -> Loaded:
        return read(stdin, "standard input") if name == "-" else read(Path(name))

    named = set(map(str, paths))
    files = list(map(str, find_files(paths)))
    return _import(store, files, load, may_skip=set(files) - named, warn=warn, progress=progress)


def import_traces(
    store: Store, source: "Source", trace_ids: Sequence[str], *, warn: Report, progress: Report
) -> Imported:
    def load(trace_id: str) -> Loaded:
        batch = source.trace(trace_id)
        return Loaded(batch, left_out=[f"{trace_id}: {text}" for text in left_out_of(batch)])

    return _import(store, trace_ids, load, may_skip=(), warn=warn, progress=progress)


def _import(
    store: Store,
    names: Sequence[str],
    load: Callable[[str], Loaded],
    *,
    may_skip: Container[str],
    warn: Report,
    progress: Report,
) -> Imported:
    result = Imported()
    traces: dict[str, None] = {}
    labels: dict[str, Label] = {}
    for number, name in enumerate(names, 1):
        progress(f"reading {number} of {len(names)}")
        try:
            loaded = load(name)
        except FailtraceError as error:
            passed_over = isinstance(error, NotATrace) and name in may_skip
            (result.skipped if passed_over else result.failed).append(Problem(name, str(error)))
            continue
        for warning in (*loaded.warnings, *loaded.left_out):
            warn(warning)
        for piece in _pieces(loaded.batch):
            result.new_spans += store.add(piece)
            result.spans += len(piece.spans)
            progress(f"{number} of {len(names)}, {result.spans:,} spans stored")
        result.files += 1
        traces |= dict.fromkeys(record.trace_id for record in loaded.batch.logs)
        traces |= dict.fromkeys(loaded.batch.trace_ids)
        labels |= loaded.labels

    # Only now, because a run's spans and log records may lie in several files.
    pending = tuple(traces)
    runs: dict[str, None] = {}
    for start in range(0, len(pending), _TRACES_AT_ONCE):
        progress(f"assembling trace {start + 1:,} of {len(pending):,}")
        runs |= dict.fromkeys(store.assemble(pending[start : start + _TRACES_AT_ONCE]))
    for trace_id, label in labels.items():
        if trace_id in runs:
            progress(f"storing label {result.labels + 1:,} of {len(labels):,}")
            _keep_label(store, trace_id, label)
            result.labels += 1
    if traces and not runs:
        warn("there is no run: no span is a model call, a tool call or an agent's turn that is recognised")
    result.trace_ids, result.runs = list(runs), len(runs)
    return result


def _keep_label(store: Store, trace_id: str, label: Label) -> None:
    """A file corrects an earlier import, but not what a person has said since."""
    current = store.label(trace_id)
    if current is None or (current != label and current.source is not LabelSource.USER):
        store.save_label(trace_id, label)


def _pieces(batch: Batch) -> Iterator[Batch]:
    piece, size = Batch(), 0
    records: list[LogRecord | Span] = [*batch.logs, *batch.spans]
    for record in records:
        if isinstance(record, Span):
            piece.spans.append(record)
        else:
            piece.logs.append(record)
        body = record.events if isinstance(record, Span) else record.body
        size += len(str(body)) + sum(len(str(value)) for value in record.attributes.values())
        if size > _PIECE_CHARACTERS or len(piece.spans) + len(piece.logs) >= _PIECE_RECORDS:
            yield piece
            piece, size = Batch(), 0
    if piece.spans or piece.logs:
        yield piece
