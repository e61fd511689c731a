"""The standard samplers take a run whole or not at all, and no sampler makes a run look dead."""

from collections import Counter

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, TraceIdRatioBased

import failtrace
from failtrace.core.run import Outcome
from failtrace_instrumentation import guard, tracer
from failtrace_instrumentation.calls import ModelCall
from failtrace_instrumentation.messages import Reply, ToolRequest, message, tool_response
from tests.support.tracing import complaints, run_of, tracing

RUNS = 60
echo = failtrace.tool("echo")(lambda value: value)
clerk = failtrace.agent("clerk")(lambda task: f"The answer to question {echo(task)[-2:]} is ready.")
checker = failtrace.agent("checker")(lambda task: "Right")


def sampler(name, ratio="0.5"):
    return {"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": ratio}


def called_by(sampled):
    """As a server has it after reading a `traceparent` header."""
    parent = trace.SpanContext(2**127 + 5, 7, is_remote=True, trace_flags=trace.TraceFlags(sampled))
    return trace.use_span(trace.NonRecordingSpan(parent))


def one_block(number, theirs):
    with failtrace.run(task=number), theirs.start_as_current_span("query"):
        echo(number)
    return 3


def conversation(number, theirs):
    for turn in range(3):
        with failtrace.run(task=turn, conversation=f"chat {number}"), theirs.start_as_current_span("query"):
            echo(turn)
    return 9


def agents_in_a_row(number, theirs):
    checker(clerk(f"question {number:02}"))
    return 5


def tool_loop(number, theirs):
    call = ToolRequest(f"call_{number}", "echo", {"value": number})
    history = [message("user", "Echo it")]
    ModelCall("m", history).finish(Reply("", [call]))
    history += [message("assistant", None, [call]), tool_response(call.id, echo(number))]
    ModelCall("m", history).finish(Reply("Done"))
    return 3


@pytest.mark.parametrize("joined", [False, True], ids=["alone", "joined"])
@pytest.mark.parametrize("name", ["traceidratio", "parentbased_traceidratio"])
@pytest.mark.parametrize("program", [one_block, conversation, agents_in_a_row, tool_loop])
def test_a_ratio_keeps_some_and_each_of_them_whole(program, name, joined):
    with tracing(sampler(name)) as traced:
        provider = TracerProvider(shutdown_on_exit=False) if joined else trace.get_tracer_provider()
        failtrace.instrument(tracer_provider=provider)
        sizes = Counter()
        for number in range(RUNS):
            before = len(traced.spans())
            whole = program(number, provider.get_tracer("app"))
            sizes[len(traced.spans()) - before] += 1

    assert set(sizes) == {0, whole}


def test_the_ratio_is_the_sdks_test_on_the_trace_id():
    with tracing(sampler("traceidratio", "0.3")) as traced:
        ids = []
        for _ in range(200):
            with failtrace.run() as run:
                ids.append(run.trace_id)

    theirs = TraceIdRatioBased(0.3)
    kept = [each for each in ids if theirs.should_sample(None, int(each, 16), "").decision.is_sampled()]
    assert [span.trace_id for span in traced.spans()] == kept


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("", [True, True, True]),
        ("always_on", [True, True, True]),
        ("ALWAYS_OFF", [False, False, False]),
        ("parentbased_always_on", [True, True, False]),
        ("parentbased_always_off", [False, True, False]),
    ],
)
def test_each_sampler_with_no_caller_a_sampled_one_and_an_unsampled_one(name, kept):
    seen = []
    with tracing(sampler(name)) as traced:
        for around in (trace.use_span(trace.INVALID_SPAN), called_by(True), called_by(False)):
            before = len(traced.spans())
            with around, failtrace.run():
                passed_on = trace.get_current_span().get_span_context().trace_flags.sampled
            seen.append(len(traced.spans()) > before)
            assert passed_on == seen[-1]

    assert seen == kept


@pytest.mark.parametrize("env", [sampler("traceidratio", "10%"), sampler("xray")])
def test_a_setting_that_cannot_be_used_is_named_and_keeps_every_run(env, caplog, monkeypatch):
    monkeypatch.setattr(guard, "_warned", set())
    with tracing(env) as traced:
        echo(1)

    [warning] = complaints(caplog)
    assert "OTEL_TRACES_SAMPLER" in warning
    assert len(traced.spans()) == 1


def unsampled_request():
    provider = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False)
    tracer.active.bridge.join(provider)
    return provider.get_tracer("app").start_as_current_span("request")


def another_providers_request():
    return TracerProvider(shutdown_on_exit=False).get_tracer("app").start_as_current_span("request")


@pytest.mark.parametrize(
    "request_span",
    [lambda: called_by(True), lambda: called_by(False), unsampled_request, another_providers_request],
    ids=["remote", "remote unsampled", "unsampled", "another provider"],
)
def test_calls_under_a_parent_that_never_arrives_did_not_die(request_span):
    with tracing() as traced, request_span():
        echo(1), echo(2)

    assert {span.flags for span in traced.spans()} == {0x301}
    assert run_of(traced).outcome is Outcome.UNKNOWN


@pytest.mark.parametrize("inner", [unsampled_request, another_providers_request])
def test_such_a_span_within_a_run_is_passed_over(inner):
    with tracing() as traced, failtrace.run(), inner():
        echo(1)

    assert traced.parent(traced.one("execute_tool")).name == "invoke_workflow run"
    assert {span.flags for span in traced.spans()} == {0x101}
