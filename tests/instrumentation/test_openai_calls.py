import asyncio
import gc
import json

import openai
import pytest
from pydantic import BaseModel

import failtrace
from failtrace.core.span import STATUS_ERROR
from failtrace_instrumentation import tracer
from failtrace_instrumentation.adapters.sdk import responses
from failtrace_instrumentation.messages import Reply as Recorded
from tests.support.model_server import Call, ModelServer, Raw, Reply
from tests.support.tracing import agent_of, replayed, said, steps_of, tracing

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "A lamp?"}]}
RESPONSE = {
    "id": "resp_1",
    "status": "completed",
    "model": "m",
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Let me see"}]},
        {"type": "function_call", "call_id": "c1", "name": "price", "arguments": '{"item": "lamp"}'},
    ],
    "usage": {"input_tokens": 10, "output_tokens": 5},
}
ASKED = {"type": "tool_call", "id": "c1", "name": "price", "arguments": {"item": "lamp"}}


def script(request):
    if not request.path.endswith("/responses"):
        return Reply("Let me see", [Call("price", {"item": "lamp"}, "c1")])
    if request.body.get("stream"):
        return events({"type": "response.completed", "response": RESPONSE})
    return Raw(200, RESPONSE)


def events(*documents):
    body = "".join(f"data: {json.dumps(document)}\n\n" for document in documents)
    return Raw(200, body, {"Content-Type": "text/event-stream"})


@pytest.fixture
def traced():
    with tracing() as receiver:
        yield receiver


@pytest.fixture
def server():
    with ModelServer(script) as running:
        yield running


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="none", max_retries=0) as made:
        yield made


def helper(client):
    with client.chat.completions.stream(**QUESTION) as stream:
        stream.get_final_completion()


def lazy_body(client):
    with client.chat.completions.with_streaming_response.create(**QUESTION) as response:
        response.parse()


def with_async_client(request):
    async def main(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            if isinstance(result := await request(client), openai.AsyncStream):
                assert [chunk async for chunk in result]

    return lambda client: asyncio.run(main(client.base_url))


WAYS = {
    "create": lambda client: client.chat.completions.create(**QUESTION),
    "stream": lambda client: list(client.chat.completions.create(**QUESTION, stream=True)),
    "helper": helper,
    "raw": lambda client: client.chat.completions.with_raw_response.create(**QUESTION).parse(),
    "lazy body": lazy_body,
    "async": with_async_client(lambda client: client.chat.completions.create(**QUESTION)),
    "async stream": with_async_client(lambda client: client.chat.completions.create(**QUESTION, stream=True)),
    "responses": lambda client: client.responses.create(model="m", input="A lamp?"),
    "responses stream": lambda client: list(client.responses.create(model="m", input="A lamp?", stream=True)),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_calling_gives_the_same_span(traced, client, way):
    failtrace.agent("buyer")(WAYS[way])(client)

    chat = traced.one("chat m")
    [output] = json.loads(chat.attributes["gen_ai.output.messages"])
    assert output["parts"] == [{"type": "text", "content": "Let me see"}, ASKED]
    assert json.loads(chat.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "A lamp?"}]}
    ]
    assert (agent_of(chat), chat.status, chat.attributes.get("failtrace.ended_by")) == ("buyer", 0, None)


def test_a_decorated_tool_is_tied_to_the_call_that_asked_for_it(traced, client):
    with failtrace.run():
        failtrace.agent("buyer")(WAYS["create"])(client)
        failtrace.tool("price")(lambda item: 600)("lamp")

    call = traced.one("execute_tool")
    assert (agent_of(call), call.attributes["gen_ai.tool.call.id"]) == ("buyer", "c1")
    assert traced.one("chat").attributes["gen_ai.usage.output_tokens"] == 5


def test_structured_output_that_does_not_parse_is_still_recorded(traced, client):
    class Quote(BaseModel):
        total: int

    with pytest.raises(ValueError, match="Quote"):
        client.chat.completions.parse(**QUESTION, response_format=Quote)

    assert said(traced.one("chat")) == "Let me see"


@pytest.mark.parametrize(
    ("reply", "stream"),
    [(Raw(500, {"error": {"message": "boom"}}), False), (events({"error": {"message": "boom"}}), True)],
)
def test_an_error_reaches_the_program_and_the_span(traced, server, client, reply, stream):
    server.script = lambda request: reply
    with pytest.raises(openai.APIError, match="boom"):
        list(client.chat.completions.create(**QUESTION, stream=stream))

    assert traced.one("chat").status == STATUS_ERROR
    assert "boom" in traced.one("chat").status_message


