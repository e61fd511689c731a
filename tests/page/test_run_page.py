"""The page of one run. Verdicts are saved by the tests, so that they hold for any method."""

import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from failtrace.core import attributes
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Origin
from failtrace.core.verdict import BlameOrigin, Category, Certainty, Evidence, Suspect, Verdict
from failtrace.core.verification import CurvePoint, Trial, Verification
from failtrace_collector.files import read
from tests.support import stored
from tests.support.collector import failed_run

pytestmark = pytest.mark.slow
NO_POLLING = "Object.defineProperty(document, 'hidden', {value: true})"
ATTACK = """"'><img src=x onerror="window.hit=1"><script>window.hit=1</script></textarea><b id=injected>"""


def blame(store, trace_id, *steps, quote="", certainty=Certainty.FIRM, **rest):
    run = store.run(trace_id)
    suspects = [
        Suspect.at(run.step(when), 0.8, evidence=[Evidence("no_source", when, quote)]) for when in steps
    ]
    rest = {"method": "test", "why": "It misread.", "category": Category.MISREAD_RESULT} | rest
    store.save_verdict(Verdict.blaming(run, suspects, certainty=certainty, **rest))
    return trace_id


def blamed(store, spans, **rest):
    return blame(store, stored.settle(store, Batch(spans)), 3, quote="450", **rest)


def replay_of(trace_id, number, said):
    origin = Origin({"service.name": "shop", "failtrace.replay.of": trace_id})
    return [replace(span, origin=origin) for span in failed_run(number, said)]


def log_of(store, outputs):
    log = [{"agent_id": f"agent{n % 3}", "step": n, "output": text} for n, text in enumerate(outputs)]
    return stored.settle(store, read(log).batch)


def press(tab, name):
    tab.get_by_role("button", name=name).click()


def correct(tab, step, why):
    tab.locator(f"#details-{step}").click()
    tab.locator(f"#why-{step}").fill(why)
    tab.locator(f"#step-{step}").get_by_role("button", name="Blame this step").click()
    expect(tab.locator(".verdict .why")).to_have_text(why)


def test_a_run_shows_its_verdict_evidence_and_path_and_works_by_keyboard(collector, store, page):
    trace_id = blamed(store, failed_run(1))
    page.goto("/")
    expect(page.locator("tbody tr")).to_contain_text("firm")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict h2")).to_have_text("clerk, step 3")
    expect(page.locator(".step.guilty mark")).to_have_text("450")
    expect(page.locator(".node.guilty")).to_have_count(1)
    expect(page.locator("path.path")).to_have_attribute("d", re.compile("C"))
    page.locator("#details-3").click()
    page.locator("#step-3").get_by_text("Input", exact=True).click()
    expect(page.locator("#step-3 .details dd").first).to_have_text("What do 3 lamps cost?")
    page.keyboard.type("bk")
    expect(page).to_have_url(f"{collector.url}/runs/{trace_id}?step=2")
    page.keyboard.press("o")
    expect(page.locator("#step-2 .text")).to_have_count(0)


def test_a_lead_is_a_reading_list_and_accuses_nobody(collector, store, page):
    trace_id = blame(store, stored.settle(store, Batch(failed_run(1))), 3, 1, 2, 0, certainty=None)
    page.goto(f"/runs/{trace_id}")
    expect(page.locator(".verdict h2")).to_have_text("No firm evidence. Start with clerk, step 3")
    expect(page.locator(".reading a")).to_have_text([f"clerk, step {when}" for when in (3, 1, 2)])
    expect(page.locator(".shell").first).to_have_text(
        f"failtrace replay {trace_id[:12]} --bisect --db {collector.url} -- python app.py"
    )
    expect(page.locator(".guilty")).to_have_count(0)
    log_id = blame(store, log_of(store, ["Go.", "Gone."]), 1, certainty=None)
    page.goto(f"/runs/{log_id}")
    expect(page.locator(".shell")).to_have_text([re.compile(f"failtrace attribute {log_id[:12]} --model")])


