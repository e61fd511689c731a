"""Picks the reader for a span. One trace may mix conventions, so the choice is made span by span."""

from failtrace.core.attributes import SCOPE
from failtrace.core.span import Span
from failtrace_collector.dialects import (
    adk,
    autogen,
    crewai,
    failtrace_spans,
    genai,
    langchain_genai,
    openinference,
    openllmetry,
    payloads,
    vercel,
)
from failtrace_collector.dialects.base import SpanReader
from failtrace_collector.dialects.histories import Histories

# The first row with a key that the span has decides.
_BY_ATTRIBUTE: tuple[tuple[frozenset[str], type[SpanReader]], ...] = (
    (crewai.OPENLLMETRY_MARKERS, crewai.CrewAIOpenLLMetry),
    (openllmetry.MARKERS, openllmetry.OpenLLMetry),
    (frozenset({vercel.OPERATION}), vercel.Vercel),
    (frozenset({payloads.LANGSMITH_KIND}), payloads.LangSmith),
    (adk.MARKERS, adk.Adk),
)
_MARKERS = frozenset().union(*(keys for keys, _ in _BY_ATTRIBUTE))

_SIGNS_OF_AGENTS = (
    *(b"gen_ai.", b"failtrace", b"openinference.", b"llm.", b"traceloop.", b"autogen "),
    *(b"ai.operationId", b"langsmith.", b"langfuse.", b"gcp.vertex.agent", b"crewai."),
)
"""Each span that `_reader` gives a convention has one of these in a key, its name or its scope."""
_OPENING_BYTES = 4096


def may_hold_agent_work(otlp: bytes) -> bool:
    """False if the encoded spans are surely of no convention, so that they need not be assembled."""
    # An agent's trace mostly shows a sign early, and the search for any other sign would read all of it.
    parts = (otlp[:_OPENING_BYTES], otlp) if len(otlp) > _OPENING_BYTES else (otlp,)
    return any(any(map(part.__contains__, _SIGNS_OF_AGENTS)) for part in parts)


def read_span(span: Span, histories: Histories | None = None) -> SpanReader:
    return _reader(span)(span, histories)


def _reader(span: Span) -> type[SpanReader]:
    keys, scope = span.attributes.keys(), span.origin.scope
    if scope == SCOPE:
        return failtrace_spans.FailtraceSpan
    if openinference.KIND in keys:
        return (
            crewai.CrewAIOpenInference if crewai.OPENINFERENCE_MARKER in keys else openinference.OpenInference
        )
    if not keys.isdisjoint(_MARKERS):
        return next(reader for markers, reader in _BY_ATTRIBUTE if not keys.isdisjoint(markers))
    if scope == adk.SCOPE and (genai.OPERATION in keys or span.name == adk.MODEL_CALL):
        return adk.Adk
    if genai.OPERATION in keys:
        if scope.endswith(langchain_genai.SCOPE_ENDING):
            return langchain_genai.LangChainGenAI
        # A back end may have lost the scope, but not our attributes.
        return genai.GenAI if keys.isdisjoint(failtrace_spans.MARKERS) else failtrace_spans.FailtraceSpan
    if payloads.LANGFUSE_KIND in keys:
        return payloads.Langfuse
    if autogen.is_runtime(span):
        return autogen.Delivery
    if "gen_ai.request.model" in keys and "ag2.span.type" not in keys:
        return genai.GenAI
    if span.dropped_attributes and any(key.startswith("llm.") for key in keys):
        return openinference.OpenInference
    return SpanReader
