"""Spans and log records as plain data. Ids are lower-case hex; a root's parent id is empty."""

from dataclasses import dataclass, field
from typing import Any

Attributes = dict[str, Any]
"""Values are str, bool, int, float, bytes or None, or lists and dicts of those."""

STATUS_UNSET, STATUS_OK, STATUS_ERROR = 0, 1, 2


@dataclass(slots=True)
class Origin:
    """The resource and the instrumentation scope, shared by all spans that were sent under them."""

    resource: Attributes = field(default_factory=dict)
    scope: str = ""
    scope_version: str = ""
    scope_attributes: Attributes = field(default_factory=dict)
    resource_schema_url: str = ""
    scope_schema_url: str = ""

    @property
    def service(self) -> str:
        return str(self.resource.get("service.name", ""))


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0


@dataclass(slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Attributes = field(default_factory=dict)
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0


@dataclass(slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    kind: int = 1
    status: int = STATUS_UNSET
    status_message: str = ""
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    flags: int = 0
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0


@dataclass(slots=True)
class LogRecord:
    """Some instrumentors send message content and evaluations as log records of a span."""

    trace_id: str
    span_id: str
    event_name: str = ""
    time_ns: int = 0
    body: Any = None
    attributes: Attributes = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    severity: int = 0


@dataclass(slots=True)
class Batch:
    """Spans and log records of any number of traces, in any order."""

    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)

    @property
    def trace_ids(self) -> list[str]:
        return list(dict.fromkeys(span.trace_id for span in self.spans))
