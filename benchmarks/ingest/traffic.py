"""The three loads, as OTLP requests of up to 512 spans. Each is the same every time, but for its dates."""

import gzip
import importlib
import json
import random
import sys
import time
from itertools import count, islice
from pydoc_data.topics import topics

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from failtrace.core.attributes import REPORTED_OUTCOME
from tests.support.needs import SHARED

SPANS_PER_REQUEST = 512
_REAL_SETS = ("tau2", "tau-airline", "sentinel-organic", "agenthallu")
"""Those that record tool calls as calls."""
_FIELDS = {str: "string_value", int: "int_value"}
_SECOND = 10**9


def agents(number):
    """Spans of 2.7 kB with no repeated text, 16 to a trace. About 2% of the runs fail."""
    if str(SHARED / "bench") not in sys.path:
        sys.path.insert(0, str(SHARED / "bench"))
    return ExportTraceServiceRequest.FromString(importlib.import_module("load").batch(number))


def mostly_plain(number):
    """A web service's spans, four to a trace, with one span in twenty from `agents`."""
    request, rng = agents(number), random.Random(f"plain {number}")
    del request.resource_spans[0].scope_spans[0].spans[32 if number % 5 < 3 else 16 :]
    plain = (span for _ in count() for span in _web_request(rng))
    missing = SPANS_PER_REQUEST - len(request.resource_spans[0].scope_spans[0].spans)
    request.MergeFrom(_request("shop", islice(plain, missing)))
    return request


def real_runs():
    """Every run once, as OpenInference records it: each model call holds the whole history, twice."""
    rng = random.Random(0)
    spans = (span for run in _real_records() for span in _as_openinference(run, rng))
    while batch := list(islice(spans, SPANS_PER_REQUEST)):
        yield _request("agents", batch)


def long_run(calls, result_bytes):
    """One agent that reads page after page and fails, in requests of about 20 MB."""
    rng, words = random.Random(1), " ".join(topics.values()).split()
    history = [{"name": "user", "role": "user", "content": "Read the manuals and tell me the price."}]
    for page in range(calls):
        call = {"id": f"call_{page}", "function": {"name": "read", "arguments": json.dumps({"page": page})}}
        text = " ".join(rng.choices(words, k=result_bytes // 4))[:result_bytes]
        history.append({"name": "reader", "role": "assistant", "tool_calls": [call]})
        history.append({"name": "read", "role": "tool", "tool_call_id": call["id"], "content": text})
    history.append({"name": "reader", "role": "assistant", "content": "It costs 600 USD."})
    batch, size = [], 0
    for span in _as_openinference({"question": history[0]["content"], "history": history}, rng):
        batch.append(span)
        if not span.parent_span_id:
            span.attributes.add(key=REPORTED_OUTCOME).value.string_value = "failed"
        if (size := size + span.ByteSize()) > 20e6 or not span.parent_span_id:
            yield _request("agents", batch)
            batch, size = [], 0


def _real_records():
    for name in _REAL_SETS:
        with gzip.open(SHARED / "data" / "real" / f"{name}.jsonl.gz", "rt") as lines:
            yield from map(json.loads, lines)


def _as_openinference(run, rng):
    trace_id, root_id, start = rng.randbytes(16), rng.randbytes(8), time.time_ns() - 3600 * _SECOND
    history = [{"role": "system", "content": text} for text in run.get("system_prompt", {}).values()]
    arguments = {}

    def span(position, name, kind, attributes):
        ids = {"trace_id": trace_id, "span_id": rng.randbytes(8), "parent_span_id": root_id}
        attributes = {"openinference.span.kind": kind, **attributes}
        return _span(ids, name, start + position * _SECOND, _SECOND // 2, attributes)

    for position, entry in enumerate(run["history"], 1):
        said = {
            key: entry[key] for key in ("role", "content", "tool_calls", "tool_call_id") if entry.get(key)
        }
        if said["role"] == "assistant":
            arguments |= {call["id"]: call["function"]["arguments"] for call in said.get("tool_calls", ())}
            yield span(position, "ChatCompletion", "LLM", _model_call(entry["name"], history, said))
        elif said["role"] == "tool":
            given, result = arguments.get(said.get("tool_call_id"), "{}"), said.get("content", "")
            call = {"tool.name": entry["name"], "input.value": given, "output.value": result}
            yield span(position, entry["name"], "TOOL", call)
        history.append(said)
    answer = next((said.get("content", "") for said in history[::-1] if said["role"] == "assistant"), "")
    root = {"openinference.span.kind": "CHAIN", "input.value": run["question"], "output.value": answer}
    yield _span({"trace_id": trace_id, "span_id": root_id}, "run", start, (position + 1) * _SECOND, root)


def _model_call(agent, history, reply):
    attributes = {
        "agent.name": agent,
        "llm.model_name": "gpt-4o",
        "input.mime_type": "application/json",
        "input.value": json.dumps({"model": "gpt-4o", "messages": history}),
        "output.mime_type": "application/json",
        "output.value": json.dumps({"choices": [{"message": reply}]}),
    }
    for prefix, messages in (("llm.input_messages", history), ("llm.output_messages", [reply])):
        for number, message in enumerate(messages):
            fields = {key: value for key, value in message.items() if key != "tool_calls"}
            for place, call in enumerate(message.get("tool_calls", ())):
                parts = {"id": call["id"], **{f"function.{key}": v for key, v in call["function"].items()}}
                fields |= {f"tool_calls.{place}.tool_call.{key}": value for key, value in parts.items()}
            attributes |= {f"{prefix}.{number}.message.{key}": value for key, value in fields.items()}
    return attributes


def _web_request(rng):
    trace_id, root_id, start = rng.randbytes(16), rng.randbytes(8), time.time_ns() - 60 * _SECOND
    item = rng.randrange(10**6)
    http = {"http.request.method": "GET", "http.response.status_code": 200, "network.protocol.version": "1.1"}
    for service in ("prices", "stock", "reviews"):
        ids = {"trace_id": trace_id, "span_id": rng.randbytes(8), "parent_span_id": root_id}
        address = {"server.address": service, "url.full": f"http://{service}/items/{item}"}
        yield _span(ids, "GET", start, rng.randrange(10**7), http | address, kind=Span.SPAN_KIND_CLIENT)
    served = {"http.route": "/items/{id}", "url.path": f"/items/{item}", "url.scheme": "https"}
    served |= {"client.port": rng.randrange(1024, 65536), "user_agent.original": "Mozilla/5.0 (X11; Linux)"}
    ids = {"trace_id": trace_id, "span_id": root_id}
    yield _span(ids, "GET /items/{id}", start, 2 * 10**7, http | served, kind=Span.SPAN_KIND_SERVER)


def _span(ids, name, start, duration, attributes, **rest):
    span = Span(**ids, name=name, start_time_unix_nano=start, end_time_unix_nano=start + duration, **rest)
    for key, value in attributes.items():
        setattr(span.attributes.add(key=key).value, _FIELDS[type(value)], value)
    return span


def _request(service, spans):
    request = ExportTraceServiceRequest()
    by_resource = request.resource_spans.add()
    by_resource.resource.attributes.add(key="service.name").value.string_value = service
    by_resource.scope_spans.add().spans.extend(spans)
    return request
