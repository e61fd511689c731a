"""One browser and one collector serve a whole module. The collector is emptied after each test."""

import pytest

from failtrace.core.store import RunQuery
from tests.support.browser import chromium
from tests.support.collector import Collector

LATENCY = {"offline": False, "latency": 20, "downloadThroughput": -1, "uploadThroughput": -1}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("page") / "db") as running:
        yield running


@pytest.fixture
def store(collector):
    with collector.store() as connected:
        yield connected
        for run in connected.summaries(RunQuery()):
            connected.delete(run.trace_id)


@pytest.fixture
def new_viewer(browser, collector, store):
    """Opens a tab on a slow network. A script error, or a request to elsewhere, fails the test."""
    contexts, faults = [], []

    def open_tab():
        contexts.append(browser.new_context(base_url=collector.url))
        tab = contexts[-1].new_page()
        network = contexts[-1].new_cdp_session(tab)
        network.send("Network.enable")
        network.send("Network.emulateNetworkConditions", LATENCY)
        tab.on("pageerror", faults.append)
        tab.on("request", lambda request: request.url.startswith(collector.url) or faults.append(request.url))
        return tab

    yield open_tab
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_viewer):
    return new_viewer()
