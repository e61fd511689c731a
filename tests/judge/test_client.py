"""The client against every way in which a server refuses or fails."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.verdict import Usage
from failtrace_attributor.judge import circuit_breaker
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.exchange import estimate_tokens
from failtrace_attributor.judge.ledger import MemoryLedger
from failtrace_attributor.judge.settings import JudgeSettings
from tests.support.cli import eventually, free_port
from tests.support.judges import ScriptedJudge, blame, error, hotel, knowing, long_run, scripted_judge
from tests.support.model_server import ModelServer, Raw, Reply, in_order

KEY = "sk-test-0123456789abcdef"
NO_CREDIT = error(429, "You exceeded your current quota.", code="insufficient_quota")


def distinct_runs(count):
    return [hotel(task=f"Question {number}") for number in range(count)]


def outcome_of(session, run):
    try:
        return session.attribute(run)
    except TryLater as later:
        return later


def test_making_a_judge_does_not_import_openai():
    code = "import sys, failtrace_attributor.judge.client as j\n"
    code += "j.Judge(j.JudgeSettings('m')); print(*sys.modules)"
    assert "openai" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_first_request_suits_ollama_and_states_the_format_twice():
    with scripted_judge(in_order(Reply(blame(), usage=(400, 30))), max_tokens=321) as session:
        verdict = session.attribute()
    body = session.requests[0].body
    assert (body["max_tokens"], body["temperature"]) == (321, 0)
    assert body["response_format"]["json_schema"]["strict"]
    assert all(f'"{key}"' in session.requests[0].last_text for key in ("agent", "step", "reason"))
    assert verdict.usage == Usage(1, 400, 30)
    assert verdict.exchanges[0].reply == blame()


def test_refused_parameters_are_swapped_or_dropped_and_remembered():
    def script(request):
        if "max_tokens" in request.body:
            return error(400, "Not supported. Use 'max_completion_tokens' instead.", param="max_tokens")
        if "temperature" in request.body:
            return error(400, "`temperature` is deprecated for this model.", param=None)
        if "response_format" in request.body:
            return error(400, "response_format.type: Input should be 'text'")
        if request.system:
            return error(400, "System role not supported")
        return blame()

    with scripted_judge(script) as session:
        assert [session.attribute(run).when for run in distinct_runs(2)] == [2, 2]
    assert len(session.requests) == 6
    assert "max_completion_tokens" in session.requests[-1].body
    assert "decisive step is the earliest" in session.requests[-1].last_text


def test_an_output_cap_above_the_models_own_is_lowered():
    too_large = error(
        400, "max_tokens is too large: 9000. This model supports at most 4096 completion tokens"
    )
    with scripted_judge(in_order(too_large, blame()), max_tokens=9000) as session:
        assert session.attribute().when == 2
    assert session.requests[1].body["max_tokens"] == 4096


def test_a_server_that_refuses_everything_is_not_asked_for_ever():
    with scripted_judge(lambda request: error(400, "bad temperature")) as session:
        with pytest.raises(FailtraceError, match="refused the request"):
            session.attribute()
        assert len(session.requests) == 2


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "Rate limit reached: Limit 30000, Used 29000, Requested 2000", {"retry-after-ms": "5"}),
        error(429, "Request too large: Limit 30000, Requested 2000", code="rate_limit_exceeded"),
        error(503, "Loading model"),
        Raw(502, "<html>Bad gateway</html>"),
        error(200, "Upstream overloaded"),
    ],
)
def test_a_passing_failure_is_retried_with_the_same_prompt(failure):
    with scripted_judge(in_order(failure, failure, blame())) as session:
        assert session.attribute().when == 2
    assert session.requests[0].body == session.requests[2].body


def test_a_long_retry_after_defers_the_run():
    with scripted_judge(in_order(error(429, "Slow down", {"Retry-After": "900"}))) as session:
        later = outcome_of(session, hotel())
    assert later.retry_after == pytest.approx(900)


@pytest.mark.parametrize(
    ("failure", "calls", "message"),
    [
        (NO_CREDIT, 1, "out of credit"),
        (error(400, "Your credit balance is too low to access the API."), 1, "out of credit"),
        (error(500, "Broken"), 3, "not answering"),
    ],
)
def test_fifty_runs_cost_a_failing_judge_few_calls(failure, calls, message):
    """https://github.com/langchain-ai/langchainjs/issues/1929"""
    with scripted_judge(lambda request: failure, concurrency=48) as session, ThreadPoolExecutor(50) as pool:
        outcomes = list(pool.map(lambda run: outcome_of(session, run), distinct_runs(50)))
    assert all(isinstance(outcome, TryLater) and message in str(outcome) for outcome in outcomes)
    assert len(session.requests) == calls