def test_a_long_run_is_folded_and_can_be_linked_and_searched(store, page):
    trace_id = log_of(store, [f"note {n} " + "x " * 600 + f"END{n}." for n in range(3000)])
    page.goto(f"/runs/{trace_id}?step=1777")
    expect(page.locator("#step-1777")).to_be_in_viewport()
    expect(page.locator("#step-1777 .text")).to_contain_text("END1777.")
    assert page.locator(".step").count() < 60
    page.keyboard.type("/end2500. NOTE")
    expect(page.locator(".step")).to_have_count(1)
    expect(page.locator("#step-2500 mark")).to_have_text("END2500.")
    page.keyboard.press("Enter")
    expect(page.locator("#step-2500 .text")).to_be_visible()


def test_markdown_is_drawn_with_its_evidence_and_loads_nothing(store, page):
    text = (
        "## Plan\n- book **two rooms** at `95`\n\n| City | Rate |\n|---|--:|\n| Graz | 2*3*4 |\n"
        "```py\n# total\n```\n![a](http://127.0.0.1:1/a.png) [b](javascript:hit=1)"
    )
    page.goto(f"/runs/{blame(store, log_of(store, ['Go.', text]), 1, quote='rooms** at')}")
    shown = page.locator("#step-1 .text")
    expect(shown.locator("h4, strong, code, pre")).to_have_text(["Plan", "two rooms", "95", "# total"])
    expect(shown.locator("td")).to_have_text(["Graz", "2*3*4"])
    expect(shown.locator("mark")).to_have_text(["rooms", "at"])
    expect(shown).to_contain_text("[b](javascript:hit=1)")
    expect(shown.locator("img, a")).to_have_count(0)


def test_a_verdict_appears_each_time_an_unknown_run_is_marked_failed(store, page):
    for number in range(1, 4):
        spans = [replace(span, status=0, status_message="") for span in failed_run(number)[:4]]
        page.goto(f"/runs/{stored.settle(store, Batch(spans))}")
        press(page, "Mark failed")
        expect(page.locator(".verdict h2")).to_contain_text("step")


def test_a_correction_stands_everywhere_and_can_be_undone(store, page):
    trace_id = blamed(store, failed_run(1))
    page.goto(f"/runs/{trace_id}")
    correct(page, 1, "wrong item")
    expect(page.locator(".verdict h2")).to_have_text("clerk, step 1")
    expect(page.get_by_role("button", name="Confirm the blame")).to_have_count(0)
    page.goto("/")
    expect(page.locator("tbody tr")).to_contain_text(re.compile("clerk, step 1.*labelled.*wrong item"))
    page.go_back()
    press(page, "Undo")
    expect(page.locator(".verdict h2")).to_have_text("clerk, step 3")
    expect(page.locator(".history .undone")).to_contain_text("wrong item")
    press(page, "Confirm the blame")
    expect(page.locator(".verdict")).to_contain_text("confirmed")
    assert store.label(trace_id).causes[0].span_id == f"{4:016x}"


def test_blaming_a_step_fails_an_unknown_run_and_keeps_its_question(store, page):
    trace_id = stored.settle(store, stored.team(1, None))
    store.save_label(trace_id, Label((Cause("writer", 3),), LabelSource.IMPORTED, "q7"))
    page.goto(f"/runs/{trace_id}")
    correct(page, 2, "bad sum")
    assert (store.run(trace_id).outcome, store.label(trace_id).question_id) == (Outcome.FAILED, "q7")


