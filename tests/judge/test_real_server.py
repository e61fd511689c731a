"""Against llama.cpp with SmolLM2-135M. The model is far too small to be right; the protocol is real."""

import pytest

from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from tests.support.judges import JUDGED, hotel, long_run
from tests.support.llama import llama_server

pytestmark = pytest.mark.slow
WINDOW = 1536


@pytest.fixture(scope="module")
def llama():
    with llama_server(WINDOW) as url:
        yield url


def attribute(url, method, run, max_tokens):
    return find_method(method)(run, Context(Judge(JudgeSettings("smollm2", url, max_tokens=max_tokens))))


@pytest.mark.parametrize("method", JUDGED)
def test_every_method_ends_in_a_verdict_or_says_why_not(llama, method):
    run = hotel(expected="600 USD")
    verdict = attribute(llama, method, run, max_tokens=160)
    assert verdict.usage.input_tokens > 300
    assert all(exchange.reply.lstrip().startswith("{") for exchange in verdict.exchanges)
    if verdict.status == "blamed":
        assert run.step(verdict.when).agent == verdict.who
    else:
        assert (verdict.status, verdict.who) == ("inconclusive", None)
        assert verdict.why.startswith("The judge")


def test_the_servers_own_overflow_error_condenses_the_run(llama):
    verdict = attribute(llama, "all-at-once", long_run(12), max_tokens=8)
    assert any("condensed" in warning for warning in verdict.warnings)
    assert 0 < verdict.exchanges[0].usage.input_tokens < WINDOW