def test_every_run_is_judged_once_credit_is_back(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FIRST_PAUSE", 0.05)
    with scripted_judge(in_order(NO_CREDIT, NO_CREDIT, *[blame()] * 50)) as session:
        for run in distinct_runs(50):
            eventually(lambda run=run: not isinstance(outcome_of(session, run), TryLater))
    assert len(session.requests) == 52


def test_48_calls_run_at_once_and_no_more():
    together, lock, flying = threading.Barrier(48, timeout=120), threading.Lock(), [0]

    def script(request):
        with lock:
            flying.append(flying[-1] + 1)
        together.wait()
        with lock:
            flying.append(flying[-1] - 1)
        return blame()

    with scripted_judge(in_order(blame()), concurrency=48) as session, ThreadPoolExecutor(96) as pool:
        session.attribute()
        session.server.script = script
        assert {verdict.when for verdict in pool.map(session.attribute, distinct_runs(96))} == {2}
    assert max(flying) == 48


def test_a_slow_first_call_holds_the_others_only_briefly(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "HEAD_START", 0.01)
    together = threading.Barrier(4, timeout=120)
    with (
        scripted_judge(lambda request: (together.wait(), blame())[1]) as session,
        ThreadPoolExecutor(4) as pool,
    ):
        assert {verdict.when for verdict in pool.map(session.attribute, distinct_runs(4))} == {2}


OVERFLOWS = {
    "openai": lambda n: error(
        400,
        f"This model's maximum context length is 4096 tokens. However, your messages resulted in {n} tokens.",
        code="context_length_exceeded",
    ),
    "old vllm": lambda n: Raw(
        400, {"message": "This model's maximum context length is 4096 tokens.", "code": 400}
    ),
    "llama.cpp": lambda n: error(
        500, "Too big", type="exceed_context_size_error", n_ctx=4096, n_prompt_tokens=n
    ),
    "anthropic": lambda n: error(400, f"prompt is too long: {n} tokens > 4096 maximum"),
    "rate": lambda n: error(
        429, f"Request too large: Limit 4,096, Requested {n:,}.", code="rate_limit_exceeded"
    ),
    "no figures": lambda n: error(400, "Input exceeds the context window."),
    "proxy": lambda n: Raw(413, "<html>Too large</html>"),
}


@pytest.mark.parametrize("server", OVERFLOWS)
def test_an_overflow_condenses_the_run_and_the_window_is_remembered(server):
    def script(request):
        tokens = len(request.text) // 3
        return OVERFLOWS[server](tokens) if tokens > 4096 else blame("agent1", 31)

    with scripted_judge(script) as session:
        verdict = session.attribute(long_run())
        first = len(session.requests)
        session.attribute(replace(long_run(), task="Another"))
    assert verdict.when == 31
    assert any("condensed" in warning for warning in verdict.warnings)
    assert 2 <= first <= 3
    assert len(session.requests) == first + 1


def test_a_prompt_that_never_fits_is_inconclusive():
    with scripted_judge(lambda request: OVERFLOWS["no figures"](0)) as session:
        verdict = session.attribute(long_run())
    assert verdict.status == "inconclusive"
    assert "window is too small" in verdict.why


def test_the_answer_to_a_silently_cut_prompt_is_not_used():
    def ollama(request):
        tokens = len(request.text) // 4
        return Reply(
            blame("agent2", 59) if tokens > 4096 else blame("agent1", 1), usage=(min(tokens, 4096), 9)
        )

    with scripted_judge(ollama) as session:
        verdict = session.attribute(long_run())
    assert verdict.when == 1
    assert any("OLLAMA_CONTEXT_LENGTH" in warning for warning in verdict.warnings)


def test_padding_that_takes_few_tokens_is_not_taken_for_a_cut():
    run = long_run()
    run.steps[1].content = "-" * 100_000
    with scripted_judge(in_order(Reply(blame("agent1", 1), usage=(14_000, 9)))) as session:
        assert session.attribute(run).warnings == ()


def completion(**choice):
    return Raw(200, {"choices": [choice]})


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Reply("", finish_reason="length"), "cut off"),
        (Reply("Agent Name: planner\nStep Number: 1", finish_reason="length"), "cut off"),
        (Reply(None), "empty"),
        (Raw(200, {"choices": None}), "empty"),
        (completion(message={"content": None, "refusal": "I cannot help."}), "refusal"),
        (completion(message={"content": ""}, finish_reason="content_filter"), "refusal"),
        (error(400, "Filtered.", code="content_filter"), "refusal"),
        ("<think>Agent Name: planner\nStep Number: 1", "one agent and one step"),
    ],
)
def test_what_is_no_answer_is_asked_again_once(reply, why):
    with scripted_judge(in_order(reply, blame(), reply, reply)) as session:
        recovered, lost = map(session.attribute, distinct_runs(2))
    assert (recovered.when, recovered.usage.calls) == (2, 2)
    assert (lost.status, lost.who, lost.when) == ("inconclusive", None, None)
    assert why in lost.why


