"""Langfuse and LangSmith, against mocks written from their SDKs' API clients. Neither server can run here."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from failtrace_collector.pull import api
from tests.support.formats import LANGSMITH, OBSERVATIONS, TRACE_ID, UUID, run_id
from tests.support.logs import command

KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-1", "LANGFUSE_SECRET_KEY": "sk-lf-2", "LANGSMITH_API_KEY": "lsv2-3"}
LOGIN = "Basic " + base64.b64encode(b"pk-lf-1:sk-lf-2").decode()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    for name in ("LANGFUSE_HOST", "LANGFUSE_BASE_URL", "LANGSMITH_ENDPOINT", "LANGSMITH_PROJECT", *KEYS):
        monkeypatch.delenv(name, raising=False)
    slept = []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=slept.append, monotonic=api.time.monotonic))
    return slept


@contextmanager
def mock(answer):
    """`answer` takes a request, and returns a status or a JSON body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            self.route = f"{self.command} {url.path}"
            self.given = json.loads(self.rfile.read(size)) if size else dict(parse_qsl(url.query))
            requests.append(self)
            reply = answer(self)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(json.dumps({"message": "no"} if isinstance(reply, int) else reply).encode())

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", requests
        finally:
            listener.shutdown()


def two_at_a_time(items, cursor):
    start = int(cursor or 0)
    return items[start : start + 2], str(start + 2) if start + 2 < len(items) else None


def langfuse(version, scores):
    ids = [TRACE_ID, *(f"chat-{n}" for n in range(4))]

    def answer(request):
        route, given = request.route.replace("/api/public", ""), request.given
        if route == "GET /health":
            return {"status": "OK"}
        if "/api/public" in request.route and request.headers["Authorization"] != LOGIN:
            return 401
        trace_id = given.get("traceId") or route.removeprefix("GET /traces/")
        observations = [{**one, "traceId": trace_id} for one in OBSERVATIONS if trace_id in ids]
        if route == "POST /scores":
            scores[given["id"]] = given
            return {"id": given["id"]}
        if version == 3 and route == "GET /traces":
            page, _ = two_at_a_time(ids, 2 * (int(given["page"]) - 1))
            return {"data": [{"id": one} for one in page], "meta": {"totalPages": 3}}
        if version == 3 and route.startswith("GET /traces/") and observations:
            return {"id": trace_id, "observations": observations, "scores": list(scores.values())}
        if version == 4 and route == "GET /v2/observations":
            texts = [
                {**one, "input": json.dumps(one["input"]), "output": json.dumps(one["output"])}
                for one in observations
            ]
            listed = [{"traceId": one} for one in ids] if "isRootObservation" in given else texts
            page, cursor = two_at_a_time(listed, given.get("cursor"))
            return {"data": page, "meta": {"cursor": cursor}}
        if version == 4 and route == "GET /v3/scores":
            return {"data": list(scores.values()), "meta": {}}
        return 404

    return answer


def langsmith(first_api, feedback):
    def answer(request):
        route, given = request.route.replace("/api/v1", ""), request.given
        if not request.path.startswith("/api/"):
            return 404
        if route == "GET /info":
            return {"instance_flags": {"ch_query_enabled": first_api, "sdb_query_enabled": True}}
        if request.headers["X-Api-Key"] != "lsv2-3":
            return 401
        runs = LANGSMITH[:1] if given.get("is_root") else LANGSMITH
        runs = [
            run | {"feedback_stats": {"n": {}} if any(f["run_id"] == run["id"] for f in feedback) else None}
            for run in runs
        ]
        page, cursor = two_at_a_time(runs, given.get("cursor"))
        if route == "GET /sessions":
            return [{"id": "p1"}] if given.get("name", "default") == "default" else []
        if (
            route == "POST /runs/query"
            and first_api
            and (given.get("trace") == UUID or given.get("session") == ["p1"])
        ):
            return {"runs": page, "cursors": {"next": cursor}}
        if route == "POST /api/v2/runs/query" and given["project_ids"] == ["p1"]:
            items = [{**run, "run_type": run["run_type"].upper(), "parent_run_id": None} for run in page]
            items = [run | {"parent_run_ids": [UUID] * (run["id"] != UUID)} for run in items]
            return {"items": items, "next_cursor": cursor}
        if route == "GET /feedback":
            return [one for one in feedback if one["run_id"] == given["run"]]
        if route == "POST /feedback":
            feedback.append(given)
            return given
        if route.startswith("DELETE /feedback/"):
            feedback[:] = [one for one in feedback if not route.endswith(one["id"])]
            return {}
        return 404

    return answer


