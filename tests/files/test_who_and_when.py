import json
from dataclasses import replace

import pytest

from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.records import to_json
from failtrace.core.run import Outcome, StepKind
from failtrace_collector.dialects.logged import details
from failtrace_collector.files import find_files, read, who_and_when
from tests.support.captures import FAULTY, capture_files
from tests.support.logs import ROWS, WHO_AND_WHEN, only_run
from tests.support.needs import shared


def test_names_in_roles_become_agents_and_hand_offs():
    loaded = read(WHO_AND_WHEN)
    (run,) = loaded.runs
    assert [(step.agent, step.kind, step.recipient) for step in run.steps[:4]] == [
        ("human", StepKind.TASK, None),
        ("Lead", StepKind.MESSAGE, None),
        ("Lead", StepKind.HANDOFF, "PriceFinder"),
        ("PriceFinder", StepKind.MESSAGE, None),
    ]
    assert (run.answer, run.expected, run.outcome) == ("500", "600", Outcome.FAILED)
    cause = Cause("PriceFinder", 3, "It multiplies wrongly.", run.step(3).span_id)
    assert loaded.labels == {run.trace_id: Label((cause,), LabelSource.IMPORTED, "q1")}


def test_a_terminal_gives_tool_results_with_their_errors():
    outputs = [
        "exitcode: 0 (execution succeeded)\nError: 0.1",
        "exitcode: 1 (execution failed)\nKeyError: 'a'",
    ]
    history = [{"role": "user", "name": "Coder", "content": "Error: is what it may say"}]
    history += [{"role": "user", "name": "Computer_terminal", "content": output} for output in outputs]
    run = only_run({"question": "q", "history": history, "system_prompt": {"Coder": "Write code."}})
    assert [(step.kind, step.error) for step in run.steps] == [
        (StepKind.MESSAGE, None),
        (StepKind.TOOL_RESULT, None),
        (StepKind.TOOL_RESULT, "KeyError: 'a'"),
    ]
    assert run.instructions == {"Coder": "Write code."}


def test_the_run_does_not_depend_on_its_label():
    other = {
        **WHO_AND_WHEN,
        "mistake_agent": "Lead",
        "mistake_step": 1,
        "mistake_reason": "",
        "question_ID": "x",
    }
    assert only_run(other) == only_run(WHO_AND_WHEN)


@pytest.mark.parametrize("step", ["5", "-1", "soon", None])
def test_a_label_outside_the_history_is_left_out_with_a_warning(step):
    loaded = read({**WHO_AND_WHEN, "mistake_step": step})
    assert (len(loaded.runs), loaded.labels) == (1, {})
    assert "no step of the history" in loaded.warnings[0]


def test_all_labelled_files_load_with_their_numbers_and_read_back_unchanged():
    paths = find_files([shared("data/who-and-when"), shared("data/agentrx")])
    ids = set()
    for path in paths:
        document, loaded = json.loads(path.read_bytes()), read(path)
        (run,) = loaded.runs
        label = loaded.labels[run.trace_id]
        assert [step.index for step in run.steps] == list(range(len(document["history"]))), path
        assert label.causes[0].when == int(document["mistake_step"]), path
        assert label.causes[0].who in run.agents, path
        assert (run.outcome, loaded.warnings) == (Outcome.FAILED, []), path
        again = read(who_and_when.write(run, label))
        assert (again.runs, again.labels) == ([run], loaded.labels), path
        ids.add(run.trace_id)
    assert len(ids) == len(paths) == 213


def test_the_export_counts_from_zero_and_reads_back_with_the_own_numbers():
    run = only_run(ROWS)
    causes = tuple(Cause(run.step(n).agent, n, "why", run.step(n).span_id, "other") for n in (3, 1))
    label = Label(causes, LabelSource.INJECTED, "q")
    document = who_and_when.write(run, label)
    assert (document["mistake_step"], document["history"][2]["name"]) == ("2", "accountant")
    again = read(json.dumps(document).encode())
    assert (again.runs, again.labels) == ([run], {run.trace_id: label})


def test_an_export_without_a_label_has_no_mistake_fields():
    assert not [key for key in who_and_when.write(only_run(ROWS)) if key.startswith("mistake")]


def test_a_label_follows_its_span_when_steps_have_moved():
    run = only_run(ROWS)
    label = Label((Cause("accountant", 1, span_id=run.step(3).span_id),))
    assert who_and_when.write(run, label)["mistake_step"] == "2"


def test_edits_to_an_export_count():
    document = who_and_when.write(only_run(WHO_AND_WHEN))
    document["history"][3]["content"] = "3 * 200 = 600"
    run = only_run({**document, "is_correct": True})
    assert (run.step(3).content, run.outcome, run.symptom) == ("3 * 200 = 600", Outcome.PASSED, None)


@pytest.mark.parametrize("name", FAULTY)
def test_a_traced_run_reads_back_the_same_under_new_ids(name):
    run = only_run(capture_files(name)[0])
    again = only_run(who_and_when.write(run))
    assert again.trace_id != run.trace_id, "or importing it would mix its spans into the real trace"
    assert details(again, ["steps"]) == details(run, ["steps"])
    assert [to_json(replace(s, span_id=None)) for s in again.steps] == [
        to_json(replace(s, span_id=None)) for s in run.steps
    ]
