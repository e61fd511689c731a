"""The real `anthropic` package against a scripted Messages API."""

import asyncio
import json

import anthropic
import pytest

import failtrace
from failtrace.core.span import STATUS_ERROR
from tests.support.model_server import ModelServer, Raw
from tests.support.tracing import replayed, said, steps_of, tracing

QUESTION = {"model": "claude-x", "max_tokens": 99, "system": "You quote."}
THINKING = {"type": "thinking", "thinking": "The list will tell.", "signature": "c2ln"}
ASKING = [
    THINKING,
    {"type": "text", "text": "Let me see"},
    {"type": "tool_use", "id": "toolu_1", "name": "price", "input": {"item": "lamp"}},
]
STEPS = ["A lamp?", "Let me see", 'price({"item": "lamp"})', "600", "It costs 600 USD."]


def answer(request, blocks, reason):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 4, "output_tokens": 5}
    whole = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-x", "usage": usage}
    if not request.body.get("stream"):
        return Raw(200, whole | {"content": blocks, "stop_reason": reason})
    events = [{"type": "message_start", "message": whole | {"content": []}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        fields = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
        empty = block | dict.fromkeys(fields, "") | ({"input": {}} if "input" in block else {})
        deltas = [{"type": f"{name}_delta", name: text} for name, text in fields.items()]
        if "input" in block:
            text = json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in (text[:5], text[5:])]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}})
    return stream_of(*events, {"type": "message_stop"})


def stream_of(*events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, body, {"Content-Type": "text/event-stream"})


def script(request):
    if "tool_result" not in str(request.last):
        return answer(request, ASKING, "tool_use")
    return answer(request, [{"type": "text", "text": "It costs 600 USD."}], "end_turn")


@pytest.fixture
def server():
    with ModelServer(script) as running:
        yield running


@pytest.fixture
def client(server):
    with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="none", max_retries=0) as made:
        yield made


def streamed(client, **request):
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()


def with_async_client(client, stream=False, **request):
    async def main():
        async with anthropic.AsyncAnthropic(base_url=client.base_url, api_key="none") as other:
            if not stream:
                return await other.messages.create(**request)
            async with other.messages.stream(**request) as events:
                return await events.get_final_message()

    return asyncio.run(main())


WAYS = {
    "create": lambda client, **request: client.messages.create(**request),
    "beta": lambda client, **request: client.beta.messages.create(**request),
    "raw": lambda client, **request: client.messages.with_raw_response.create(**request).parse(),
    "stream": streamed,
    "async": with_async_client,
    "async stream": lambda client, **request: with_async_client(client, stream=True, **request),
}


def tool_loop(client, way):
    history = [{"role": "user", "content": "A lamp?"}]
    while (reply := WAYS[way](client, messages=history, **QUESTION)).stop_reason == "tool_use":
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "600"}
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    return history[1]["content"][0].signature, reply.content[0].text


@pytest.mark.parametrize("way", WAYS)
def test_a_tool_loop_is_one_run_and_replays_with_no_call(server, client, way, tmp_path):
    with tracing() as traced:
        output = tool_loop(client, way)

    assert len({span.trace_id for span in traced.spans()}) == 1
    assert [step.content for step in steps_of(traced)] == STEPS
    first = traced.spans("chat claude-x")[0].attributes
    assert (first["gen_ai.provider.name"], first["gen_ai.request.max_tokens"]) == ("anthropic", 99)
    assert (first["gen_ai.usage.input_tokens"], first["gen_ai.usage.output_tokens"]) == (14, 5)
    assert replayed(traced, lambda: tool_loop(client, way), tmp_path) == output == ("c2ln", STEPS[-1])
    assert len(server.requests) == 2


def test_the_tool_runners_tools_are_traced_and_replayed(client, tmp_path):
    asked = []

    @anthropic.beta_tool
    def price(item: str) -> str:
        """Look up a price."""
        asked.append(item)
        return "600"

    def program():
        history = [{"role": "user", "content": "A lamp?"}]
        with failtrace.run(task="A lamp?") as run:
            run.answer(
                client.beta.messages.tool_runner(messages=history, tools=[price], **QUESTION).until_done()
            )

    with tracing() as traced:
        program()
    replayed(traced, program, tmp_path)

    assert traced.one("execute_tool price").attributes["gen_ai.tool.call.id"] == "toolu_1"
    assert traced.one("invoke_workflow").attributes["failtrace.answer"] == STEPS[-1]
    assert [step.content for step in steps_of(traced)] == STEPS
    assert asked == ["lamp"]


@pytest.mark.parametrize("way", ["create", "stream"])
def test_a_search_that_the_provider_ran_is_a_tool_call(server, client, way):
    page = {"type": "web_search_result", "url": "https://shop.example", "title": "Lamps: 600"}
    blocks = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "lamp"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "srv_1",
            "content": [page | {"encrypted_content": "x"}],
        },
        {"type": "text", "text": "It costs"},
    ]
    server.script = lambda request: answer(request, blocks, "max_tokens")
    with tracing() as traced:
        WAYS[way](client, messages=[{"role": "user", "content": "A lamp?"}], **QUESTION)

    assert json.loads(traced.one("execute_tool web_search").attributes["gen_ai.tool.call.result"]) == [page]
    assert said(traced.one("chat")) == "It costs"
    assert traced.one("chat").attributes["gen_ai.response.finish_reasons"] == ["length"]


def test_an_error_in_a_stream_reaches_the_program_and_the_span(server, client):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.script = lambda request: stream_of(error)
    with tracing() as traced, pytest.raises(anthropic.APIError):
        streamed(client, messages=[{"role": "user", "content": "A lamp?"}], **QUESTION)

    assert (traced.one("chat").status, traced.one("chat").status_message) == (STATUS_ERROR, "Overloaded")
