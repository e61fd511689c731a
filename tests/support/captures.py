"""The real OTLP captures in ../shared."""

import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.span import Batch
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.json_form import message_from_json
from tests.support.needs import shared

FAULTY = [
    "ag2-b",
    "ag2-classic-a",
    "autogen-native-a",
    "autogen-openinference-a",
    "langgraph-openinference-a",
    "langgraph-openllmetry-a",
    "langgraph-otelgenai-a",
    "openai-agents-b",
    "openai-v2-a",
    "pydantic-ai-b",
    "smolagents-b",
    "strands-a",
]


def capture_files(name):
    folder = shared("data/captures")
    return [path for path in (folder / f"{name}.jsonl", folder / f"{name}.logs.jsonl") if path.exists()]


def capture(name):
    batch = Batch()
    for path in capture_files(name):
        for document in map(json.loads, path.read_bytes().splitlines()):
            batch.spans += decode_spans(message_from_json(document, ExportTraceServiceRequest()))
            batch.logs += decode_logs(message_from_json(document, ExportLogsServiceRequest()))
    return batch


def expectation(name):
    return json.loads(shared(f"data/captures/{name}.expected.json").read_bytes())
