"""Runs small programs under a real instrumentor, and saves what it exports. Only the model is scripted.

    python <program>.py FOLDER [INSTRUMENTOR]

writes `<scenario>.traces` and `<scenario>.logs`, each an OTLP protobuf request. `SCENARIOS` may name
the ones to run.
"""

import asyncio
import inspect
import json
import os
import re
import sys
import time
import traceback
import uuid
from pathlib import Path

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

sys.path.append(str(Path(__file__).parents[2] / "support"))
from model_server import Call, ModelServer, Raw, Request

TASK = "What do a lamp and a desk cost together?"
FOUND, CHECKED, TOTAL = "Lamp 40 EUR, desk 200 EUR.", "The prices are current.", "The total is 240 EUR."
GARBLED = "Sure, the total is lots."
MODEL = "gpt-4o-mini"
INSTRUMENTOR = sys.argv[2] if len(sys.argv) > 2 else ""

_scenarios = []
flushes = []
"""What an instrumentor needs to have called before its spans are all there."""
_spans, _records = InMemorySpanExporter(), InMemoryLogRecordExporter()
provider, _logger_provider = TracerProvider(), LoggerProvider()
provider.add_span_processor(SimpleSpanProcessor(_spans))
_logger_provider.add_log_record_processor(SimpleLogRecordProcessor(_records))
trace.set_tracer_provider(provider)
_logs.set_logger_provider(_logger_provider)
app_span = provider.get_tracer("app").start_as_current_span


def price(item: str) -> str:
    """Look up a price.

    Args:
        item: What to look up.
    """
    if not item:
        raise ValueError("no item was named")
    return {"lamp": "40 EUR", "desk": "200 EUR"}.get(item, "no match")


def prompt(name):
    return f"You are {name}. Play that part."


def script(request):
    if request.path.endswith("/responses"):
        return _respond(request)
    if "is_request_satisfied" in request.last_text:
        return _ledger(is_done=FOUND in request.text)
    if "select the next role" in request.text and "broken" in request.text and FOUND in request.text:
        return Raw(400, {"error": {"message": "the model is unwell"}})
    if "select the next role" in request.text:
        return "writer" if FOUND in request.text else "finder"
    introduced = re.search(r"You are (\w+)\. Play", request.text)
    name = introduced[1] if introduced else "writer"
    has_result = request.last["role"] == "tool" or re.search("Observation:|Error:", request.last_text)

    def say(text):
        return Call("final_answer", {"answer": text}) if "final_answer" in request.tools else text

    match name:
        case "finder" if not has_result:
            return [Call("price", {"item": "lamp"}), Call("price", {"item": "desk"})]
        case "clumsy" if not has_result:
            return Call("price", {"item": ""})
        case "inventor" if not has_result:
            return Call("guess_price", {"item": "lamp"})
        case "looper" if request.tools:
            return Call("price", {"item": "lammp"})
        case "boss" if not has_result:
            (tool,) = (t["function"] for t in request.body["tools"] if "finder" in t["function"]["name"])
            return Call(tool["name"], {next(iter(tool["parameters"]["properties"])): "Price both items."})
        case "router" if not has_result and "handoff_to_agent" in request.tools:
            return Call("handoff_to_agent", {"agent_name": "writer", "message": "Over to you."})
        case "router" if not has_result:
            return Call(request.tools[0])
        case "broken":
            return Raw(400, {"error": {"message": "the model is unwell"}})
        case "coder":
            code = "final_answer('240 EUR')" if has_result else "print(price(item='lamp'), 6 * 7)"
            return f"Thought: compute.\n<code>\n{code}\n</code>"
        case "mangler" if not has_result:
            return Call("price", '{"item": "lamp')
        case "garbler":
            return GARBLED
        case "typist" if request.tools:
            return Call(request.tools[-1], {"total": 240})
        case "typist":
            return '{"total": 240}'
        case "planner":
            return "Ask the pricer."
        case "drafter":
            return f"Draft {len(request.messages)}."
        case "critic":
            return "Try again."
        case "ping" | "pong" if "handoff_to_agent" in request.tools and not has_result:
            other = "pong" if name == "ping" else "ping"
            return Call("handoff_to_agent", {"agent_name": other, "message": "Not for me."})
        case "ping" | "pong" if "handoff_to_agent" not in request.tools:
            return Call(request.tools[0])
        case "lead":
            code = "final_answer('240 EUR')" if has_result else "print(finder(task='Price both items.'))"
            return f"Thought: delegate.\n<code>\n{code}\n</code>"
        case "checker":
            time.sleep(0.2)
    replies = {"finder": FOUND, "checker": CHECKED, "router": "Handed over.", "clumsy": "No price was found."}
    return say(replies.get(name, TOTAL))


def _ledger(is_done):
    """How Magentic-One's orchestrator says who is next."""
    answers = {
        "is_request_satisfied": is_done,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": "finder",
        "instruction_or_question": "Price both items.",
    }
    return json.dumps({key: {"reason": "", "answer": answer} for key, answer in answers.items()})


def _respond(request):
    """The same script behind the Responses API."""
    body = request.body
    last = body["input"][-1]
    messages = [
        {"role": "system", "content": body["instructions"]},
        {"role": "tool" if last.get("type") == "function_call_output" else "user", "content": ""},
    ]
    tools = [{"function": tool} for tool in body.get("tools", ())]
    reply = script(Request("", {}, {"messages": messages, "tools": tools}))
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        output = [
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        ]
    else:
        output = [
            {
                "type": "function_call",
                "call_id": uuid.uuid4().hex,
                "name": call.name,
                "arguments": json.dumps(call.arguments),
            }
            for call in (reply if isinstance(reply, list) else [reply])
        ]
    fixed = {
        "object": "response",
        "created_at": 1,
        "model": MODEL,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    return Raw(
        200,
        {
            **fixed,
            "id": uuid.uuid4().hex,
            "instructions": body["instructions"],
            "tools": [],
            "output": output,
        },
    )


class Total(BaseModel):
    total: int


def scenario(function):
    if function.__name__ in os.environ.get("SCENARIOS", function.__name__).split():
        _scenarios.append(function)
    return function


def run():
    folder = Path(sys.argv[1])
    with ModelServer(script) as server:
        os.environ.update(server.env)
        for scenario in _scenarios:
            try:
                if inspect.iscoroutinefunction(scenario):
                    asyncio.run(scenario())
                else:
                    scenario()
            except Exception:  # Several are meant to crash. The tests tell which.
                traceback.print_exc(limit=-2, chain=False)
            for flush in flushes:
                flush()
            spans, records = (
                encode_spans(_spans.get_finished_spans()),
                encode_logs(_records.get_finished_logs()),
            )
            (folder / f"{scenario.__name__}.traces").write_bytes(spans.SerializeToString())
            (folder / f"{scenario.__name__}.logs").write_bytes(records.SerializeToString())
            _spans.clear()
            _records.clear()
