import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json, to_json
from failtrace.core.run import Mark, Outcome, Run, Step, StepKind
from failtrace.core.text import one_line, printable
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace.core.verdict import Evidence, Status, Suspect, Verdict

steps = st.builds(
    Step, st.integers(0, 99), st.text(), st.sampled_from(StepKind), st.text(), st.none() | st.text()
)


@given(st.lists(steps, max_size=5), st.text(), st.dictionaries(st.text(), st.text(), max_size=2))
def test_a_run_survives_json(history, task, instructions):
    run = Run("ab", tuple(history), task, instructions)
    assert from_json(Run, json.loads(json.dumps(to_json(run)))) == run


def test_what_strict_json_cannot_hold_is_replaced():
    suspect = Suspect("a\ud83e", 0, None, float("nan"), evidence=(Evidence("rule", 0, "\x00"),))
    written = json.dumps(Verdict("ab", Status.BLAMED, suspects=(suspect,)).public(), allow_nan=False)
    (read,) = json.loads(written)["suspects"]
    assert (read["who"], read["score"], read["evidence"][0]["quote"]) == ("a\ufffd", None, "\x00")


def test_a_record_from_another_release_is_read():
    assert from_json(Mark, {"outcome": "failed", "added_later": 1}) == Mark(Outcome.FAILED)


@pytest.mark.parametrize("value", [[], {}, {"outcome": "lost"}, {"outcome": "failed", "reason": 3}])
def test_a_wrong_record_is_refused_by_name(value):
    with pytest.raises(BadInput, match="not a valid Mark"):
        from_json(Mark, value)


@given(st.dictionaries(st.text(), st.text() | st.integers()))
def test_a_calls_arguments_read_back(arguments):
    assert read_arguments(write_call("tool", arguments)) == arguments
    assert write_call("tool", json.dumps(arguments)) == write_call("tool", arguments)


def test_terminal_controls_are_spelled_out():
    assert printable("a\x1b[2Jb\rc\u202ed\n\te") == "a\\x1b[2Jb\\rc\\u202ed\n\te"


def test_a_long_text_becomes_one_short_line():
    assert one_line("  one\n two   three", 9) == "one two …"
