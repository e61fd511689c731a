"""No cluster runs here. This holds the manifests to the command line and to each other."""

import yaml

from failtrace.cli import main
from tests.support.needs import ROOT

FOLDER = ROOT / "deploy" / "kubernetes"


def manifests(kind):
    files = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
    documents = [one for name in files for one in yaml.safe_load_all((FOLDER / name).read_text())]
    return [document for document in documents if document["kind"] == kind]


def pods():
    return [deployment["spec"]["template"] for deployment in manifests("Deployment")]


def options_of(container):
    name, *arguments = container["args"]
    return main.get_command(None, name).make_context(name, arguments).params


def test_each_container_is_a_command_that_takes_its_arguments():
    containers = {pod["spec"]["containers"][0]["args"][0]: pod["spec"]["containers"][0] for pod in pods()}
    assert options_of(containers["serve"])["no_daemon"]
    assert options_of(containers["worker"])["method"] == "auto"


def test_the_service_leads_to_the_ports_that_the_collector_listens_on():
    (service,) = manifests("Service")
    (pod,) = (pod for pod in pods() if pod["metadata"]["labels"] == service["spec"]["selector"])
    (container,) = pod["spec"]["containers"]
    named, options = (
        {port["name"]: port["containerPort"] for port in container["ports"]},
        options_of(container),
    )
    targets = [named[port["targetPort"]] for port in service["spec"]["ports"]]
    assert targets == [options["grpc"].port, options["http"].port]
