"""Joins the program's own OpenTelemetry set-up, in both directions.

Our spans are mirrored into its TracerProvider, and its spans are exported with ours. We never set
the global provider, since a program can do that only once.
"""

import copy
import os
from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from failtrace.core.attributes import CONTENT_MODE, SCOPE
from failtrace.core.masking import Masker
from failtrace.core.span import STATUS_ERROR, Attributes, Event, Link, Origin, Span
from failtrace_instrumentation.content import plain, plain_text
from failtrace_instrumentation.export.exporter import Exporter
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function, Patches

LOCAL_PARENT, REMOTE_PARENT = 0x101, 0x301
"""`Span.flags` of a sampled span whose parent is, or is not, sent by this process."""
_ADAPTED_SCOPES = ("autogen", "ag2", "com.anthropic")
"""Frameworks whose native spans would only repeat ours, so we do not wake them."""
_NAMES = frozenset(
    {
        *("error.type", "exception.type", "openinference.span.kind", "traceloop.span.kind", "tool.name"),
        *(f"gen_ai.{subject}.name" for subject in ("operation", "agent", "tool", "workflow", "provider")),
        *("gen_ai.request.model", "gen_ai.response.model", "gen_ai.tool.call.id", "gen_ai.conversation.id"),
    }
)
"""With no content, the only texts that are kept of the program's own spans."""


class Ids:
    """The SDK draws ids from `random`, which repeats them in a seeded program and shifts its sequence."""

    def __init__(self, trace_id: str = "") -> None:
        self._trace_id = trace_id

    def generate_span_id(self) -> int:
        return int.from_bytes(os.urandom(8))

    def generate_trace_id(self) -> int:
        return int(self._trace_id or os.urandom(16).hex(), 16)

    def is_trace_id_random(self) -> bool:
        return True


