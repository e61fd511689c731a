import json
import re
from dataclasses import replace

from playwright.sync_api import expect

from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Origin
from failtrace.core.verdict import Category, Evidence, Suspect, Verdict
from failtrace.core.verification import Trial, Verification
from failtrace_collector.files import read
from tests.support.cli import eventually
from tests.support.collector import failed_run

ATTACK = """"'><img src=x onerror="window.hit=1"><script>window.hit=1</script></textarea><b id=injected>"""


def blamed(collector, spans):
    trace_id = collector.send(spans)
    collector.await_verdict(trace_id)
    return trace_id


def replay_of(trace_id, number, said):
    origin = Origin({"service.name": "shop", "failtrace.replay.of": trace_id})
    return [replace(span, origin=origin) for span in failed_run(number, said)]


def test_the_empty_list_says_how_to_start_and_fills_as_runs_arrive(collector, page):
    page.goto("/")
    expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}")).to_be_visible()
    collector.send(failed_run(1))
    expect(page.locator("tbody tr")).to_contain_text("clerk, step 3")


def test_the_list_pages_searches_and_filters(collector, page):
    collector.send([span for number in range(1, 56) for span in failed_run(number)])
    passed = blamed(collector, failed_run(0xABC))
    with collector.store() as store:
        store.mark(passed, Mark(Outcome.PASSED))
    page.goto("/")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Older").click()
    expect(rows).to_have_count(6)
    page.get_by_label("outcome").select_option("passed")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_have_count(1)
    page.keyboard.press("/")
    page.keyboard.type("no such words")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_a_run_shows_its_verdict_evidence_and_path_and_works_by_keyboard(collector, page):
    trace_id = blamed(collector, failed_run(1))
    page.goto("/")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict h2")).to_have_text("clerk, step 3")
    expect(page.locator(".step.guilty mark").first).to_contain_text("450")
    expect(page.locator(".node.guilty")).to_have_count(1)
    expect(page.locator("path.path")).to_have_attribute("d", re.compile("C"))
    page.keyboard.press("b")
    page.keyboard.press("o")
    page.locator("#step-3").get_by_text("Input", exact=True).click()
    expect(page.locator("#step-3 .details dd").first).to_have_text("What do 3 lamps cost?")
    page.keyboard.press("k")
    expect(page).to_have_url(f"{collector.url}/runs/{trace_id}?step=2")


def test_a_link_unfolds_its_step_in_a_long_run_and_details_hold_the_whole_text(collector, page):
    log = [
        {"agent_id": f"agent{n % 3}", "step": n, "output": f"note {n} " + "x " * 600 + "END"}
        for n in range(130)
    ]
    trace_id = collector.send(read(log).batch)
    collector.await_run(trace_id)
    page.goto(f"/runs/{trace_id}?step=77")
    step = page.locator("#step-77")
    expect(step).to_be_in_viewport()
    expect(page.locator("#step-76")).to_have_count(0)
    expect(step).not_to_contain_text("END")
    step.get_by_role("button", name="Details").click()
    expect(step.locator(".text")).to_contain_text("END")


def test_confirming_and_correcting_the_blame_store_labels(collector, page):
    trace_id = blamed(collector, failed_run(1))
    page.goto(f"/runs/{trace_id}")
    with collector.store() as store:
        page.get_by_role("button", name="Confirm the blame").click()
        expect(page.locator(".label")).to_have_text("Labelled: clerk, step 3")
        assert store.label(trace_id).causes[0].span_id == f"{4:016x}"
        page.locator("#step-1").get_by_role("button", name="Details").click()
        page.get_by_label("Why is this step the cause?").fill("wrong item")
        page.get_by_role("button", name="Blame this step").click()
        expect(page.locator(".label")).to_have_text("Labelled: clerk, step 1")
        assert store.label(trace_id).causes[0].why == "wrong item"


def test_a_run_can_be_attributed_again_and_marked(collector, page):
    trace_id = blamed(collector, failed_run(1))
    page.goto(f"/runs/{trace_id}")
    with collector.store() as store:
        page.get_by_label("Method").select_option("embedding")
        page.get_by_role("button", name="Attribute again").click()
        expect(page.get_by_role("alert")).to_contain_text("failtrace train")
        page.get_by_label("Method").select_option("ensemble")
        page.get_by_role("button", name="Attribute again").click()
        expect(page.locator(".verdict .method")).to_contain_text("ensemble")
        page.get_by_role("button", name="Mark passed").click()
        expect(page.locator(".verdict h2")).to_have_text("This run passed")
        page.get_by_role("button", name="Mark failed").click()
        assert eventually(lambda: store.verdict(trace_id)).who == "clerk"


def test_a_verified_verdict_shows_the_original_beside_its_replay(collector, page):
    trace_id = blamed(collector, failed_run(1))
    replay_id = collector.send(replay_of(trace_id, 2, "The price is 200 USD."))
    collector.await_run(replay_id)
    proof = Verification(True, 3, (Trial(3, "The price is 200 USD.", "evidence", 3, 3, 3, 0, replay_id),))
    with collector.store() as store:
        store.save_verdict(replace(store.verdict(trace_id), verification=proof))
    page.goto(f"/runs/{trace_id}")
    expect(page.locator(".verdict")).to_contain_text("succeeds 3 of 3 times; unchanged, 0 of 3")
    expect(page.locator(".cell.before")).to_contain_text("450 USD")
    expect(page.locator(".cell.after")).to_contain_text("200 USD")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")
    page.get_by_role("button", name="Light / dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_markup_in_every_field_stays_text(collector, page):
    def hostile(span):
        text = json.dumps([{"role": "user", "parts": [{"type": "text", "content": ATTACK}]}])
        attributes = {
            key: value if key.endswith("operation.name") else text if key.endswith("messages") else ATTACK
            for key, value in span.attributes.items()
        }
        origin = Origin({**span.origin.resource, "service.name": ATTACK, "service.version": ATTACK})
        return replace(
            span, name=ATTACK, status_message=ATTACK, origin=origin, attributes={**attributes, ATTACK: ATTACK}
        )

    trace_id = blamed(collector, list(map(hostile, failed_run(1))))
    collector.await_run(collector.send(list(map(hostile, replay_of(trace_id, 2, "")))))
    with collector.store() as store:
        store.mark(trace_id, Mark(Outcome.FAILED, ATTACK, ATTACK))
        run = store.run(trace_id)
        step = run.steps[2]
        suspects = [Suspect.at(step, 0.9, cause=True, evidence=[Evidence(ATTACK, step.index, "<script>")])]
        texts = dict.fromkeys(("why", "method", "model", "fix"), ATTACK)
        store.save_verdict(
            Verdict.blaming(run, suspects, category=Category.OTHER, warnings=(ATTACK,), **texts)
        )
        store.save_label(trace_id, Label((Cause(ATTACK, step.index, ATTACK),)))

    for path, ready in (("/", "tbody tr"), ("/overview", "tbody tr"), (f"/runs/{trace_id}", ".beside h3")):
        page.goto(path)
        expect(page.locator(ready).first).to_be_visible()
        for button in page.get_by_role("button", name="Details").all():
            button.click()
            expect(button).to_have_attribute("aria-expanded", "true")
        expect(page.locator("main")).to_contain_text("<img src=x")
        expect(page.locator("main :is(img[src=x], script, #injected)")).to_have_count(0)
        assert page.evaluate("window.hit") is None
