"""Providers' own errors and settings, and `--model traced`. The servers are scripted from their docs."""

import json

import pytest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.verdict import Usage
from failtrace_attributor.judge.address import Address
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.judge.traced import traced_model
from tests.support.judges import ScriptedJudge, blame, error, hotel, scripted_judge
from tests.support.model_server import ModelServer, Raw, in_order


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for name in (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
    ):
        monkeypatch.delenv(name, raising=False)


def response(text, **rest):
    output = [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": text}]}]
    return Raw(
        200, {"output": output, "error": None, "usage": {"input_tokens": 700, "output_tokens": 9}, **rest}
    )


def gemini_limit(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return Raw(429, [{"error": {"code": 429, "message": message, "details": details}}])


@pytest.mark.parametrize(
    "refusal",
    [
        error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        error(404, "This is not a chat model and thus not supported in the v1/chat/completions endpoint."),
        error(400, "The chatCompletion operation does not work with the specified model, codex-mini."),
    ],
)
def test_a_model_that_speaks_only_the_responses_api_judges(refusal):
    no_temperature = error(400, "Unsupported parameter: 'temperature'", param="temperature")
    cut = response("", incomplete_details={"reason": "max_output_tokens"})
    with scripted_judge(
        in_order(refusal, no_temperature, response(blame()), cut, response(blame()))
    ) as judge:
        first, second = judge.attribute(), judge.attribute(hotel(task="Again"))
    assert (first.when, first.usage, second.when) == (2, Usage(1, 700, 9), 2)
    assert [request.path for request in judge.requests] == ["/v1/chat/completions", *["/v1/responses"] * 4]
    body = judge.requests[-1].body
    assert (body["store"], body["max_output_tokens"], body["text"]["format"]["strict"]) == (
        False,
        16384,
        True,
    )
    assert "3 times 200" in body["input"]


def test_a_url_may_name_the_responses_api():
    with ModelServer(in_order(response(blame()))) as server:
        assert (
            ScriptedJudge(server, Judge(JudgeSettings("m", f"{server.url}/responses"))).attribute().when == 2
        )
    assert server.requests[0].path == "/v1/responses"


@pytest.mark.parametrize(
    "failure",
    [
        gemini_limit("GenerateRequestsPerMinutePerProjectPerModel", "0.01s"),
        Raw(
            200, {"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Provider died"}}]}
        ),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ],
)
def test_a_passing_failure_is_tried_again_with_the_same_parameters(failure):
    with scripted_judge(in_order(failure, blame())) as judge:
        assert judge.attribute().when == 2
    assert judge.requests[0].body.keys() == judge.requests[1].body.keys()


@pytest.mark.parametrize(
    ("failure", "message", "wait"),
    [
        (gemini_limit("GenerateRequestsPerMinutePerProjectPerModel", "900s"), "rate limit", 900),
        (gemini_limit("GenerateRequestsPerDayPerProjectPerModel", "3s"), "out of credit or quota", 600),
        (error(400, "You have reached your specified API usage limits."), "out of credit or quota", 600),
    ],
)
def test_a_limit_pauses_the_judge(failure, message, wait):
    with scripted_judge(in_order(failure)) as judge, pytest.raises(TryLater, match=message) as raised:
        judge.attribute()
    assert raised.value.retry_after == pytest.approx(wait)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (error(400, "Model o1 is enabled only for api versions 2031-01-01 and later"), "OPENAI_API_VERSION"),
        (Raw(400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}]), "--api-key"),
        (
            error(
                400,
                "Provider returned error",
                metadata={"raw": json.dumps({"error": {"message": "No pears"}})},
            ),
            "No pears",
        ),
    ],
)
def test_an_error_names_its_real_cause(failure, message):
    with scripted_judge(in_order(failure)) as judge, pytest.raises(FailtraceError, match=message):
        judge.attribute()


def test_a_moderated_prompt_is_a_refusal_and_not_a_bad_key():
    with scripted_judge(lambda request: error(403, "Flagged", metadata={"flagged_input": "..."})) as judge:
        assert "refusal" in judge.attribute().why


def test_a_providers_own_key_comes_first_and_openais_is_not_lent_silently(monkeypatch):
    anthropic = JudgeSettings("m", "https://api.anthropic.com/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "of-openai")
    assert "api.anthropic.com" in Address.of(anthropic).warning
    monkeypatch.setenv("ANTHROPIC_API_KEY", "of-anthropic")
    assert (Address.of(anthropic).key, Address.of(anthropic).warning) == ("of-anthropic", None)
    with scripted_judge(lambda request: blame()) as judge:
        assert "OPENAI_API_KEY was sent to 127.0.0.1" in judge.attribute().warnings[0]
        monkeypatch.setenv("OPENAI_BASE_URL", judge.server.url)
        assert ScriptedJudge(judge.server, Judge(judge.judge.settings)).attribute().warnings == ()


@pytest.mark.parametrize(
    ("provider", "model", "path", "key"),
    [
        ("openai", "gpt-4o", "/openai-url/chat/completions", "openai"),
        ("", "my-own", "/openai-url/chat/completions", "openai"),
        ("azure.ai.openai", "gpt-4o", "/openai/deployments/gpt-4o/chat/completions", "azure"),
        ("anthropic", "claude-x", "/anthropic/v1/chat/completions", "anthropic"),
        ("", "claude-x", "/anthropic/v1/chat/completions", "anthropic"),
        ("gcp.gemini", "gemini-x", "/gemini/v1beta/openai/chat/completions", "gemini"),
    ],
)
def test_traced_takes_names_from_the_run_and_the_rest_from_the_environment(
    monkeypatch, provider, model, path, key
):
    run = hotel(models=(("aws.bedrock", "out-of-reach"), (provider, model)))
    with ModelServer(lambda request: blame()) as server:
        root = server.url.removesuffix("/v1")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{root}/openai-url")
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", root)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{root}/anthropic")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{root}/gemini")
        for name in ("openai", "azure_openai", "anthropic", "gemini"):
            monkeypatch.setenv(f"{name.upper()}_API_KEY", f"key-{name.partition('_')[0]}")
        verdict = ScriptedJudge(server, Judge(JudgeSettings("traced"))).attribute(run)
    (request,) = server.requests
    assert (verdict.model, verdict.warnings, traced_model(run)) == (model, (), model)
    assert request.path.partition("?")[0] == path
    assert request.headers.get("api-key", request.headers.get("authorization")).endswith(f"key-{key}")


@pytest.mark.parametrize(
    "models",
    [
        (),
        (("ollama", "gpt-oss"),),
        (("openai", "qwen3:32b"),),
        (("anthropic", "claude-x"),),
        (("openai", "gpt-4/../x"),),
    ],
)
def test_traced_sends_no_run_to_a_provider_that_it_did_not_use(monkeypatch, models):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert traced_model(hotel(models=(("openai", "gpt-4o"),))) == "gpt-4o"
    assert traced_model(hotel(models=models)) is None
    with pytest.raises(FailtraceError, match="--model traced"):
        Judge(JudgeSettings("traced")).for_run(hotel(models=models))
