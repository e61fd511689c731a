"""What both ends of the HTTP API share: the list of calls, and how values are written as JSON."""

import base64
from collections.abc import Callable
from types import NoneType
from typing import Any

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


def store_calls(store: Store) -> dict[str, Callable[..., Any]]:
    """The methods that the API serves, by name. None may take a path, an address or a command."""
    methods: list[Callable[..., Any]] = [
        store.add,
        store.assemble,
        store.resolve,
        store.batch,
        store.run,
        store.review,
        store.summary,
        store.summaries,
        store.tally,
        store.similar_runs,
        store.mark,
        store.undo,
        store.history,
        store.save_verdict,
        store.verdict,
        store.verdicts,
        store.save_label,
        store.label,
        store.save_model,
        store.risk_model,
        store.save_risk_model,
        store.save_risks,
        store.model,
        store.delete,
        store.prune,
        store.stats,
        store.set_aside,
        store.claim,
        store.claim_many,
        store.renew,
        store.finish,
        store.defer,
        store.enqueue,
        store.cached_reply,
        store.cache_reply,
        store.spend,
    ]
    return {method.__name__: method for method in methods}


def write_value(value: Any) -> Any:
    if not isinstance(value, Batch):
        return to_json(value)
    # Protobuf keeps what JSON would lose: bytes, NaN, and the difference between 1 and 1.0.
    messages = {"traces": encode_spans(value.spans), "logs": encode_logs(value.logs)}
    return {
        name: base64.b64encode(message.SerializeToString()).decode() for name, message in messages.items()
    }


def read_value(kind: Any, document: Any) -> Any:
    if kind is NoneType:
        return None
    if kind is not Batch:
        return from_json(kind, document)
    parts = from_json(dict[str, str], document)
    try:
        traces, logs = (base64.b64decode(parts.get(name, "")) for name in ("traces", "logs"))
    except ValueError:
        raise BadInput("a batch holds `traces` and `logs`, each an OTLP protobuf request in base64") from None
    return batch_of(traces, logs)


def batch_of(traces: bytes, logs: bytes) -> Batch:
    return Batch(
        decode_spans(parse_protobuf(traces, ExportTraceServiceRequest)),
        decode_logs(parse_protobuf(logs, ExportLogsServiceRequest)),
    )
