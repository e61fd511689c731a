"""Tells the formats apart, and turns each into spans."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from failtrace.core.errors import BadInput
from failtrace.core.label import Label
from failtrace.core.run import Run
from failtrace.core.span import Batch
from failtrace_collector.assembly import assemble
from failtrace_collector.dialects import logged
from failtrace_collector.files import content, paths, traces, who_and_when
from failtrace_collector.files.content import Unrecognised, Warn
from failtrace_collector.files.fields import Record
from failtrace_collector.files.logs import Log, find_logs, read_log, split_runs
from failtrace_collector.files.tables import read_table

Source = Path | bytes | IO[bytes] | list[Any] | dict[str, Any]

_JSON_START = re.compile(r'[\s\x1e]*(?:\{|\[\s*(?:[\[\]{"\d]|$))')


class NotATrace(BadInput):
    """Nothing suggests that this was meant as a trace, so whoever walks a folder may pass over it."""


@dataclass
class Loaded:
    batch: Batch = field(default_factory=Batch)
    labels: dict[str, Label] = field(default_factory=dict)
    """By trace id."""
    warnings: list[str] = field(default_factory=list)
    """What was assumed or left out, each with its file and line."""

    @cached_property
    def runs(self) -> list[Run]:
        return assemble(self.batch)


def read(source: Source, name: str = "") -> Loaded:
    """Raises `BadInput` with the file, line and cause. `name` stands for a source that is no path."""
    name = name or (str(source) if isinstance(source, Path) else "")
    prefix = f"{name}: " if name else ""
    warnings: list[str] = []
    try:
        loaded = _read(source, lambda text: warnings.append(prefix + text))
    except Unrecognised as error:
        meant = isinstance(source, Path) and paths.is_named_as_data(source)
        raise (BadInput if meant else NotATrace)(f"{prefix}{error}") from None
    except BadInput as error:
        raise type(error)(f"{prefix}{error}") from None
    except OSError as error:
        raise BadInput(f"{prefix}cannot be read: {error.strerror or error}") from None
    loaded.warnings = warnings
    if isinstance(source, Path) and loaded.batch.spans and (beside := paths.log_records_beside(source)):
        try:
            loaded.batch.logs += read(beside).batch.logs
        except BadInput as error:
            warnings.append(f"{error}; {name} is read without it")
    return loaded


def _read(source: Source, warn: Warn) -> Loaded:
    if isinstance(source, list | dict):
        content.check_depth(source)
        return _from_json([("", source)], warn)
    data = content.unzipped(_bytes_of(source))
    if batch := traces.from_protobuf(data):
        return Loaded(traces.with_valid_ids(batch, warn))
    text = content.without_wrapping(content.decode(data, warn))
    if not text or text.isspace():
        raise Unrecognised("it is empty")
    if _JSON_START.match(text):
        return _from_json(((f"line {line}", value) for line, value in content.json_documents(text)), warn)
    return _from_logs(list(split_runs(read_table(text, warn), Record("", {}))), warn)


def _bytes_of(source: Path | bytes | IO[bytes]) -> bytes:
    if isinstance(source, bytes):
        return source
    if not isinstance(source, Path):
        return content.read_limited(source)
    with source.open("rb") as stream:
        content.check_size(os.fstat(stream.fileno()).st_size)
        return content.read_limited(stream)


def _from_json(documents: Iterable[tuple[str, Any]], warn: Warn) -> Loaded:
    batches, others = [], []
    for place, document in documents:
        try:
            batch = traces.from_json(document)
        except BadInput as error:
            raise BadInput(f"{place}: {error}" if place else str(error)) from None
        if batch:
            batches.append(batch)
        else:
            others.append((place, document))
    if not batches:
        return _from_logs(find_logs(others, Record("", {}), warn), warn)
    if strays := [place for place, document in others if document != {}]:
        warn(f"{strays[0]}: not OTLP like the rest of the file, so it is left out ({len(strays)} in all)")
    return Loaded(traces.with_valid_ids(traces.merged(batches), warn))


def _from_logs(logs: Sequence[Log], warn: Warn) -> Loaded:
    if not logs:
        raise NotATrace("no trace or log: it has no spans, and no steps with an agent and content")
    loaded = Loaded()
    seen: Counter[str] = Counter()
    for log in logs:
        draft = who_and_when.restore(log, read_log(log, warn))
        spans = logged.write(draft)
        seen[trace_id := spans[0].trace_id] += 1
        if seen[trace_id] > 1:  # Runs that went exactly alike are still separate runs.
            spans = logged.write(draft, salt=str(seen[trace_id]))
        loaded.batch.spans += spans
        if log.header.has(("mistakeagent", "mistakestep")):
            run = logged.read(spans)
            if label := who_and_when.read_label(log, run, warn):
                loaded.labels[run.trace_id] = label
    return loaded
