import asyncio
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

import failtrace
from failtrace.core.span import STATUS_ERROR
from failtrace_instrumentation import tracer
from failtrace_instrumentation.export import exporter
from tests.support.tracing import agent_of, complaints, said, tracing


@pytest.fixture
def traced():
    with tracing() as receiver:
        yield receiver


@failtrace.tool
def echo(value):
    return value


@failtrace.agent("writer")
def write():
    yield echo("a")
    sent = yield "b"
    return sent


@failtrace.agent
async def narrator():
    yield echo("a")
    await asyncio.sleep(0)
    yield "b"


def test_a_run_holds_its_agents_their_tools_and_its_answer(traced):
    @failtrace.agent("planner")
    def plan(task):
        return f"{echo(600)} USD"

    with failtrace.run("quote", task="A lamp?", expected="600 USD") as run:
        run.answer(plan("A lamp?"))

    root, turn, call = traced.spans()
    assert root.trace_id == run.trace_id
    assert (turn.parent_id, call.parent_id) == (root.span_id, turn.span_id)
    assert [root.attributes[f"failtrace.{key}"] for key in ("task", "expected", "answer")] == [
        "A lamp?",
        "600 USD",
        "600 USD",
    ]
    assert (agent_of(call), call.attributes["gen_ai.tool.call.arguments"]) == ("planner", '{"value":600}')
    assert said(turn) == "600 USD"


def test_async_runs_agents_and_the_programs_last_word(traced):
    class Team:
        @failtrace.agent()
        async def check(self):
            return await self.look(depth=2)

        @failtrace.tool("search")
        async def look(self, **options):
            return options

    async def main():
        async with failtrace.run() as run:
            run.succeed()
            run.fail(f"got {await Team().check()}")

    asyncio.run(main())

    assert traced.names() == ["invoke_workflow run", "invoke_agent check", "execute_tool search"]
    assert traced.spans()[0].attributes["failtrace.reported.outcome"] == "failed"
    assert traced.spans()[2].attributes["gen_ai.tool.call.arguments"] == '{"depth":2}'


def test_an_exception_passes_untouched_and_marks_each_span(traced):
    error = KeyError("lamp")

    @failtrace.agent
    def broken(task):
        raise error

    with pytest.raises(KeyError) as raised:
        broken("A lamp?")

    assert raised.value is error
    assert [(s.status, s.attributes["error.type"]) for s in traced.spans()] == [
        (STATUS_ERROR, "KeyError")
    ] * 2
    assert traced.one("invoke_workflow").attributes["failtrace.task"] == "A lamp?"


def test_a_generator_stays_one_and_its_span_does_not_leak_to_the_reader(traced):
    assert inspect.isgeneratorfunction(write)
    assert inspect.isasyncgenfunction(narrator)
    with failtrace.run():
        stream = write()
        assert [next(stream), echo("outside"), next(stream)] == ["a", "outside", "b"]
        with pytest.raises(StopIteration, match="sent"):
            stream.send("sent")

    assert [agent_of(span) for span in traced.spans("execute_tool")] == ["writer", None]
    assert said(traced.one("invoke_agent")) == "ab"


def test_a_thousand_abandoned_streams_all_end_and_none_fails(traced, caplog):
    """https://github.com/mlflow/mlflow/issues/25790"""

    async def read_all():
        return [item async for item in narrator()]

    async def main():
        for _ in range(250):
            next(write())
            async for _ in narrator():
                break
            stream = narrator()
            await anext(stream)
            await asyncio.create_task(stream.aclose())
            task = asyncio.create_task(read_all())
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.sleep(0)

    asyncio.run(main())

    turns = traced.spans("invoke_agent")
    assert len({span.trace_id for span in turns}) == 1000
    assert {(span.status, span.attributes["failtrace.ended_by"]) for span in turns} == {(0, "cancel")}
    assert tracer.active.open == {}
    assert complaints(caplog) == []


