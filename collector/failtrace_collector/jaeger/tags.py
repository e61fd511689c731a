"""How OpenTelemetry's values and a span's own fields are written as tags, in Jaeger and Zipkin alike."""

import base64
import json
from typing import Any

from failtrace.core.span import STATUS_ERROR, STATUS_OK, Attributes, Span

UNKNOWN_SERVICE = "unknown_service"


def field_tags(span: Span) -> Attributes:
    tags = {
        "otel.scope.name": span.origin.scope,
        "otel.scope.version": span.origin.scope_version,
        "otel.status_code": {STATUS_OK: "OK", STATUS_ERROR: "ERROR"}.get(span.status),
        "otel.status_description": span.status_message,
        "otel.dropped_attributes_count": span.dropped_attributes,
        "error": span.status == STATUS_ERROR,
    }
    return {key: value for key, value in tags.items() if value}


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=as_text)
