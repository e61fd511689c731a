"""The chat service with real servers, collector, Jaeger and browser. Only its model is scripted."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from failtrace.core.attributes import PROCESS
from failtrace.core.blame import BLAMED, FAILED_RUN, VERDICT_SPAN
from failtrace.core.store import RunQuery
from tests.support.browser import chromium
from tests.support.chat_service import MISQUOTED, chat_service, clerk
from tests.support.cli import eventually, failtrace, failtrace_json, free_port
from tests.support.collector import Collector
from tests.support.jaeger import running_jaeger, tags_of
from tests.support.model_server import ModelServer
from tests.support.tracing import Receiver

pytestmark = pytest.mark.slow

CHATS = 50
MISQUOTE = 3
"""The step of the first turn that follows the task, the call and its result."""


def all_at_once(service, numbers):
    with ThreadPoolExecutor(len(numbers)) as customers:
        return list(customers.map(lambda n: service.chat(n, MISQUOTED if n % 5 == 0 else "canoe"), numbers))


def await_whole(collector, chats):
    """Each turn is one run with all its steps, and there is no other run."""
    steps = {turn: count for turns in chats for turn, count in zip(turns, (4, 2, 2), strict=True)}
    with collector.store() as store:
        eventually(lambda: {run.trace_id: run.steps for run in store.summaries(RunQuery(limit=999))} == steps)


def test_a_thumbs_down_on_the_third_turn_blames_the_first_everywhere(tmp_path):
    with (
        running_jaeger() as jaeger,
        Collector(
            tmp_path / "db", "--forward", f"zipkin+{jaeger.zipkin_url}", "--hold-unknown", 0
        ) as collector,
        ModelServer(clerk) as model,
        chat_service("uvicorn", tmp_path, collector.url, model) as service,
    ):
        chats = all_at_once(service, range(CHATS))
        await_whole(collector, chats)
        first, _, third = chats[5]
        jaeger.trace(first, 1)  # The feedback comes when the first turn has long gone.
        for turns in chats[::5]:
            service.thumbs_down(turns[2])
        origins = [collector.await_verdict(turns[2]).origin for turns in chats[::5]]

        assert [(origin.trace_id, origin.when) for origin in origins] == [
            (turns[0], MISQUOTE) for turns in chats[::5]
        ]
        with collector.store() as store:
            spans = [span for turns in chats for turn in turns for span in store.batch(turn).spans]
        [guilty] = (span for span in spans if span.span_id == origins[1].span_id)
        assert "**47 EUR**" in guilty.attributes["gen_ai.output.messages"]
        assert len({span.origin.resource[PROCESS] for span in spans}) == 2
        assert "example.org" not in repr(spans)

        listed = failtrace_json("list", "--db", collector.db, "--conversation", 5, "--where", "user=user-5")
        assert {run["trace_id"] for run in listed} == set(chats[5])
        shown = failtrace("show", third, "--db", collector.db).stdout
        assert f"clerk, step {MISQUOTE} of an earlier turn" in shown
        assert first in shown

        def blamed():
            return [span for span in jaeger.trace(first, 1)["data"][0]["spans"] if tags_of(span).get(BLAMED)]

        [late] = eventually(blamed)
        assert (late["operationName"], late["references"][0]["spanID"]) == (VERDICT_SPAN, guilty.span_id)
        assert tags_of(late)[FAILED_RUN] == third

        with chromium() as browser:
            page = browser.new_page()
            page.goto(f"{collector.url}/runs/{third}")
            page.get_by_role("link", name=f"clerk, step {MISQUOTE}").first.click()
            page.wait_for_url(f"**/runs/{first}*")
            expect(page.locator(f"#step-{MISQUOTE}")).to_contain_text("47 EUR")


def test_preloaded_workers_lose_nothing_while_the_collector_is_down(tmp_path):
    with (
        Collector(tmp_path / "db", "--http", f"127.0.0.1:{free_port()}") as collector,
        ModelServer(clerk) as model,
        chat_service("gunicorn", tmp_path, collector.url, model) as service,
    ):
        before = all_at_once(service, range(10))
        collector.stop()
        during = all_at_once(service, range(10, 30))
        service.thumbs_down(during[0][2])
        collector.start()
        after = all_at_once(service, range(30, 40))

        await_whole(collector, before + during + after)
        assert collector.await_verdict(during[0][2]).origin.trace_id == during[0][0]


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn"])
def test_a_turn_that_ends_during_a_shutdown_is_sent(server, tmp_path):
    asked = threading.Event()

    def slow_clerk(request):
        asked.set()
        time.sleep(2)
        return clerk(request)

    with (
        Receiver() as receiver,
        ModelServer(slow_clerk) as model,
        chat_service(server, tmp_path, receiver.url, model) as service,
        ThreadPoolExecutor(1) as customer,
    ):
        turn = customer.submit(service.say, 1, "Do you lend life jackets?")
        assert asked.wait(120)
        service.stop()

    run = receiver.one("invoke_workflow")
    assert run.trace_id == turn.result()
    assert "failtrace.ended_by" not in run.attributes
