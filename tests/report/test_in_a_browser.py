import pytest
from playwright.sync_api import expect

from failtrace_collector.client.connect import connect
from tests.page.conftest import browser, collector, page
from tests.report.shop import SUM, TIMEOUT, add, add_hostile
from tests.support.cli import failtrace

__all__ = ["browser", "collector", "page"]


def assert_inert(tab):
    expect(tab.locator(".patterns h3").first).to_contain_text("<img src=x")
    expect(tab.locator("main :is(img[src=x], script, #injected)")).to_have_count(0)
    assert tab.evaluate("window.hit") is None


@pytest.mark.parametrize("comparing", [False, True])
def test_the_html_file_stands_alone_and_keeps_markup_as_text(browser, tmp_path, comparing):
    with connect(str(tmp_path / "db")) as store:
        versions = add_hostile(store)
    file = tmp_path / "report.html"
    failtrace("report", "--db", tmp_path / "db", "-o", file, *("--compare", *versions) * comparing)
    # With its policy off, so that the escaping is what is tested.
    with browser.new_context(bypass_csp=True, offline=True) as context:
        tab, requests = context.new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(file.as_uri())
        assert_inert(tab)
        expect(tab.locator(".plot svg").first).to_be_visible()
        expect(tab.locator(".plot svg").first).to_contain_text("<img src=x")
    assert requests == [file.as_uri()]


def test_the_overview_keeps_markup_as_text(collector, page):
    with collector.store() as store:
        before, after = add_hostile(store)
    page.goto("/overview")
    assert_inert(page)
    page.get_by_label("before").select_option(before)
    page.get_by_label("after").select_option(after)
    expect(page.locator("h1")).to_contain_text("From")
    assert_inert(page)
    for plot in page.locator(".report img").all():
        plot.evaluate("image => image.decode()")  # Raises unless the SVG is well formed.


def test_the_overview_ranks_compares_and_leads_to_the_runs(collector, page):
    page.goto("/overview")
    expect(page.get_by_text("There are no runs")).to_be_visible()
    with collector.store() as store:
        add(store, [SUM] * 12 + [None] * 8, "1.0", tokens=10)
        ids = add(store, [TIMEOUT] * 10 + [None] * 10, "2.0", tokens=900)
    page.reload()
    first = page.locator(".patterns tr").first
    expect(first).to_contain_text("accountant: wrong calculation")
    expect(page.locator(".counts").nth(1)).to_contain_text("researcher → accountant")
    page.get_by_label("sort").select_option("tokens")
    expect(first).to_contain_text("researcher: tool failure with search")

    page.get_by_label("before").select_option("1.0")
    page.get_by_label("after").select_option("2.0")
    expect(page.locator("h1 .badge")).to_have_text("regression")
    page.reload()
    expect(page.locator(".patterns .badge")).to_have_text(["new", "gone"])
    expect(first.locator(".examples a").first).to_have_attribute("href", f"/runs/{ids[9]}")
    first.get_by_role("link", name="All its runs").click()
    expect(page.locator(".runs tbody tr")).to_have_count(10)