class Bridge:
    """A span processor in the program's provider. The SDK cannot remove one, so undoing only mutes it."""

    def __init__(self, origin: Origin, exporter: Exporter, masker: Masker) -> None:
        self.origin = origin
        self.tracer: trace.Tracer | None = None
        """Makes the mirrors of our spans, once there is a provider."""
        self._exporter = exporter
        self._masker = masker
        self._joined: list[object] = []
        self._origins: dict[tuple[int, str, str], tuple[object, Origin]] = {}
        self._stand_in: Any = None
        self._muted = False

    def install(self, patches: Patches) -> None:
        patches.on_undo(lambda: setattr(self, "_muted", True))
        self.join(trace.get_tracer_provider())
        if self.tracer is None:
            patches.wrap(trace, "_set_tracer_provider", self._set_provider)
            unset = vars(trace.ProxyTracer)["_tracer"].fget
            patches.set(trace.ProxyTracer, "_tracer", property(lambda proxy: self._tracer_for(proxy, unset)))

    @guarded
    def join(self, provider: Any) -> None:
        if provider in self._joined or not hasattr(provider, "add_span_processor"):
            return
        self._joined.append(provider)
        provider.add_span_processor(self)
        tracer = copy.copy(provider.get_tracer(SCOPE, self.origin.scope_version))
        tracer.id_generator = Ids()
        self.tracer = tracer
        self.origin = Origin(
            self._resource(getattr(provider, "resource", None)), SCOPE, self.origin.scope_version
        )

    def processor_for(self, url: str) -> Any:
        """The one of the program's span processors that exports to this host and port, if any does."""
        for provider in self._joined[-1:]:
            group = getattr(provider, "_active_span_processor", None)
            for processor in getattr(group, "_span_processors", ()):
                endpoint = getattr(getattr(processor, "span_exporter", None), "_endpoint", None)
                if isinstance(endpoint, str) and _host(endpoint) == _host(url):
                    return processor
        return None

    def receives(self, span: trace.Span) -> bool:
        """Whether one of the program's spans will come to `on_end`."""
        processors = getattr(getattr(span, "_span_processor", None), "_span_processors", ())
        return self in processors and span.get_span_context().trace_flags.sampled

    def start_mirror(self, data: Span, above: trace.Span) -> trace.Span | None:
        """The twin of one of our spans in the program's provider, whose ids ours then takes."""
        if self.tracer is None:
            return None
        around, kind = trace.set_span_in_context(above), trace.SpanKind(data.kind - 1)
        name = plain_text(data.name)
        tracer: Any = self.tracer
        if not data.parent_id:  # Our sampler has judged this trace id, and the provider's must see the same.
            tracer = copy.copy(tracer)
            tracer.id_generator = Ids(data.trace_id)
        mirror: trace.Span = tracer.start_span(name, around, kind, data.attributes, start_time=data.start_ns)
        if mirror is above or not mirror.get_span_context().is_valid:
            return None
        data.trace_id, data.span_id = hex_ids(mirror.get_span_context())
        return mirror

    @guarded
    def end_mirror(self, mirror: Any, data: Span) -> None:
        if not mirror.is_recording():
            return
        # What the program added through `get_current_span()` belongs in our copy too.
        theirs = getattr(mirror, "attributes", None) or {}
        added = self._cleaned({key: theirs[key] for key in theirs if key not in data.attributes})
        events = self._events_of(mirror) if hasattr(mirror, "events") else ()
        mirror.set_attributes(
            {
                key: plain_text(value) if type(value) is str else value
                for key, value in data.attributes.items()
            }
        )
        for link in data.links:
            mirror.add_link(span_context(link))
        for event in data.events:
            mirror.add_event(event.name, event.attributes, event.time_ns)
        if data.status == STATUS_ERROR:
            mirror.set_status(trace.StatusCode.ERROR, data.status_message)
        data.attributes, data.events = added | data.attributes, events + data.events
        mirror.end(data.end_ns)

    def on_start(self, span: object, parent_context: object = None) -> None:
        self._exporter.start()

    def _on_ending(self, span: object) -> None:
        """Newer SDKs call this on every processor."""

    @guarded
    def on_end(self, span: Any) -> None:
        scope = span.instrumentation_scope
        if self._muted or (scope and scope.name == SCOPE) or not span.context.trace_flags.sampled:
            return
        trace_id, span_id = hex_ids(span.context)
        self._exporter.start()
        self._exporter.add(
            Span(
                trace_id,
                span_id,
                parent_id=hex_ids(span.parent)[1] if span.parent else "",
                name=self._masker.text(span.name),
                start_ns=span.start_time,
                end_ns=span.end_time,
                attributes=self._cleaned(span.attributes),
                origin=self._origin_of(span.resource, scope),
                kind=span.kind.value + 1,
                status=span.status.status_code.value,
                status_message=""
                if self._hides_content()
                else self._masker.text(span.status.description or ""),
                events=self._events_of(span),
                links=tuple(
                    Link(*hex_ids(link.context), self._cleaned(link.attributes)) for link in span.links
                ),
                flags=REMOTE_PARENT if span.parent and span.parent.is_remote else LOCAL_PARENT,
                dropped_attributes=span.dropped_attributes,
                dropped_events=span.dropped_events,
            )
        )

    def force_flush(self, timeout_millis: int = 0) -> bool:
        # Always true: after a false, the SDK would skip the program's own processors.
        self._exporter.flush()
        return True

    def shutdown(self) -> None:
        self._exporter.flush()

    def _events_of(self, span: Any) -> tuple[Event, ...]:
        return tuple(
            Event(event.name, event.timestamp, self._cleaned(event.attributes)) for event in span.events
        )

    def _cleaned(self, attributes: Any) -> Attributes:
        values = {key: plain(value) for key, value in (attributes or {}).items()}
        if self._hides_content():
            return {
                key: value for key, value in values.items() if key in _NAMES or isinstance(value, int | float)
            }
        masked: Attributes = self._masker.value(values)
        return masked

    def _hides_content(self) -> bool:
        return bool(self.origin.resource[CONTENT_MODE] == "none")

    def _set_provider(self, original: Function, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self.join(trace.get_tracer_provider())

    def _tracer_for(self, proxy: Any, unset: Callable[[Any], Any]) -> Any:
        """Until the program sets a provider, the spans that it opens through the API go to us alone."""
        tracer = unset(proxy)
        if tracer is getattr(proxy, "_noop_tracer", None):
            return self._stand_in_tracer(proxy) or tracer
        return tracer

    @guarded
    def _stand_in_tracer(self, proxy: Any) -> Any:
        if proxy._instrumenting_module_name.startswith(_ADAPTED_SCOPES):
            return None
        if self._stand_in is None:
            from opentelemetry.sdk.trace import TracerProvider

            ids: Any = Ids()
            provider: Any = TracerProvider(id_generator=ids, shutdown_on_exit=False)
            provider.add_span_processor(self)
            self._stand_in = provider
        return self._stand_in.get_tracer(
            proxy._instrumenting_module_name, proxy._instrumenting_library_version
        )

    def _origin_of(self, resource: object, scope: Any) -> Origin:
        name, version = (scope.name or "", scope.version or "") if scope else ("", "")
        key = (id(resource), name, version)
        if key not in self._origins:
            self._origins[key] = resource, Origin(self._resource(resource), name, version)
        return self._origins[key][1]

    def _resource(self, resource: Any) -> Attributes:
        theirs = dict(getattr(resource, "attributes", {}))
        if str(theirs.get("service.name")).startswith("unknown_service"):
            del theirs["service.name"]
        return self.origin.resource | theirs


def _host(url: str) -> str:
    return url.split("://")[-1].partition("/")[0]


def span_context(ids: Span | Link, sampled: bool = True) -> trace.SpanContext:
    return trace.SpanContext(int(ids.trace_id, 16), int(ids.span_id, 16), False, trace.TraceFlags(sampled))


def hex_ids(context: trace.SpanContext) -> tuple[str, str]:
    return f"{context.trace_id:032x}", f"{context.span_id:016x}"
