"""The shipped scrape job, dashboard and alert rules, in the real Prometheus."""

import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import pytest

from failtrace.core.span import Origin
from tests.support.cli import eventually, free_port
from tests.support.collector import Collector, failed_run, request
from tests.support.judges import blame
from tests.support.model_server import ModelServer
from tests.support.needs import ROOT, program
from tests.support.receivers import HttpReceiver

pytestmark = pytest.mark.slow

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/failtrace.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
RULES = (ROOT / "deploy/prometheus/alerts.yml").read_text()
SERVICE = 'shop "a\\b"\n{é}'


@contextmanager
def prometheus(folder, *targets):
    """With the shipped files, but for the targets and the waits."""
    shipped = (ROOT / "deploy/prometheus/prometheus.yml").read_text()
    config = shipped.replace('["failtrace:4318"]', json.dumps(targets)).replace("15s", "2s")
    (folder / "prometheus.yml").write_text(config)
    (folder / "alerts.yml").write_text(re.sub(r"for: \d+m", "for: 0s", RULES))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", f"--web.listen-address={address}", "--log.level=error"]
    process = subprocess.Popen([program("prometheus"), *flags], cwd=folder)

    def ask(path, **parameters):
        assert process.poll() is None, "Prometheus exited"
        try:
            reply = request(f"http://{address}/api/v1/{path}?{urlencode(parameters)}")
        except ConnectionError:
            return {}
        assert reply.status in (200, 503), reply.body
        return reply.json()["data"] if reply.status == 200 else {}

    try:
        yield ask
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """It has judged one run of just now, with a scripted judge, and forwarded it."""
    with ModelServer(lambda request: blame("clerk", 3)) as judge, HttpReceiver() as receiver:
        options = ("--forward", receiver.url, "--method", "all-at-once", "--model", "scripted")
        with Collector(tmp_path_factory.mktemp("metrics") / "db", *options, env=judge.env) as running:
            spans = failed_run(1)
            shift, source = time.time_ns() - spans[0].end_ns, Origin({"service.name": SERVICE})
            running.send(
                replace(s, start_ns=s.start_ns + shift, end_ns=s.end_ns + shift, origin=source) for s in spans
            )
            receiver.await_spans(5)
            yield running


def test_every_dashboard_query_returns_data(collector, tmp_path):
    with prometheus(tmp_path, collector.url.removeprefix("http://")) as ask:

        def values(expression):
            return eventually(lambda: ask("query", query=expression).get("result"))

        for expression in (target["expr"] for target in TARGETS if "expr" in target):
            # With its fallback a query would return data whatever it asked for.
            for series in values(expression.removesuffix(" or vector(0)")):
                assert float(series["value"][1]) >= 0, expression

        (blamed,) = values("failtrace_recent_blamed_runs == 1")
        assert (blamed["metric"]["service"], blamed["metric"]["agent"]) == (SERVICE, "clerk")
        assert values("failtrace_judge_tokens_today == 15")
        assert values("failtrace_forward_sent_total == 5")
        (variable,) = DASHBOARD["templating"]["list"]
        assert values(re.fullmatch(r"label_values\((.*), service\)", variable["query"])[1])
        assert {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]} <= {"FailtraceDown"}


def test_the_dashboards_trace_search_finds_the_blamed_run(collector):
    (target,) = (target for target in TARGETS if "expr" not in target)
    query = {
        "service": SERVICE,
        "tags": json.dumps(dict([target["tags"].split("=")])),
        "limit": target["limit"],
    }

    assert len(collector.get(f"/api/traces?{urlencode(query)}").json()["data"]) == 1


def test_every_alert_fires_on_a_collector_in_trouble(collector, tmp_path):
    healthy = collector.get("/metrics").body.decode()

    class Troubled(BaseHTTPRequestHandler):
        """Our own series, each with a large value that keeps growing."""

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(re.sub(r"(?m)^(failtrace.*) \S+$", rf"\1 {time.time()}", healthy).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Troubled) as troubled, HttpReceiver() as no_metrics:
        threading.Thread(target=troubled.serve_forever, daemon=True).start()
        targets = (f"127.0.0.1:{troubled.server_port}", no_metrics.url.removeprefix("http://"))
        with prometheus(tmp_path, *targets) as ask:

            def firing():
                return {one["labels"]["alertname"]: one for one in ask("alerts").get("alerts", ())}

            eventually(lambda: firing().keys() == set(re.findall(r"alert: (\w+)", RULES)))
            assert not any("error expanding" in str(alert["annotations"]) for alert in firing().values())
        troubled.shutdown()