@pytest.mark.parametrize(("max_tokens", "caps"), [(None, [2048, 16384]), (100, [100, 100])])
def test_a_cut_reply_gets_more_room_unless_the_user_set_the_cap(max_tokens, caps):
    with scripted_judge(
        in_order(Reply("", finish_reason="length"), blame()), max_tokens=max_tokens
    ) as session:
        session.attribute()
    assert [request.body["max_tokens"] for request in session.requests] == caps


@pytest.mark.parametrize(
    ("failure", "fix"),
    [
        (error(401, f"Incorrect API key provided:\n{KEY}", code="invalid_api_key"), "OPENAI_API_KEY"),
        (error(404, "The model `scripted` does not exist", code="model_not_found"), "--model"),
        (Raw(404, {"error": "model 'scripted' not found, try pulling it first"}), "--model"),
        (Raw(404, "404 page not found"), "--judge-url"),
        (Raw(200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "--judge-url"),
    ],
)
def test_a_wrong_setting_is_one_line_with_its_fix_and_no_key(failure, fix):
    with (
        scripted_judge(in_order(failure), api_key=KEY) as session,
        pytest.raises(FailtraceError, match=fix) as raised,
    ):
        session.attribute()
    assert not isinstance(raised.value, TryLater)
    assert "\n" not in str(raised.value)
    assert KEY not in str(raised.value)


def test_a_key_that_the_trace_or_the_reply_holds_is_not_stored():
    with scripted_judge(in_order(blame(reason=f"It printed {KEY}.")), api_key=KEY) as session:
        verdict = session.attribute(hotel(task=f"Use {KEY}."))
    assert verdict.why == "It printed [key]."
    assert KEY not in repr(verdict.exchanges)


def test_an_unreachable_server_is_named_without_its_password():
    place = f"127.0.0.1:{free_port()}/v1"
    judge = Judge(JudgeSettings("m", f"http://me:{KEY}@{place}"))
    with ModelServer(in_order()) as unused, pytest.raises(TryLater, match=f"http://{place} is not answering"):
        ScriptedJudge(unused, judge).attribute()


def test_only_a_hosted_judge_needs_a_key():
    with pytest.raises(FailtraceError, match="set OPENAI_API_KEY"):
        Judge(JudgeSettings("gpt-4o")).prepare()
    with scripted_judge(in_order(blame())) as session:
        assert session.attribute().when == 2


@pytest.mark.parametrize("url", ["localhost:11434", "http://", "http://host:port/v1", "ftp://host"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(FailtraceError, match="--judge-url"):
        Judge(JudgeSettings("m", url))


def test_the_openai_and_azure_variables_are_read(monkeypatch):
    with ModelServer(lambda request: blame()) as server:
        monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
        ScriptedJudge(server, Judge(JudgeSettings("deployed"))).attribute()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        ScriptedJudge(server, Judge(JudgeSettings("plain"))).attribute()
    azure, plain = server.requests
    assert azure.path.startswith("/openai/deployments/deployed/chat/completions?api-version=")
    assert (azure.headers["api-key"], "openai-key" in str(azure.headers)) == ("azure-key", False)
    assert (plain.path, plain.headers["authorization"]) == ("/v1/chat/completions", "Bearer openai-key")


def test_a_lone_surrogate_in_the_trace_is_sent():
    with scripted_judge(in_order(blame())) as session:
        assert session.attribute(hotel(task="half a pair: \ud83d")).when == 2


def test_replies_are_cached_by_server_model_and_prompt_but_not_by_key():
    ledger = MemoryLedger()
    with ModelServer(lambda request: blame()) as one, ModelServer(lambda request: blame()) as other:

        def calls(server=one, model="a", key="first", run=None):
            verdict = ScriptedJudge(server, Judge(JudgeSettings(model, server.url, key), ledger)).attribute(
                run
            )
            assert (verdict.when, len(verdict.exchanges)) == (2, 1)
            return verdict.usage.calls

        assert [calls(), calls(), calls(key="second")] == [1, 0, 0]
        assert [calls(model="b"), calls(server=other), calls(run=hotel(task="Other"))] == [1, 1, 1]


def test_only_valid_answers_are_cached():
    with scripted_judge(in_order("Hm.", "Hm.", "Hm.", blame())) as session:
        assert [session.attribute().when for _ in range(3)] == [None, 2, 2]


def test_runs_over_the_days_budget_wait_and_parallel_calls_cannot_overspend():
    ledger, reply = MemoryLedger(), Reply(blame(), usage=(500, 50))
    with scripted_judge(
        lambda request: reply, ledger, day_budget=3000, max_tokens=50, concurrency=20
    ) as session:
        with ThreadPoolExecutor(20) as pool:
            outcomes = list(pool.map(lambda run: outcome_of(session, run), distinct_runs(20)))
        waiting = [outcome for outcome in outcomes if isinstance(outcome, TryLater)]
        assert 1 <= len(session.requests) == 20 - len(waiting) <= 3000 // 550
        assert "--day-budget" in str(waiting[0])


def test_a_failed_call_gives_its_reserved_tokens_back():
    script = in_order(*[error(401, "No")] * 5, blame())
    with scripted_judge(script, day_budget=1000, max_tokens=50) as session:
        for _ in range(5):
            with pytest.raises(FailtraceError, match="API key"):
                session.attribute()
        assert session.attribute().when == 2


@pytest.mark.parametrize(("method", "when"), [("all-at-once", 58), ("step-by-step", None)])
def test_a_run_keeps_within_its_budget(method, when):
    def metered(request):
        return Reply(knowing("agent1", 58)(request), usage=(estimate_tokens(request.text), 20))

    with scripted_judge(metered, run_budget=6000) as session:
        verdict = session.attribute(long_run(), method)
    assert 0 < verdict.usage.input_tokens + verdict.usage.output_tokens <= 6000
    assert verdict.when == when
    assert "budget" in (verdict.warnings[0] if when else verdict.why)
