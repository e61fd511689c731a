from dataclasses import replace
from xml.etree import ElementTree

import pytest

from failtrace.core.label import Cause, Label, LabelledRun
from failtrace.core.plots import Bar, BarRow, bar_chart, column_chart
from failtrace.core.run import StepKind
from failtrace.core.verdict import Category, Suspect, Verdict
from failtrace_attributor.method import Context
from failtrace_attributor.registry import BASELINES, find_method
from failtrace_attributor.scoring import Rate, constant_step, grade, score
from tests.support.judges import hotel, run_of

RUN = run_of(*[("Coder", ""), ("Coder", ""), ("Coder_2", "")] * 4)
LABEL = Label((Cause("Coder", 1),))


def result(*ranked, confidence=0.5, label=LABEL, run=RUN):
    suspects = [Suspect.at(run.step(index), confidence) for index in ranked]
    return grade(run, label, Verdict.blaming(run, suspects, method="m", why="", category=Category.OTHER))


def test_a_match_is_exact_and_the_substring_score_stands_apart():
    """https://github.com/ag2ai/Agents_Failure_Attribution/issues/14"""
    ten, other_coder = result(10), result(11)
    assert (ten.step_right, other_coder.agent_right) == (False, False)
    assert score([ten, other_coder]).substring is None
    scores = score([ten, other_coder], substring=True)
    assert (scores.agent.value, scores.step.value) == (0.5, 0)
    assert (scores.substring.agent.value, scores.substring.step.value) == (1, 1)


def test_abstentions_and_errors_are_wrong_in_accuracy_and_absent_from_precision():
    abstained = Verdict.inconclusive(RUN, [Suspect.at(RUN.step(1), 0.1)], method="m", why="")
    results = [
        result(1, confidence=0.9),
        result(0, 1),
        result(5, 6, 7, 1),
        grade(RUN, LABEL, abstained),
        grade(RUN, LABEL, Verdict.failure("trace", "m", "it broke")),
    ]
    scores = score(results, within=(1, 4))
    assert (scores.cases, scores.answered, scores.errors) == (5, 3, 1)
    assert (scores.agent.right, scores.step.right, scores.both.right, scores.top_3.right) == (2, 1, 1, 2)
    assert {k: rate.value for k, rate in scores.within.items()} == {"1": 0.4, "4": 0.6}
    assert scores.mrr == pytest.approx((1 + 1 / 2 + 1 / 4) / 5)
    step = scores.retrieval["step"]
    assert (step.precision, step.recall, step.f1) == pytest.approx((1 / 3, 1 / 5, 1 / 4))
    bands = {band.at_least: (band.coverage, band.step.value) for band in scores.by_confidence}
    assert (bands[0], bands[0.7]) == ((0.6, 1 / 3), (0.2, 1))


def test_any_labelled_cause_is_right_and_runs_are_banded_by_length():
    two_causes = Label((Cause("planner", 1), Cause("accountant", 2)))
    bands = score([result(2, label=two_causes, run=hotel()), result(2)]).by_length
    assert [(band.steps, band.step.value) for band in bands] == [("1-10", 1), ("11-25", 0)]


@pytest.mark.parametrize(("right", "low", "high"), [(0, 0, 0.2775), (5, 0.2366, 0.7634), (10, 0.7225, 1)])
def test_intervals_are_wilsons(right, low, high):
    rate = Rate.of(number < right for number in range(10))
    assert (rate.low, rate.high) == (low, high)


def test_the_best_constant_counts_as_wrong_in_a_run_too_short_for_it():
    late = LabelledRun(RUN, Label((Cause("Coder", 9),)))
    step, results = constant_step([LabelledRun(hotel(), Label((Cause("planner", 1),))), late, late])
    assert (step, [each.both_right for each in results]) == (9, [False, True, True])


def test_the_baselines_blame_by_their_rule():
    run = run_of(
        ("user", ""), ("a", ""), ("b", ""), ("shell", ""), ("a", ""), ("b", ""), ("c", ""), ("shell", "")
    )
    run.steps[3].kind = run.steps[7].kind = StepKind.TOOL_RESULT
    run.steps[3].depends_on = (2,)

    def when(method, run=run):
        return find_method(method)(run, Context()).when

    assert [when("first-agent"), when("last-agent"), when("most-errors")] == [1, 6, None]
    run.steps[1].error = run.steps[3].error = run.steps[5].error = "it broke"
    assert when("most-errors") == 2
    assert when("random") == when("random")
    assert {when("random", replace(run, trace_id=str(n))) for n in range(60)} == {1, 2, 4, 5, 6}
    assert {when(method, run_of(("user", ""))) for method in BASELINES} == {None}


def test_a_charts_text_stays_text():
    label = '</text><script>"&\x00\ud800'
    bars = bar_chart(label, [BarRow(label, [Bar(3, 1, 5), Bar(0)], label)], series=[label, "b"], unit="<")
    for chart in (bars, column_chart(label, [label, "b", "c"], {label: [1, 0, 2]})):
        elements = list(ElementTree.fromstring(chart).iter())
        assert not any(element.tag.endswith("script") for element in elements)
        assert any("</text><script>" in (element.text or "") for element in elements)


def test_bars_are_as_long_as_their_values_and_an_empty_chart_is_valid():
    chart = ElementTree.fromstring(bar_chart("t", [BarRow("a", [Bar(10)]), BarRow("b", [Bar(40)])]))
    short, long = (float(box.get("width")) for box in chart.findall("{*}rect")[1:])
    assert long == pytest.approx(4 * short, rel=0.01)
    for empty in (bar_chart("t", []), column_chart("t", [], {})):
        assert ElementTree.fromstring(empty).find("{*}title").text == "t"