def test_a_proof_shows_its_curve_and_changed_words_and_outlasts_marks_and_opinions(store, page):
    prose = "We looked at the lamps with care. " * 30
    trace_id = stored.settle(store, Batch(failed_run(1, f"{prose}The price is 450 USD.")))
    replay_id = stored.settle(store, Batch(replay_of(trace_id, 2, f"{prose}The price is 200 USD.")))
    curve = (CurvePoint(1, 4, 3), CurvePoint(3, 8, 7), CurvePoint(4, 8, 0))
    trial = Trial(3, "200 USD", "bisect", 6, 5, 6, 0, replay_id)
    blame(store, trace_id, 3, verification=Verification(True, 3, (trial,), curve))
    page.goto(f"/runs/{trace_id}")
    expect(page.locator(".verdict")).to_contain_text("succeeds 5 of 6 times; unchanged, 0 of 6")
    expect(page.locator(".point title").nth(1)).to_have_text("Live from step 3: passed 7 of 8 replays")
    expect(page.locator(".cell :is(del, ins)")).to_have_text(["450", "200"])
    page.locator("#expected").fill("600 USD")
    press(page, "Mark failed")
    expect(page.locator(".history")).to_contain_text("Marked failed")
    page.get_by_label("Method").select_option("backtrack")
    press(page, "Attribute again")
    expect(page.locator(".verdict")).to_contain_text("Second opinion")
    page.reload()
    expect(page.locator(".verdict .title")).to_contain_text(re.compile("step 3.*proven by replay"))


def test_a_passed_run_shows_no_blame_and_its_expected_answer_can_be_cleared(store, page):
    trace_id = blamed(store, failed_run(1))
    page.goto(f"/runs/{trace_id}")
    page.get_by_label("Method").select_option("embedding")
    press(page, "Attribute again")
    expect(page.get_by_role("alert")).to_contain_text("failtrace train")
    page.locator("#expected").fill("600 USD")
    press(page, "Mark passed")
    expect(page.locator(".verdict h2")).to_have_text("This run passed")
    expect(page.locator(".guilty, #method")).to_have_count(0)
    assert store.run(trace_id).expected == "600 USD"
    page.locator("#expected").fill("")
    press(page, "Mark failed")
    expect(page.locator(".history")).to_contain_text("Expected answer cleared")
    page.reload()
    expect(page.locator("#expected")).to_have_value("")


def test_a_second_viewer_sees_labels_replays_and_deletion_and_keeps_what_they_typed(store, new_viewer):
    trace_id = blamed(store, failed_run(1))
    ann, bo = new_viewer(), new_viewer()
    for tab in (ann, bo):
        tab.goto(f"/runs/{trace_id}")
    bo.locator("#expected").fill("600")
    bo.locator("#details-1").click()
    bo.locator("#why-1").press_sequentially("I think")
    correct(ann, 1, "wrong item")
    expect(bo.locator(".verdict .why")).to_have_text("wrong item")
    bo.keyboard.type(" so too")
    stored.settle(store, Batch(replay_of(trace_id, 2, "The price is 200 USD.")))
    expect(bo.locator("ins")).to_have_text("200")
    store.delete(trace_id)
    expect(bo.get_by_text("This run has been deleted")).to_be_visible()
    expect(bo.locator("#why-1")).to_have_value("I think so too")
    expect(bo.locator("#expected")).to_have_value("600")


def test_a_viewer_who_is_behind_cannot_confirm_over_a_correction_or_undo_it(store, page):
    trace_id = blamed(store, failed_run(1))
    store.mark(trace_id, Mark(Outcome.FAILED))
    page.add_init_script(NO_POLLING)
    page.goto(f"/runs/{trace_id}")
    expect(page.locator(".verdict h2")).to_be_visible()
    for step, button in ((1, "Confirm the blame"), (2, "Undo")):
        store.save_label(trace_id, Label((Cause("clerk", step),)))
        press(page, button)
        expect(page.locator(".verdict h2")).to_have_text(f"clerk, step {step}")
        expect(page.get_by_role("alert")).to_be_visible()
        assert store.verdict(trace_id).when == step


def test_a_viewer_who_is_behind_cannot_put_blame_on_a_passed_run(store, new_viewer):
    trace_id = blamed(store, failed_run(1))
    ann, bo = new_viewer(), new_viewer()
    bo.add_init_script(NO_POLLING)
    for tab in (ann, bo):
        tab.goto(f"/runs/{trace_id}")
        expect(tab.locator(".verdict h2")).to_have_text("clerk, step 3")
    press(ann, "Mark passed")
    expect(ann.locator(".verdict h2")).to_have_text("This run passed")
    press(bo, "Attribute again")
    expect(bo.locator(".verdict h2")).to_have_text("This run passed")
    ann.goto("/")
    expect(ann.locator("tbody td").nth(2)).to_have_text("")


