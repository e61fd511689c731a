"""Tells the formats apart, and turns each into spans."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from failtrace.core.errors import BadInput
from failtrace.core.label import Label
from failtrace.core.run import GapKind, Run
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line, printable
from failtrace_collector.assembly import assemble
from failtrace_collector.assembly.gaps import LEFT_OUT
from failtrace_collector.dialects import logged
from failtrace_collector.files import containers, decoding, formats, paths, tables, who_and_when
from failtrace_collector.files.decoding import Unrecognised, Warn
from failtrace_collector.files.fields import Record
from failtrace_collector.files.plain.logs import Log, find_logs, read_log, split_runs, with_header
from failtrace_collector.files.spans import flat, otlp

Source = Path | bytes | IO[bytes] | list[Any] | dict[str, Any]
_Documents = Sequence[tuple[str, Any]]
"""JSON values or a table's rows, each with its place in the file."""

_JSON_START = re.compile(r'[\s\x1e]*(?:\{|\[\s*(?:[\[\]{"\d]|$))')
_SUPPORTED = (
    f"Supported are OTLP, Jaeger, Tempo, Who&When, {', '.join(known.name for known in formats.FORMATS)};"
    " for any other log, give each step the fields agent and content"
)


class NotATrace(BadInput):
    """Nothing suggests that this was meant as a trace, so whoever walks a folder may pass over it."""


@dataclass
class Loaded:
    batch: Batch = field(default_factory=Batch)
    labels: dict[str, Label] = field(default_factory=dict)
    """By trace id."""
    warnings: list[str] = field(default_factory=list)
    """What was assumed or skipped, each with its file and line."""
    left_out: list[str] = field(default_factory=list)
    """What the file holds that did not reach a run. The run's verdict says so too."""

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
    loaded.warnings = list(dict.fromkeys(warnings))
    loaded.left_out = [
        prefix + text for text in dict.fromkeys([*loaded.left_out, *left_out_of(loaded.batch)])
    ]
    if isinstance(source, Path) and loaded.batch.spans and (beside := paths.log_records_beside(source)):
        try:
            loaded.batch.logs += read(beside).batch.logs
        except BadInput as error:
            loaded.warnings.append(f"{error}; {name} is read without it")
    return loaded


def left_out_of(batch: Batch) -> list[str]:
    return [str(span.attributes[LEFT_OUT]) for span in batch.spans if LEFT_OUT in span.attributes]


def _read(source: Source, warn: Warn) -> Loaded:
    if isinstance(source, list | dict):
        decoding.check_depth(source)
        return _from_json([("", source)], warn)
    data = decoding.unzipped(_bytes_of(source))
    if batch := otlp.from_protobuf(data):
        return Loaded(otlp.with_valid_ids(batch, warn))
    if data.startswith(containers.ZIP):
        return _from_json(containers.zip_documents(data, warn), warn)
    if data.startswith(containers.PARQUET):
        return _from_json(containers.parquet_rows(data), warn)
    text = flat.without_program_output(decoding.without_wrapping(decoding.decode(data, warn)))
    if not text or text.isspace():
        raise Unrecognised("it is empty")
    if _JSON_START.match(text):
        return _from_json(((f"line {line}", value) for line, value in decoding.json_documents(text)), warn)
    return _from_table(text, warn)


def _bytes_of(source: Path | bytes | IO[bytes]) -> bytes:
    if isinstance(source, bytes):
        return source
    if not isinstance(source, Path):
        return decoding.read_limited(source)
    with source.open("rb") as stream:
        decoding.check_size(os.fstat(stream.fileno()).st_size)
        return decoding.read_limited(stream)


