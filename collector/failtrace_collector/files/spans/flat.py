"""One object or row for each span: OpenTelemetry's console output, Phoenix's exports, and lists like them."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from failtrace.core.span import (
    STATUS_ERROR,
    STATUS_OK,
    STATUS_UNSET,
    Attributes,
    Batch,
    Event,
    LogRecord,
    Origin,
    Span,
)
from failtrace.core.text import well_formed
from failtrace_collector.dialects.openinference import KIND
from failtrace_collector.dialects.values import count_of, mapping, parsed, text_of
from failtrace_collector.files import dates
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.spans.ids import span_id_of, trace_id_of

_CONSOLE_SPAN = re.compile(r'^\{\n +"name": .*\n +"context": \{$', re.MULTILINE)
_NOT_CONSOLE_JSON = re.compile(r"(^\{\n.*?(?:^\}|\Z))|[^\n]+", re.MULTILINE | re.DOTALL)
_DURATION = re.compile(r"PT(?:(\d{1,4})H)?(?:(\d{1,4})M)?(?:(\d{1,6}(?:\.\d+)?)S)?")
_SPAN_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_COLUMN = "attributes."
_WHOLE_VALUES = (".value", "metadata", ".messages", "_instructions", ".arguments", ".result", ".parameters")


def without_program_output(text: str) -> str:
    """Blanks what the program printed between the console exporter's spans. Lines keep their numbers."""
    return _NOT_CONSOLE_JSON.sub(lambda match: match[1] or "", text) if _CONSOLE_SPAN.search(text) else text


def recognises(record: Json) -> bool:
    if "context.span_id" in record:
        return True
    has_attributes = any(key in record for key in ("attributes", "span_attributes", "spanAttributes"))
    is_log_row = any(key in record for key in ("agent", "agent_id", "role"))
    return has_attributes and not is_log_row and bool(_id(record, "trace_id") and _id(record, "span_id"))


def read(records: list[Json]) -> Batch:
    batch = Batch()
    for record in _with_descendants(records):
        if "body" in record and not pick(record, "name", "span_name"):
            batch.logs.append(_log_record(record))
        else:
            batch.spans.append(read_span(record))
    return batch


def read_span(record: Json) -> Span:
    attributes = flat_attributes(pick(record, "attributes", "span_attributes"))
    columns = {
        key.removeprefix(_COLUMN): _cell(key, v) for key, v in record.items() if key.startswith(_COLUMN)
    }
    attributes |= flat_attributes(columns)
    kind = text_of(pick(record, "span_kind", "kind")).upper().rpartition(".")[2].removeprefix("SPAN_KIND_")
    if pick(record, "span_kind") and kind.isalpha() and kind not in (*_SPAN_KINDS, "UNKNOWN", "UNSPECIFIED"):
        attributes.setdefault(KIND, kind)  # Phoenix moves it out of the attributes.
    status = mapping(record.get("status"))
    code = text_of(pick(status, "status_code", "code") or pick(record, "status_code", "status")).upper()
    parent = mapping(pick(record, "parent_span_context", "parent"))
    start = dates.nanoseconds(pick(record, "start_time_unix_nano", "start_time", "timestamp")) or 0
    return Span(
        trace_id_of(_id(record, "trace_id")),
        span_id_of(_id(record, "span_id")),
        span_id_of(pick(record, "parent_span_id", "parent_id") or pick(parent, "span_id")),
        well_formed(text_of(pick(record, "name", "span_name"))),
        start,
        dates.nanoseconds(pick(record, "end_time_unix_nano", "end_time")) or start + _duration(record),
        attributes,
        _origin(record),
        kind=_SPAN_KINDS.get(kind, 1),
        status=STATUS_ERROR
        if code.endswith(("ERROR", "2"))
        else STATUS_OK
        if code.endswith("OK")
        else STATUS_UNSET,
        status_message=well_formed(
            text_of(pick(status, "description", "message") or pick(record, "status_message"))
        ),
        events=tuple(map(_event, objects(_cell("events", pick(record, "events", "span_events"))))),
    )


def _with_descendants(records: list[Json]) -> Iterator[Json]:
    for record in records:
        yield record
        yield from _with_descendants(objects(pick(record, "child_spans", "children")))


def _id(record: Json, key: str) -> Any:
    context = mapping(pick(record, "context", "span_context", "_spanContext"))
    found = pick(record, f"context.{key}", key) or pick(context, key)
    return found or (record.get("id") if key == "span_id" else None)


def _duration(record: Json) -> int:
    """In microseconds, or as ISO 8601 writes it."""
    if match := _DURATION.fullmatch(text_of(record.get("duration"))):
        hours, minutes, seconds = map(float, match.groups("0"))
        return int((hours * 3600 + minutes * 60 + seconds) * 1e9)
    return count_of(record.get("duration")) * 1000


def _origin(record: Json) -> Origin:
    resource = mapping(pick(record, "resource", "resource_attributes"))
    scope = mapping(pick(record, "scope", "instrumentation_scope", "instrumentation_library"))
    name = well_formed(text_of(scope.get("name") or pick(record, "scope_name")))
    return Origin(flat_attributes(resource.get("attributes", resource)), name)


def _event(event: Json) -> Event:
    name, time = pick(event, "name", "event_name", "Name"), pick(event, "time_unix_nano", "timestamp", "time")
    attributes = flat_attributes(pick(event, "attributes", "Attributes"))
    return Event(well_formed(text_of(name)), dates.nanoseconds(time) or 0, attributes)


def _log_record(record: Json) -> LogRecord:
    event, body = _event(record), well_formed(text_of(record["body"]))
    name = event.name or text_of(event.attributes.get("event.name"))
    ids = trace_id_of(_id(record, "trace_id")), span_id_of(_id(record, "span_id"))
    return LogRecord(*ids, name, event.time_ns, body, event.attributes, _origin(record))


def _cell(column: str, value: Any) -> Any:
    """In a CSV file, a data frame writes a list or a dict as Python prints it."""
    if not isinstance(value, str) or not value.startswith(("[{", "{")) or column.endswith(".value"):
        return value
    if (data := parsed(value)) is not value:
        return value if column.startswith(_COLUMN + "gen_ai.") else data
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def flat_attributes(nested: Any) -> Attributes:
    """With dotted names, as they were on the span."""
    if pairs := objects(nested):  # OTLP's own list, in which a value is wrapped in its type.
        nested = {
            text_of(p.get("key")): next(iter(mapping(p.get("value")).values()), p.get("value")) for p in pairs
        }
    flat = dict(_flattened("", mapping(nested)))
    # Phoenix's API takes the metadata apart too.
    if metadata := {key[9:]: value for key, value in flat.items() if key.startswith("metadata.")}:
        flat.setdefault("metadata", text_of(metadata))
    return flat


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_nested = isinstance(value, dict) or (isinstance(value, list) and value and value == objects(value))
    if is_nested and not name.endswith(_WHOLE_VALUES):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}.{key}" if name else str(key), item)
    elif isinstance(value, int | float) and abs(value) < 2**63:
        yield well_formed(name), value
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield well_formed(name), list(map(well_formed, value))
    elif value is not None and value != "" and value == value:  # An empty cell may also be NaN.
        yield well_formed(name), well_formed(text_of(value))
