"""Adds a verdict to a trace that was pulled from a back end, as a verdict span."""

import time
from collections.abc import Sequence
from contextlib import closing

from failtrace.core.blame import BLAMED, REVISION, VERDICT_SPAN, Blame, is_blame_key
from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.span import Attributes, Span
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.transport import DestinationRefused, PermanentError, transport_to
from failtrace_collector.jaeger.tags import as_text
from failtrace_collector.otlp.encode import encode_spans

_PAUSES = (0.5, 1.0, 2.0)


def write_back(destination: Destination, spans: Sequence[Span], blame: Blame) -> int | None:
    """The revision that was written, or None if the trace says all this already."""
    by_id = {span.span_id: span for span in spans}
    latest = max((span for span in spans if span.name == VERDICT_SPAN), key=_revision, default=None)
    said = [latest] if latest else sorted(spans, key=lambda span: BLAMED in span.attributes)
    standing = {key: value for span in said for key, value in span.attributes.items() if is_blame_key(key)}
    if _comparable({BLAMED: False, **standing}) == _comparable(blame.statement):
        return None
    parent = by_id.get(blame.span_id or "") or by_id.get(blame.root_span_id or "") or spans[0]
    revision = _revision(latest) + 1 if latest else 1
    _send(destination, encode_spans([blame.as_span(parent, revision)]).SerializeToString())
    return revision


def _revision(span: Span) -> int:
    text = str(span.attributes.get(REVISION))
    return int(text) if text.isdecimal() and len(text) < 18 else 0


def _comparable(attributes: Attributes) -> dict[str, str]:
    """Over Zipkin every value became text, and in JSON 1.0 became 1."""
    return {key: as_text(value).removesuffix(".0") for key, value in attributes.items() if key != REVISION}


def _send(destination: Destination, request: bytes) -> None:
    problem = ""
    with closing(transport_to(destination)) as transport:
        for pause in (0.0, *_PAUSES):
            time.sleep(pause)
            try:
                rejection = transport.send(request)
            except (DestinationRefused, PermanentError) as refusal:
                problem = str(refusal)
                break
            except TryLater as delay:
                problem = str(delay)
                continue
            if not rejection.rejected:
                return
            problem = rejection.reason or "it rejected the span"
            break
    raise FailtraceError(f"the verdict was not written to {destination.name}: {problem}")