def _from_table(text: str, warn: Warn) -> Loaded:
    rows = tables.read_table(text, warn, lambda row: Record.of("", row).is_entry or formats.is_header(row))
    if rows is None:
        start = text.lstrip().partition("\n")[0][:60]
        if not start.expandtabs().isprintable():
            raise Unrecognised("neither text nor whole OTLP protobuf")
        raise Unrecognised(
            f"line 1: neither JSON nor a table that is known: it begins {start!r}. {_SUPPORTED}"
        )
    records = [Record.of(place, row) for place, row in rows]
    return _from_known_formats(rows, warn) or _from_logs(list(split_runs(records, Record("", {}))), warn)


def _from_json(documents: Iterable[tuple[str, Any]], warn: Warn) -> Loaded:
    batches, others = [], []
    for place, document in documents:
        try:
            batch = otlp.from_json(document)
        except BadInput as error:
            raise BadInput(f"{place}: {error}" if place else str(error)) from None
        if batch:
            batches.append(batch)
        else:
            others.append((place, document))
    if batches:
        if strays := [place for place, document in others if document != {}]:
            warn(f"{strays[0]}: not OTLP like the rest of the file, so it is left out ({len(strays)} in all)")
        return Loaded(otlp.with_valid_ids(otlp.merged(batches), warn))
    if loaded := _from_known_formats(others, warn):
        return loaded
    if logs := find_logs(others, Record("", {}), warn):
        return _from_logs(logs, warn)
    raise NotATrace(f"no trace or log: {_describe(others[0][1] if others else [])}. {_SUPPORTED}")


def _describe(value: Any) -> str:
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return "it holds no JSON object"
    return f"its first object has the keys {one_line(printable(', '.join(map(str, first))), 120) or '(none)'}"


def _from_known_formats(documents: _Documents, warn: Warn) -> Loaded | None:
    found = list(formats.find([value for _, value in documents]))
    if not (names := [known.name for known, _, _ in found if known]):
        return None
    loaded, seen = Loaded(), Counter[str]()
    for known, values, wrapper in found:
        if known is None:
            # Beside runs that show their format may lie some that do not, such as a chat with no tool call.
            logs = find_logs([("", value) for value in values], Record("", {}), warn)
            for log in logs:
                _add_log(loaded, log, seen, warn)
            if not logs:
                warn(f"an entry is in no known format, so it is left out: {_describe(values)}")
        elif isinstance(content := known.read(values), Batch):
            loaded.batch.spans += content.spans
            loaded.batch.logs += content.logs
        else:
            for saved in content:
                if saved.steps:
                    _add_run(loaded, with_header(saved.build(), Record.of("", wrapper)), seen)
                else:
                    warn(f"a run in the format of {known.name} holds no messages, so it is left out")
    if not (loaded.batch.spans or loaded.batch.logs):
        raise BadInput(f"it is in the format of {names[0]}, but holds no messages")
    return replace(loaded, batch=otlp.with_valid_ids(loaded.batch, warn))


def _from_logs(logs: Sequence[Log], warn: Warn) -> Loaded:
    if not logs:
        raise NotATrace("no trace or log: it has no steps with an agent and content")
    loaded, seen = Loaded(), Counter[str]()
    for log in logs:
        _add_log(loaded, log, seen, warn)
    return loaded


def _add_log(loaded: Loaded, log: Log, seen: Counter[str], warn: Warn) -> None:
    spans = _add_run(loaded, who_and_when.restore(log, read_log(log, warn)), seen)
    if log.header.has(("mistakeagent", "mistakestep")):
        run = logged.read(spans)
        if label := who_and_when.read_label(log, run, warn):
            loaded.labels[run.trace_id] = label


def _add_run(loaded: Loaded, run: Run, seen: Counter[str]) -> list[Span]:
    spans = logged.write(run)
    seen[trace_id := spans[0].trace_id] += 1
    if seen[trace_id] > 1:  # Runs that went exactly alike are still separate runs.
        spans = logged.write(run, salt=str(seen[trace_id]))
    loaded.batch.spans += spans
    loaded.left_out += [gap.text for gap in run.gaps if gap.kind is GapKind.LEFT_OUT]
    return spans