def as_json(*arguments):
    return json.loads(command(*arguments, "--json", env=KEYS).stdout)


@pytest.mark.parametrize("version", [3, 4])
def test_langfuse(version):
    scores = {}
    with mock(langfuse(version, scores)) as (url, requests):
        assert as_json("import", "--from", url, "--limit", "4")["runs"] == 4
        assert not requests[0].headers["Authorization"], "no key is sent before the platform is known"
        assert as_json("list", "--failed") == []

        scores["s"] = {"name": "user_feedback", "dataType": "BOOLEAN", "value": 0, "comment": "too dear"}
        assert as_json("import", TRACE_ID, "--from", url)["new_spans"] == 0
        assert [run["trace_id"] for run in as_json("list", "--failed")] == [TRACE_ID]

        for _ in range(2):
            as_json("attribute", TRACE_ID, "--from", url, "--write-back")
        assert "has no trace lost" in command("attribute", "lost", "--from", url, env=KEYS, expect=1).stderr
        assert "set LANGFUSE_PUBLIC_KEY" in command("import", "--from", url, expect=1).stderr
    _, written = scores.values()
    assert (written["name"], written["observationId"], written["value"]) == ("failtrace", "obs-5", "seller")


@pytest.mark.parametrize("first_api", [True, False])
def test_langsmith(first_api):
    feedback = [{"id": "f1", "run_id": UUID, "key": "correctness", "score": 0}]
    with mock(langsmith(first_api, feedback)) as (url, _):
        assert as_json("import", "--from", f"{url}/api/v1")["trace_ids"] == [TRACE_ID]
        (run,) = as_json("list")
        assert (run["outcome"], run["conversation"], run["steps"]) == ("failed", "visit-7", 6)
        for _ in range(2):
            as_json("attribute", TRACE_ID, "--from", url, "--write-back")
        assert (
            "has no project 'x'"
            in command("import", "--from", url, "--project", "x", env=KEYS, expect=1).stderr
        )
    assert [(one["key"], one["run_id"]) for one in feedback] == [
        ("correctness", UUID),
        ("failtrace", run_id(5)),
    ]


def test_a_rate_limit_is_waited_out_and_a_trace_that_fails_loses_no_other(waits):
    limits, answer = [429, 429], langfuse(3, {})

    def flaky(request):
        if request.path.endswith("chat-0") and limits:
            return limits.pop()
        return 500 if request.path.endswith("chat-1") else answer(request)

    with mock(flaky) as (url, _):
        result = json.loads(
            command("import", "--from", f"langfuse+{url}", "--json", env=KEYS, expect=1).stdout
        )
    assert (result["runs"], [problem["file"] for problem in result["failed"]]) == (4, ["chat-1"])
    assert list(filter(None, waits)) == [7, 7]


def test_an_unknown_server_gets_no_key_and_no_score():
    with mock(lambda _: 404) as (url, requests):
        assert "was not recognised" in command("import", "--from", url, env=KEYS, expect=1).stderr
        assert (
            "needs the URL" in command("attribute", TRACE_ID, "--from", url, "--write-back", expect=2).stderr
        )
    assert not any(one.headers["Authorization"] or one.headers["X-Api-Key"] for one in requests)
