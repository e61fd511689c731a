import pytest

from tests.support.browser import chromium
from tests.support.collector import Collector


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def collector(browser, tmp_path):
    with Collector(tmp_path / "db") as running:
        yield running


@pytest.fixture
def page(browser, collector):
    """Fails its test on a script error, or on a request to anywhere but the collector."""
    context = browser.new_context(base_url=collector.url)
    tab, faults = context.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on("request", lambda request: request.url.startswith(collector.url) or faults.append(request.url))
    yield tab
    context.close()
    assert faults == []
