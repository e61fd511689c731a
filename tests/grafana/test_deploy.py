"""The deploy files against each other and against the command. None of them is run here."""

import json
import re

import yaml

from failtrace.cli.attribute import attribute
from failtrace.cli.serve import serve
from tests.support.collector import Collector, failed_run
from tests.support.needs import ROOT
from tests.support.receivers import GrpcReceiver

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_every_variable_is_one_that_the_command_reads():
    known = {option.envvar for command in (serve, attribute) for option in command.params}
    files = ("Dockerfile", "compose.yaml", "failtrace.service", "snippets/otel-collector.yaml")
    used = {name for file in files for name in re.findall("FAILTRACE_[A-Z_]+", (DEPLOY / file).read_text())}
    assert used <= known


def test_the_compose_settings_start_a_collector_that_answers_by_its_name(tmp_path):
    with GrpcReceiver() as jaeger:
        settings = {name: value for name, value in COMPOSE["failtrace"]["environment"].items() if value}
        settings["FAILTRACE_FORWARD"] = settings["FAILTRACE_FORWARD"].replace(
            "grpc://jaeger:4317", jaeger.url
        )
        assert settings["FAILTRACE_FORWARD"] == jaeger.url
        with Collector(tmp_path / "db", env=settings) as collector:
            collector.send(failed_run(1))
            jaeger.await_spans(5)
            for path in ("/metrics", "/api/services"):
                assert collector.get(path, {"Host": "failtrace:4318"}).status == 200


def test_compose_mounts_what_exists_and_publishes_on_loopback_alone():
    for service in COMPOSE.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        mounts = [volume.partition(":")[0] for volume in service.get("volumes", ())]
        assert all((DEPLOY / source).exists() for source in mounts if source.startswith("./"))


def test_the_dashboard_uses_the_provisioned_data_sources():
    provisioned = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/failtrace.yaml").read_text())
    sources = {(source["type"], source["uid"]): source["url"] for source in provisioned["datasources"]}
    panels = json.loads((DEPLOY / "grafana/dashboards/failtrace.json").read_text())["panels"]

    assert {(panel["datasource"]["type"], panel["datasource"]["uid"]) for panel in panels} <= sources.keys()
    assert {re.fullmatch(r"http://(\w+):\d+", url)[1] for url in sources.values()} <= COMPOSE.keys()


def test_the_image_copies_what_its_build_context_holds_and_drops_root():
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    copied = {
        path for words in lines if words[:1] == ["COPY"] and "--" not in words[1] for path in words[1:-1]
    }

    assert copied == set(re.findall("^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / path).exists() for path in copied)
    assert ["USER", "10001:10001"] in lines
