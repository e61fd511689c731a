"""The store's methods as JSON. Both ends of the API read them off the `Store` protocol, so they agree.

Only plain values and the core's records can cross: a parameter of any other type, such as a path, is refused.
"""

import base64
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import NoneType
from typing import Any, get_type_hints

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json, to_json
from failtrace.core.span import Batch
from failtrace.core.store import Store
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from failtrace_collector.otlp.wire import parse_protobuf

API = "/api/v1"
STORE_METHODS = frozenset(name for name in dir(Store) if not name.startswith("_")) - {"close", "backup"}


@dataclass(frozen=True)
class Call:
    signature: inspect.Signature
    types: dict[str, Any]

    @staticmethod
    def of(function: Callable[..., Any]) -> "Call":
        signature = inspect.signature(function)
        parameters = [parameter for name, parameter in signature.parameters.items() if name != "self"]
        return Call(signature.replace(parameters=parameters), get_type_hints(function))

    def write_arguments(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        bound = self.signature.bind(*arguments, **keywords)
        return {name: write_value(value) for name, value in bound.arguments.items()}

    def read_arguments(self, document: Any) -> dict[str, Any]:
        try:
            given = self.signature.bind(**document).arguments
        except TypeError:
            raise BadInput(f"expected a JSON object with: {', '.join(self.signature.parameters)}") from None
        return {name: _read_value(self.types[name], value) for name, value in given.items()}

    def read_result(self, document: Any) -> Any:
        return _read_value(self.types["return"], document)


@cache
def store_call(name: str) -> Call:
    return Call.of(getattr(Store, name))


def write_value(value: Any) -> Any:
    if not isinstance(value, Batch):
        return to_json(value)
    # Protobuf keeps what JSON would lose: bytes, NaN, and the difference between 1 and 1.0.
    messages = {"traces": encode_spans(value.spans), "logs": encode_logs(value.logs)}
    return {
        name: base64.b64encode(message.SerializeToString()).decode() for name, message in messages.items()
    }


def _read_value(kind: Any, document: Any) -> Any:
    if kind is NoneType:
        return None
    if kind is not Batch:
        return from_json(kind, document)
    parts = from_json(dict[str, str], document)
    try:
        traces, logs = (base64.b64decode(parts.get(name, "")) for name in ("traces", "logs"))
    except ValueError:
        raise BadInput("a batch holds `traces` and `logs`, each an OTLP protobuf request in base64") from None
    return Batch(
        decode_spans(parse_protobuf(traces, ExportTraceServiceRequest)),
        decode_logs(parse_protobuf(logs, ExportLogsServiceRequest)),
    )
