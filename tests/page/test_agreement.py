"""The commands, the API, the page, spans, the webhook and the report all show the verdict that stands."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from failtrace.cli import main
from failtrace.core.span import Batch
from failtrace.core.verification import Trial, Verification
from tests.report.test_webhook import receiver  # noqa: F401
from tests.support import stored
from tests.support.cli import eventually
from tests.support.collector import JSON, Collector

pytestmark = pytest.mark.slow


def test_every_view_agrees_through_a_proof_a_label_a_pass_and_undo(receiver, tmp_path):  # noqa: F811
    def command(*arguments):
        result = CliRunner().invoke(main, [*arguments, "--db", collector.url], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def api(name):
        reply = collector.post(f"/api/v1/{name}", json.dumps({"trace_id": run_id}), JSON)
        assert reply.status == 200, reply
        return reply.json()

    def on_spans():
        spans = collector.get(f"/api/traces/{run_id}").json()["data"][0]["spans"]
        for span in spans:
            tags = {tag["key"].removeprefix("failtrace.blame."): tag["value"] for tag in span["tags"]}
            if "certainty" in tags:
                return {"who": tags["agent"], "when": tags["step"], "certainty": tags["certainty"]}
        return None

    def in_report():
        patterns = command("report", "--json")["patterns"]
        return next(({"who": pattern["who"], **pattern["examples"][0]} for pattern in patterns), None)

    def assert_stands(who, when, certainty):
        views = {
            "show": command("show", run_id, "--json")["verdict"],
            "list": command("list", "--json")[0],
            "API": api("verdict"),
            "page": collector.get(f"/page/runs/{run_id}").json()["verdict"],
            "page's list": collector.get("/page/runs").json()["runs"][0],
            "spans": on_spans(),
            "report": in_report(),
        }
        found = {
            name: tuple(map((view or {}).get, ("who", "when", "certainty"))) for name, view in views.items()
        }
        assert found == dict.fromkeys(views, (who, when, certainty))

    def announced(who):
        patterns = (pattern for body in receiver.accepted for pattern in body["patterns"])
        return next(((one["when"], one["certainty"]) for one in patterns if one["who"] == who), None)

    options = ("--no-daemon", "--webhook", receiver.url, "--webhook-interval", "0s")
    with Collector(tmp_path / "db", *options) as collector, collector.store() as store:
        run = store.run(run_id := stored.settle(store, Batch(stored.team(1).spans)))
        store.save_verdict(stored.blame(run, "writer"))
        assert_stands("writer", 3, "lead")
        assert eventually(lambda: announced("writer")) == (3, "lead")

        proof = Verification(True, 2, (Trial(2, "That is 480 EUR.", "rule", 5, 5, 5, 0),))
        store.save_verdict(replace(stored.blame(run), verification=proof))
        api("attribute")
        command("mark", run_id, "--failed", "--expected", "480 EUR", "--json")
        assert_stands("accountant", 2, "proven")
        assert eventually(lambda: announced("accountant")) == (2, "proven")

        command("label", run_id, "--step", "1", "--json")
        assert_stands("planner", 1, "firm")
        assert eventually(lambda: announced("planner")) == (1, "firm")

        command("mark", run_id, "--passed", "--json")
        api("attribute")
        assert_stands(None, None, None)

        api("undo")
        assert_stands("planner", 1, "firm")
        api("undo")
        assert_stands("accountant", 2, "proven")
