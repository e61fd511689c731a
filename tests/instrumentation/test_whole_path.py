"""Awkward programs through the real `failtrace run`, read back with `show`, `attribute` and `export`."""

import json
import sys
import textwrap

import pytest

from tests.support import needs
from tests.support.cli import failtrace, failtrace_json
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow


@pytest.fixture
def env(tmp_path):
    return {"FAILTRACE_DB": str(tmp_path / "runs.duckdb")}


def run(source, env, python=sys.executable, expect=0):
    return failtrace("run", "--", python, "-c", textwrap.dedent(source), env=env, expect=expect)


def test_half_an_emoji_nul_nan_and_a_large_image_are_stored_judged_and_exported(env):
    source = r"""
        import failtrace

        IMAGE = "data:image/png;base64," + "QUJD" * 1_500_000
        fetch = failtrace.tool("fetch")(lambda page: ["\0", float("nan"), float("inf"), IMAGE])

        @failtrace.agent("reader\ud83e")
        def read():
            for page in range(20):
                fetch(page)
            raise ValueError("half \ud83e")

        read()
    """
    assert "reader\ufffd, step" in run(source, env, expect=1).stdout

    history = failtrace_json("show", "last", env=env)["history"]
    results = [step["content"] for step in history if step["kind"] == "tool_result"]
    assert len(results) == 20
    assert json.loads(results[-1])[:3] == ["\0", "NaN", "Infinity"]
    assert "[omitted: image/png" in results[-1]
    for form in ("otlp", "who-and-when"):
        exported = failtrace("export", "last", "--format", form, env=env).stdout
        assert len(exported) < 100_000
        assert json.loads(exported, parse_constant=pytest.fail)


def test_instrumenting_twice_beside_an_openai_instrumentor_gives_one_step_per_call(env):
    """https://github.com/Arize-ai/openinference/issues/2119"""
    source = """
        import failtrace, openai
        from langchain_openai import ChatOpenAI
        from openinference.instrumentation.openai import OpenAIInstrumentor

        failtrace.instrument()
        OpenAIInstrumentor().instrument()
        failtrace.instrument()

        @failtrace.agent
        def plain():
            for _ in range(2):
                openai.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])

        @failtrace.agent
        def chained():
            for _ in range(2):
                ChatOpenAI(model="m").invoke("Hi")

        with failtrace.run(task="Hi"):
            plain()
            chained()
    """
    with ModelServer(lambda request: "Hello") as server:
        run(source, env | server.env, needs.python_of("instrumentors"))

    shown = failtrace_json("show", "last", env=env)
    assert shown["spans"] == 11  # A run, two turns, and each call twice.
    steps = [(step["agent"], step["content"]) for step in shown["history"][1:]]
    assert steps == [("plain", "Hello")] * 2 + [("chained", "Hello")] * 2


def test_a_seeded_program_that_runs_twice_is_two_runs(env):
    """https://github.com/open-telemetry/opentelemetry-python/issues/4376"""
    source = "import failtrace, random; random.seed(0); print(failtrace.agent('dice')(random.random)())"

    assert [run(source, env).stdout for _ in range(2)] == ["0.8444218515250481\n"] * 2
    assert len(failtrace_json("list", env=env)) == 2