def test_a_conversation_leads_to_the_turn_where_the_mistake_began(store, page):
    def turn(number, outcome):
        top, *rest = stored.team(number, outcome, task=f"Question {number}").spans
        added = {attributes.CONVERSATION: "chat-7", attributes.METADATA: json.dumps({"plan": f"p{number}"})}
        return stored.settle(store, Batch([replace(top, attributes=top.attributes | added), *rest]))

    first, _, last = turn(1, None), turn(2, None), turn(3, "failed")
    blame(store, last, 1, origin=BlameOrigin(first, "accountant", 2, stored.span_id(120)))
    page.goto(f"/runs/{last}")
    expect(page.locator(".verdict h2")).to_have_text("accountant, step 2 of an earlier turn")
    expect(page.locator(".conversation li a")).to_have_text(["Question 1", "Question 2", "Question 3"])
    page.locator(".verdict h2 a").click()
    expect(page.locator(".step.guilty[aria-current]")).to_contain_text("That is 580 EUR.")
    expect(page.locator(".verdict")).to_contain_text("A later turn failed, and points to accountant, step 2")
    page.get_by_role("link", name="plan: p1").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    press(page, "plan=p1")
    expect(page.locator("tbody tr")).to_have_count(3)


def test_the_queue_offers_the_riskiest_run_and_marks_from_the_keyboard(store, page):
    ids = [stored.settle(store, stored.team(number, None, task=f"Trip {number}")) for number in (1, 2, 3)]
    store.save_risks(dict(zip(ids, (0.5, 0.9, 0.1), strict=True)))
    page.goto("/review")
    for task, key in ((2, "p"), (1, "u"), (2, "f"), (1, "s"), (3, "p")):
        expect(page.locator("h1")).to_contain_text(f"Trip {task}")
        page.keyboard.press(key)
    expect(page.get_by_text("Only skipped runs are left")).to_be_visible()
    assert [store.run(key).outcome for key in ids] == ["unknown", "failed", "passed"]


def test_nothing_scrolls_sideways_on_a_phone(store, page):
    trace_id = blame(
        store, log_of(store, ["w" * 400, "|a|b|\n|-|-|\n|" + "long" * 99 + "|x|"]), 1, why="y" * 300
    )
    store.mark(trace_id, Mark(Outcome.FAILED, "z" * 300))
    stored.settle(store, stored.team(1, None))
    page.set_viewport_size({"width": 340, "height": 700})
    for path in ("/", "/overview", "/review", f"/runs/{trace_id}"):
        page.goto(path)
        expect(page.locator("tbody tr, .step").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path


def test_markup_in_every_field_stays_text(store, page):
    def hostile(span):
        text = json.dumps([{"role": "user", "parts": [{"type": "text", "content": ATTACK}]}])
        values = {
            key: value if key.endswith("operation.name") else text if key.endswith("messages") else ATTACK
            for key, value in span.attributes.items()
        }
        origin = Origin({**span.origin.resource, "service.name": ATTACK, "service.version": ATTACK})
        return replace(
            span, name=ATTACK, status_message=ATTACK, origin=origin, attributes={**values, ATTACK: ATTACK}
        )

    trace_id = stored.settle(store, Batch(list(map(hostile, failed_run(1)))))
    stored.settle(store, Batch(list(map(hostile, replay_of(trace_id, 2, "")))))
    store.mark(trace_id, Mark(Outcome.FAILED, ATTACK, ATTACK))
    run = store.run(trace_id)
    step = run.steps[2]
    suspects = [Suspect.at(step, 0.9, cause=True, evidence=[Evidence(ATTACK, step.index, "<script>")])]
    texts = dict.fromkeys(("why", "method", "model", "fix", "advice"), ATTACK)
    store.save_verdict(Verdict.blaming(run, suspects, category=Category.OTHER, warnings=(ATTACK,), **texts))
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
