import base64
import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from failtrace.core.errors import TryLater
from failtrace_collector.store.announcements import NewPattern
from failtrace_collector.webhook.announcer import Announcer, Webhook
from failtrace_collector.webhook.message import message
from failtrace_collector.webhook.target import Target
from tests.report.shop import HOSTILE, ROUTE, SUM, TIMEOUT, WRITERS_SUM, add
from tests.support.cli import eventually, failtrace
from tests.support.collector import Collector, failed_run

SECRET = "T0/B0/s3cret"


class Receiver(ThreadingHTTPServer):
    """Answers with `refusals`, each a status and headers, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        self.refusals, self.requests, self.accepted = [], [], []

    def told(self):
        return [[pattern["who"] for pattern in body["patterns"]] for body in self.accepted]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers = self.server.refusals.pop(0) if self.server.refusals else (200, {})
        self.server.requests.append((time.time(), self.path, self.headers))
        if status == 200:
            self.server.accepted.append(json.loads(body))
        self.send_response(status, f"about {self.path}")
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def announcing(database, receiver, interval=0.0):
    announcer = Announcer(database.announcements, Webhook(Target(receiver.url), interval), "http://page")
    announcer.start()
    try:
        yield
    finally:
        announcer.stop()


@pytest.mark.slow
def test_serve_tells_of_a_new_pattern_once_with_a_link_that_works(receiver, tmp_path):
    receiver.refusals = [(500, {})]
    collector = Collector(
        tmp_path / "db", "--webhook-interval", "0s", env={"FAILTRACE_WEBHOOK": receiver.url}
    )
    with collector:
        trace_id = collector.send(failed_run(1))
        (body,) = eventually(lambda: receiver.accepted)
        (pattern,) = body["patterns"]
        assert pattern["who"] == collector.await_verdict(trace_id).who
        assert pattern["url"] == f"{collector.url}/runs/{trace_id}"
        assert f"<{pattern['url']}|" in body["text"]
        assert collector.get(f"/runs/{trace_id}").status == 200
        assert "HTTP 500" in collector.log
        assert "s3cret" not in collector.log
    with collector:
        collector.await_verdict(collector.send(failed_run(2, "The price is 451 USD.")))
        with collector.store() as store:
            add(store, [None], "2")
            (key,) = add(store, [ROUTE])
        eventually(lambda: any(key in json.dumps(body) for body in receiver.accepted))
    told = [pattern["id"] for body in receiver.accepted for pattern in body["patterns"]]
    assert told.count(pattern["id"]) == 1


@pytest.mark.slow
def test_old_patterns_and_replays_are_no_news_but_what_came_during_a_pause_is(database, receiver):
    (old,) = add(database, [SUM])
    with announcing(database, receiver):
        add(database, [SUM])
        add(database, [TIMEOUT], **{"failtrace.replay.of": old})
    database.delete(*add(database, [WRITERS_SUM]))
    add(database, [ROUTE, ROUTE])
    with announcing(database, receiver):
        assert eventually(receiver.told) == [["planner"]]
        add(database, [WRITERS_SUM])
        eventually(lambda: len(receiver.accepted) > 1)
    assert receiver.told() == [["planner"], ["writer"]]


@pytest.mark.slow
def test_several_collectors_share_one_voice_and_one_rate_limit(database, receiver):
    with (
        announcing(database, receiver, 2),
        announcing(database, receiver, 2),
        announcing(database, receiver, 2),
    ):
        add(database, [SUM])
        eventually(receiver.told)
        add(database, [ROUTE, TIMEOUT, SUM])
        eventually(lambda: sum(map(len, receiver.told())) >= 3)
    assert sorted(who for names in receiver.told() for who in names) == [
        "accountant",
        "planner",
        "researcher",
    ]
    assert receiver.requests[1][0] - receiver.requests[0][0] >= 2


def test_a_lease_keeps_others_out_until_its_holder_is_taken_for_dead(database):
    def claim(seconds):
        return [pattern.who for pattern in announcements.claim(seconds)]

    announcements = database.announcements
    announcements.enable()
    add(database, [SUM, ROUTE])
    assert (claim(0), claim(600), claim(600)) == (["accountant", "planner"], ["accountant", "planner"], [])


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [(429, {"Retry-After": "30"}, 30), (503, {"Retry-After": "soon"}, 0), (302, {"Location": "/moved"}, 0)],
)
def test_a_refusal_names_its_status_and_no_redirect_is_followed(receiver, status, headers, wait):
    receiver.refusals = [(status, headers)]
    with pytest.raises(TryLater, match=f"^it answered HTTP {status}$") as refusal:
        Target(receiver.url.replace("//", "//me:p%40ss@")).post({})
    ((_, path, sent),) = receiver.requests
    assert (refusal.value.retry_after, path) == (wait, f"/{SECRET}")
    assert sent["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_broken_connection_and_a_bad_url_do_not_show_the_url(receiver):
    with pytest.raises(TryLater, match="cannot be reached") as refusal:
        Target(receiver.url.replace("http", "https")).post({})
    assert "s3cret" not in str(refusal.value)
    for url in (f"ftp://127.0.0.1/{SECRET}", f"http://127.0.0.1:port/{SECRET}", f"{receiver.url} x"):
        error = failtrace("serve", "--webhook", url, "--http", "0", "--grpc", "off", expect=2).stderr
        assert "--webhook must be" in error
        assert "s3cret" not in error


def test_trace_text_cannot_mention_link_or_format():
    text = f"<!channel> @here <https://evil.example|click> www.evil.example `*x*` {HOSTILE}"
    news = NewPattern("id", text, text, "loop", text, "a" * 32, 1, text, text)
    body = message([replace(news, id=str(number)) for number in range(300)], "https://page")
    assert set(re.findall("<([^>]*)>", body["text"])) == {
        f"https://page/runs/{'a' * 32}|Open the run",
        "https://page/overview|295 more are in the overview",
    }
    assert not re.search("@here|://evil|evil.example|\x1b", body["text"])
    assert "channel" not in re.sub("`[^`\n]*`", "", body["text"])
    assert "(only a lead)" in message([replace(news, certainty="lead")], "")["text"]
    assert "lead" not in message([replace(news, certainty="firm")], "")["text"]
    assert (body["count"], len(body["patterns"]), body["patterns"][0]["who"]) == (300, 100, text)
