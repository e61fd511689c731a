"""Which verdict stands on a run, its history, and undo."""

from dataclasses import replace

import pytest

from failtrace.core.errors import BadInput
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.run import Mark, Outcome
from failtrace.core.store import RunQuery, undoable
from failtrace.core.verdict import BlameOrigin, Category, Certainty
from failtrace.core.verification import Trial, Verification
from failtrace_collector.store import runs, verdicts
from tests.support.stored import blame, settle, span_id, team, trace_id, work_off

CORRECTION = Label((Cause("", 1, "Five nights, not four."),))


def replayed(verdict, verified=True):
    trial = Trial(verdict.when, "That is 480 EUR.", "rule", 5, 5 if verified else 0, 5, 0)
    return replace(verdict, verification=Verification(verified, verdict.when if verified else None, (trial,)))


def standing(database, run_id):
    """The blamed agent and the certainty, on which the verdict, the list and the spans must agree."""
    review, listed = database.review(run_id), database.summaries(RunQuery(text=run_id))[0]
    row = database.engine.read(lambda session: runs.of_trace(session, run_id))
    on_span = verdicts.blame_of(row).guilty
    verdict = database.verdict(run_id)
    assert (review.verdict, review.summary) == (verdict, listed)
    result = (verdict.who, verdict.certainty) if verdict else (None, None)
    assert (listed.who, listed.certainty) == result
    assert (on_span.get("failtrace.blame.agent"), on_span.get("failtrace.blame.certainty")) == result
    return result


def test_a_label_stands_over_a_proof_and_a_proof_over_later_verdicts(database):
    run = database.run(settle(database, team(1)))
    database.save_verdict(blame(run, "writer"))
    assert standing(database, run.trace_id) == ("writer", Certainty.LEAD)
    database.save_verdict(replayed(blame(run)))
    database.save_verdict(blame(run, "writer"))
    assert standing(database, run.trace_id) == ("accountant", Certainty.PROVEN)
    assert database.review(run.trace_id).latest.who == "writer"

    database.save_label(run.trace_id, CORRECTION)
    database.save_verdict(blame(run, "writer"))
    assert standing(database, run.trace_id) == ("planner", Certainty.FIRM)
    verdict = database.verdict(run.trace_id)
    assert (verdict.why, verdict.span_id, verdict.method) == ("Five nights, not four.", span_id(110), "label")

    database.undo(run.trace_id)
    assert standing(database, run.trace_id) == ("accountant", Certainty.PROVEN)
    assert not database.summary(run.trace_id).labelled


def test_confirming_a_proof_keeps_it(database):
    run = database.run(settle(database, team(1)))
    database.save_verdict(proof := replayed(blame(run)))
    database.save_label(run.trace_id, Label((Cause("accountant", 2),)))
    verdict = database.verdict(run.trace_id)
    assert (verdict.certainty, verdict.why) == (Certainty.PROVEN, proof.why)
    assert verdict.category is Category.WRONG_CALCULATION
    assert verdict.suspects[0].evidence == proof.suspects[0].evidence


def test_a_confirmed_lead_no_longer_reads_as_doubtful(database):
    run = database.run(settle(database, team(1)))
    database.save_verdict(lead := replace(blame(run, why="Nothing shows a fault."), category=Category.OTHER))
    for why, shown in ((lead.why, "A person named this step as the cause."), ("Bad sum.", "Bad sum.")):
        database.save_label(run.trace_id, Label((Cause("accountant", 2, why),)))
        verdict = database.verdict(run.trace_id)
        assert (verdict.why, verdict.confidence, verdict.certainty) == (shown, 1.0, Certainty.FIRM)


def test_a_proof_outlives_marks(database):
    run = database.run(settle(database, team(1)))
    proof = replayed(blame(run))
    database.save_verdict(proof)
    database.mark(run.trace_id, Mark(Outcome.FAILED, reason="too dear"))
    assert database.summary(run.trace_id).status == "blamed"
    work_off(database)
    assert database.verdict(run.trace_id) == proof

    database.mark(run.trace_id, Mark(Outcome.FAILED, "480 EUR"))
    assert database.verdict(run.trace_id) == proof


def test_a_proof_outlives_failed_replays_but_not_another_expected_answer(database):
    run_id = settle(database, team(1))
    database.mark(run_id, Mark(Outcome.FAILED, "480 EUR"))
    run = database.run(run_id)
    database.save_verdict(proof := replayed(blame(run)))
    database.mark(run.trace_id, Mark(Outcome.FAILED, "600 EUR"))
    work_off(database)
    assert standing(database, run.trace_id) == ("accountant", Certainty.LEAD)
    database.undo(run.trace_id)
    assert standing(database, run.trace_id) == ("accountant", Certainty.PROVEN)
    database.save_verdict(replayed(blame(run), verified=False))
    assert database.verdict(run.trace_id) == proof
    database.mark(run.trace_id, Mark(Outcome.FAILED, ""))
    assert database.verdict(run.trace_id) == proof
    database.save_verdict(replayed(blame(run, "writer")))
    assert standing(database, run.trace_id) == ("writer", Certainty.PROVEN)


