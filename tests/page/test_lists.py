"""The run list, the overview, and the report as an HTML file."""

import re
import time

import pytest
from playwright.sync_api import expect

from failtrace_collector.client.connect import connect
from tests.report.shop import SUM, TIMEOUT, add, add_hostile
from tests.support.cli import failtrace
from tests.support.collector import Collector, failed_run

pytestmark = pytest.mark.slow
TOKEN = "a-token-for-this-test-only"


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


def test_the_overview_keeps_markup_as_text(store, page):
    before, after = add_hostile(store)
    page.goto("/overview")
    assert_inert(page)
    page.get_by_label("before").select_option(before)
    page.get_by_label("after").select_option(after)
    expect(page.locator("h1")).to_contain_text("From")
    assert_inert(page)
    for plot in page.locator(".report img").all():
        plot.evaluate("image => image.decode()")  # Raises unless the SVG is well formed.


def test_the_overview_ranks_compares_and_leads_to_the_runs(store, page):
    page.goto("/overview")
    expect(page.get_by_text("There are no runs")).to_be_visible()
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


def test_filters_in_the_address_hold_and_show(store, page):
    add(store, [SUM] * 3)
    add(store, [SUM, SUM, TIMEOUT], at_ns=time.time_ns() - 60 * 10**9, service="hotels")
    rows = page.locator(".runs tbody tr")
    page.goto("/overview?since=2h")
    expect(page.get_by_label("since").locator("option:checked")).to_have_text("Last 2h")
    page.get_by_role("link", name="All its runs").first.click()
    expect(rows).to_have_count(2)
    expect(page.get_by_label("since")).to_have_value("2h")
    page.goto("/?who=researcher")
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="who: researcher").click()
    expect(rows).to_have_count(6)
    page.keyboard.type("/arrived HOTELS")
    expect(rows).to_have_count(2)
    page.keyboard.type(" nonsense")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_paging_holds_still_while_runs_arrive_and_back_returns_to_the_row(store, page):
    ids = add(store, [None] * 53)
    page.goto("/")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Older").click()
    expect(rows).to_have_count(3)
    add(store, [None] * 2)
    page.reload()
    expect(rows).to_have_count(3)
    page.go_back()
    link = page.locator(f'a[href="/runs/{ids[10]}"]')
    link.click()
    expect(page.locator(".verdict")).to_be_visible()
    page.go_back()
    expect(link).to_be_in_viewport()
    expect(link).to_be_focused()


def test_the_empty_list_says_how_to_start_and_fills_as_runs_arrive(collector, page):
    page.goto("/")
    expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}")).to_be_visible()
    collector.send(failed_run(1))
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"clerk, step \d"))


def test_with_a_token_the_first_commands_name_it_and_links_from_other_sites_work(browser, tmp_path):
    with Collector(tmp_path / "db", "--token", TOKEN) as collector, browser.new_context() as context:
        tab = context.new_page()
        tab.goto(collector.url)
        tab.get_by_label("FAILTRACE_TOKEN").fill(TOKEN)
        tab.keyboard.press("Enter")
        expect(tab.locator(".welcome")).to_contain_text("Authorization=Bearer%20$FAILTRACE_TOKEN")
        trace_id = collector.send(failed_run(1), {"Authorization": f"Bearer {TOKEN}"})
        chat = collector.url.replace("127.0.0.1", "localhost") + "/chat"
        link = f'<a href="{collector.url}/runs/{trace_id}/">Open the run</a>'
        tab.route(chat, lambda route: route.fulfill(body=link, content_type="text/html"))
        tab.goto(chat)
        tab.get_by_role("link").click()
        expect(tab.locator("h1")).to_contain_text("What do 3 lamps cost?")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")
    page.get_by_role("button", name="Light / dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