def test_threads_inherit_the_run_but_a_pool_does_not_keep_it(traced):
    with ThreadPoolExecutor(1) as pool, failtrace.run("outer") as outer:
        thread = threading.Thread(target=echo, args=("thread",))
        thread.start()
        thread.join()
        with failtrace.run("inner"):
            pool.submit(echo, "first").result()
        pool.submit(echo, "second").result()

    calls = traced.spans("execute_tool")
    assert {span.trace_id for span in calls} == {outer.trace_id}
    assert [traced.parent(span).name.split()[1] for span in calls] == ["outer", "inner", "outer"]


def test_half_an_emoji_sinks_nothing(traced):
    """https://github.com/mlflow/mlflow/issues/24123"""

    @failtrace.agent("a\ud83e")
    def broken():
        raise ValueError(echo("b\ud83e"))

    with pytest.raises(ValueError, match="b"):
        broken()

    assert traced.one("invoke_agent a\ufffd").status_message == "b\ufffd"
    assert traced.one("execute_tool").attributes["gen_ai.tool.call.result"] == "b\ufffd"


def test_nul_and_nan_are_written_as_strict_json(traced):
    """https://github.com/Arize-ai/phoenix/issues/7965"""
    echo(["\0", float("nan"), float("-inf"), 2**80, 10**5000])

    result = traced.one("execute_tool").attributes["gen_ai.tool.call.result"]
    assert json.loads(result, parse_constant=pytest.fail)[:4] == ["\0", "NaN", "-Infinity", 2**80]


def test_batches_are_bounded_by_bytes(traced):
    for _ in range(10):
        echo("word " * 80_000)

    assert len(traced.spans()) == 10
    assert max(size for _, _, size in traced.requests) <= exporter.BATCH_BYTES + 1_000


def test_a_batch_that_is_too_large_is_split_and_a_busy_collector_is_asked_again():
    busy = [503]
    with tracing(status=lambda body: 413 if len(body) > 2_000 else busy.pop() if busy else 200) as traced:
        for number in range(30):
            echo(number)

        assert len(traced.spans()) == 30


def test_secrets_are_masked_everywhere_and_the_program_keeps_them():
    key = "sk-" + "a1" * 20
    with tracing(mask=[r"ACME-\d+"], env={"FAILTRACE_MASK": r"\bhunter\d"}) as traced:
        with pytest.raises(ValueError, match=key), failtrace.run(task=f"Use {key}"):
            raise ValueError(echo({"key": key, "id": "ACME-77", "note": "hunter2"}))

        exported = repr(traced.spans())
    assert [secret for secret in (key, "ACME-77", "hunter2") if secret in exported] == []
    assert traced.one("invoke_workflow").attributes["failtrace.task"][4:] in traced.spans()[0].status_message


def test_the_value_of_a_secret_variable_is_masked_even_if_it_is_set_late(traced, monkeypatch):
    echo("before")
    monkeypatch.setenv("SHOP_API_KEY", "0123456789abcdef0123")
    monkeypatch.setenv("LOCAL_API_KEY", "ollama")
    echo("ollama refused 0123456789abcdef0123")

    assert traced.spans()[1].attributes["gen_ai.tool.call.result"].startswith("ollama refused [secret:")


@pytest.mark.parametrize(
    "env", [{"FAILTRACE_CONTENT": "none"}, {"FAILTRACE_CONTENT": "nnoe"}, {"FAILTRACE_MASK": "("}]
)
def test_no_content_means_none_and_so_does_a_mistyped_setting(env):
    with tracing(env=env) as traced:
        own = trace.get_tracer("app").start_as_current_span("own", attributes={"prompt": "private"})
        with (
            pytest.raises(ValueError, match="private"),
            failtrace.run(task="private", expected="private"),
            own,
        ):
            raise ValueError(failtrace.agent("a")(echo)("private"))

        assert len(traced.spans()) == 4
        assert "private" not in repr(traced.spans())
        assert traced.spans()[0].origin.resource["failtrace.content"] == "none"


def test_bad_arguments_are_refused_by_name():
    with pytest.raises(failtrace.FailtraceError, match="none of compact, full, none"):
        failtrace.instrument(content="all")
    assert tracer.active is None


def test_decorators_alone_record_nothing():
    assert list(write()) == ["a", "b"]
    assert tracer.active is None
