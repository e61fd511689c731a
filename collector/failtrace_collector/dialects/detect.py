"""Picks the reader for a span. One trace may mix conventions, so the choice is made span by span."""

from failtrace.core.attributes import SCOPE
from failtrace.core.span import Span
from failtrace_collector.dialects import (
    autogen,
    failtrace_spans,
    genai,
    langchain_genai,
    openinference,
    openllmetry,
)
from failtrace_collector.dialects.base import SpanReader


def read_span(span: Span) -> SpanReader:
    attributes = span.attributes
    if span.origin.scope == SCOPE:
        return failtrace_spans.FailtraceSpan(span)
    if openinference.KIND in attributes:
        return openinference.OpenInference(span)
    if not attributes.keys().isdisjoint(openllmetry.MARKERS):
        return openllmetry.OpenLLMetry(span)
    if genai.OPERATION in attributes:
        if span.origin.scope.endswith(langchain_genai.SCOPE_ENDING):
            return langchain_genai.LangChainGenAI(span)
        # A back end may have lost the scope, but not our attributes.
        return (
            genai.GenAI(span)
            if attributes.keys().isdisjoint(failtrace_spans.MARKERS)
            else failtrace_spans.FailtraceSpan(span)
        )
    if autogen.is_runtime(span):
        return autogen.Delivery(span)
    if "gen_ai.request.model" in attributes and "ag2.span.type" not in attributes:
        return genai.GenAI(span)
    if span.dropped_attributes and any(key.startswith("llm.") for key in attributes):
        return openinference.OpenInference(span)
    return SpanReader(span)