def test_a_stream_keeps_its_type_and_ends_however_it_is_left(traced, client):
    streams = [client.chat.completions.create(**QUESTION, stream=True) for _ in range(3)]
    assert {type(stream) for stream in streams} == {openai.Stream}
    next(streams[0])
    streams[1].close()
    del streams
    gc.collect()

    assert tracer.active.open == {}
    assert [span.status for span in traced.spans()] == [0, 0, 0]


def test_the_client_accepts_the_response_events_that_replay_makes_up(server, client):
    body = "".join(responses.write_events(Recorded("600 USD"), {"model": "m"}))
    server.script = lambda request: Raw(200, body, {"Content-Type": "text/event-stream"})

    with client.responses.stream(model="m", input="A lamp?") as stream:
        assert stream.get_final_response().output_text == "600 USD"


@pytest.mark.parametrize("index", [{"index": 0}, {}], ids=["index 0", "no index"])
def test_streamed_calls_that_share_an_index_stay_apart(server, client, index, tmp_path):
    pieces = [
        {"id": "a", "function": {"name": "price", "arguments": '{"item": '}},
        {"function": {"arguments": '"lamp"}'}},
        {"id": "b", "function": {"name": "price", "arguments": '{"item": "desk"}'}},
        {"function": {"name": "stock", "arguments": "{}"}},
    ]
    chunks = [{"choices": [{"index": 0, "delta": {"tool_calls": [piece | index]}}]} for piece in pieces]
    server.script = lambda request: events(*chunks)

    def program():
        stream = client.chat.completions.create(**QUESTION, stream=True)
        return [call.id for chunk in stream for call in chunk.choices[0].delta.tool_calls or () if call.id]

    with tracing() as traced:
        program()

    [output] = json.loads(traced.one("chat").attributes["gen_ai.output.messages"])
    assert [part["arguments"] for part in output["parts"]] == [{"item": "lamp"}, {"item": "desk"}, {}]
    assert replayed(traced, program, tmp_path) == ["a", "b"]


def test_tools_that_the_provider_ran_are_steps_before_the_reply(server, client):
    hosted = [
        {"type": "file_search_call", "id": "f", "queries": ["lamp"], "results": [{"text": "Lamp: 150"}]},
        {"type": "code_interpreter_call", "id": "c", "code": "4*150", "outputs": [{"logs": "600"}]},
        {"type": "mcp_call", "id": "m", "name": "stock", "arguments": "{}", "error": "timed out"},
    ]
    server.script = lambda request: Raw(200, RESPONSE | {"output": [*hosted, RESPONSE["output"][0]]})
    with tracing() as traced:
        WAYS["responses"](client)

    steps = steps_of(traced)
    assert [step.tool for step in steps[1::2]] == ["file_search", "code_interpreter", "stock", None]
    assert [steps[2].content, steps[4].content, steps[-1].content] == ["Lamp: 150", "600", "Let me see"]
    assert "timed out" in steps[6].error


def test_a_replayed_raw_response_has_its_headers_but_no_cookie(server, client, tmp_path):
    server.script = lambda request: Raw(200, RESPONSE, {"X-Remaining": "7", "Set-Cookie": "id=1"})

    def program():
        raw = client.responses.with_raw_response.create(model="m", input="A lamp?")
        return raw.headers.get("x-remaining"), raw.headers.get("set-cookie"), raw.parse().output_text

    with tracing() as traced:
        program()

    assert replayed(traced, program, tmp_path) == ("7", None, "Let me see")


def test_a_calls_settings_and_tools_are_recorded(traced, client):
    for description in ("A price.", "A price, in USD."):
        tools = [{"type": "function", "function": {"name": "price", "description": description}}]
        client.chat.completions.create(**QUESTION, temperature=0, max_completion_tokens=9, tools=tools)

    first, second = (span.attributes for span in traced.spans("chat"))
    assert (first["gen_ai.request.temperature"], first["gen_ai.request.max_tokens"]) == (0, 9)
    assert list(json.loads(first["failtrace.request.tools"])) == ["price"]
    assert first["failtrace.request.tools"] != second["failtrace.request.tools"]
    assert first["failtrace.input.hash"] == second["failtrace.input.hash"]
