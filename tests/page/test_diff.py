from hypothesis import given
from hypothesis import strategies as st

from failtrace.core.run import Run, Step, StepKind
from failtrace_collector.page.diff import diff_runs, diff_words


def changed(segments):
    return [segment.text for segment in segments if segment.changed]


def run_of(*turns):
    return Run("0", tuple(Step(n, agent, StepKind.MESSAGE, text) for n, (agent, text) in enumerate(turns)))


def test_changes_are_found_anywhere_in_a_long_text_and_the_rest_is_shortened():
    prose = "The room is quiet and the breakfast is good. " * 400
    before, after = diff_words(f"{prose}It costs 1,250.50 EUR.", f"{prose}It costs 1,205.50 USD.")
    assert (changed(before), changed(after)) == (["1,250.50 EUR"], ["1,205.50 USD"])
    assert sum(len(segment.text) for segment in before) < 400


@given(st.text("ab ,1\n", max_size=60), st.text("ab ,1\n", max_size=60))
def test_the_segments_spell_each_text_and_differ_only_where_marked(one, other):
    sides = diff_words(one, other)
    assert ["".join(segment.text for segment in side) for side in sides] == [one, other]
    assert len({"".join(segment.text for segment in side if not segment.changed) for side in sides}) == 1


def test_parallel_agents_may_swap_places_and_a_new_step_is_shown():
    original = run_of(("lead", "go"), ("a", "one"), ("b", "two"), ("lead", "sum 4"))
    replay = run_of(("lead", "go"), ("b", "two"), ("a", "one"), ("b", "again"), ("lead", "sum 3"))
    added, different = diff_runs(original, replay).rows
    assert (added.same_before, added.original, added.replay.index) == (3, None, 3)
    assert (changed(different.original.segments), changed(different.replay.segments)) == (["4"], ["3"])