def test_nothing_stands_while_the_run_is_passed(database):
    run = database.run(settle(database, team(1)))
    database.save_label(run.trace_id, CORRECTION)
    database.mark(run.trace_id, Mark(Outcome.PASSED))
    database.save_verdict(replayed(blame(run)))
    assert standing(database, run.trace_id) == (None, None)
    database.mark(run.trace_id, Mark(Outcome.FAILED))
    assert standing(database, run.trace_id) == ("planner", Certainty.FIRM)


def test_undoing_a_mark_brings_the_verdict_back_with_no_new_job(database):
    run_id = settle(database, team(1))
    work_off(database)
    before = database.verdict(run_id)
    database.mark(run_id, Mark(Outcome.PASSED))
    database.undo(run_id)
    assert database.verdict(run_id) == before
    assert standing(database, run_id) == ("accountant", Certainty.LEAD)
    assert work_off(database) == []


def test_labelling_fails_the_run_and_one_undo_takes_back_both(database):
    run_id = settle(database, team(1, None))
    imported = Label((Cause("writer", 3),), LabelSource.IMPORTED, "question-7")
    database.save_label(run_id, imported)
    assert standing(database, run_id) == (None, None)

    database.save_label(run_id, CORRECTION)
    assert database.run(run_id).outcome is Outcome.FAILED
    assert database.label(run_id).question_id == "question-7"
    assert database.similar_runs("shop", "quote", 5) == []

    database.undo(run_id)
    assert (database.run(run_id).outcome, database.label(run_id)) == (Outcome.UNKNOWN, imported)
    assert [entry.undone for entry in database.history(run_id)] == [False, True]
    with pytest.raises(BadInput, match="no mark or label to undo"):
        database.undo(run_id)
    with pytest.raises(BadInput, match="no step 9"):
        database.save_label(run_id, Label((Cause("", 9),)))


def test_an_undo_is_refused_if_someone_else_has_spoken_since(database):
    run_id = settle(database, team(1, None))
    database.mark(run_id, Mark(Outcome.FAILED))
    seen = undoable(database.history(run_id))
    database.save_label(run_id, CORRECTION)
    with pytest.raises(BadInput, match="since"):
        database.undo(run_id, seen.created_at)
    assert database.label(run_id)


def test_an_earlier_turn_learns_of_the_verdicts_that_began_in_it(database):
    first, later = settle(database, team(1, None)), database.run(settle(database, team(2)))
    origin = BlameOrigin(first, "planner", 1, span_id(110))

    def seen():
        found = database.engine.read(lambda session: verdicts.from_later_turns(session, [first]))
        revision = database.engine.read(lambda session: runs.of_trace(session, first)).revision
        return [(one.trace_id, one.origin) for one in found.get(first, [])], revision

    database.save_verdict(replace(blame(later), origin=origin))
    assert seen() == ([(later.trace_id, origin)], 1)
    assert database.summary(later.trace_id).origin == origin
    for tags in ({"failtrace.blamed": "true"}, {"failtrace.blame.certainty": "lead"}):
        assert database.search_traces(tags=tags) == [later.trace_id, first]
    assert database.search_traces(tags={"failtrace.blame.certainty": "proven"}) == []
    database.mark(later.trace_id, Mark(Outcome.PASSED))
    assert seen() == ([], 2)


def test_unknown_runs_are_ranked_by_risk_until_a_new_model_comes(database):
    for number, outcome in ((1, None), (2, None), (3, None), (4, "failed")):
        settle(database, team(number, outcome))

    def listed(**query):
        return [(int(run.trace_id[:4], 16), run.risk) for run in database.summaries(RunQuery(**query))]

    database.save_risks({trace_id(1): 0.9, trace_id(2): 0.25, trace_id(4): 0.5})
    assert listed(by_risk=True) == [(1, 0.9), (2, 0.25), (4, None), (3, None)]
    assert listed(needs_risk=True) == [(3, None)]
    database.mark(trace_id(1), Mark(Outcome.PASSED))
    assert database.summary(trace_id(1)).risk is None
    database.save_risk_model("another service", "{}")
    assert listed(needs_risk=True) == [(3, None)]
    database.save_risk_model("shop", "{}")
    assert listed(needs_risk=True) == [(3, None), (2, None)]
    assert (database.risk_model("shop"), database.model("shop")) == ("{}", None)
