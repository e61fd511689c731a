"""Blame that reaches back into a conversation's earlier turns."""

import re

import pytest

from failtrace.core.blame import BLAMED, FAILED_RUN
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.verdict import Category, Evidence, Suspect, Verdict
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.conversation import MOST_TURNS, Conversation, earlier_turns
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.database import open_database
from failtrace_collector.store.forwarding import current_blame
from tests.support.cli import failtrace
from tests.support.genai import Tracer, text

TURNS = [
    ("What does the brass lamp cost?", "Good choice! The brass lamp costs **65 EUR**."),
    ("Do you deliver on Saturdays?", "We do, and delivery is free."),
    ("Then I take one. What do I owe?", "That comes to **65 EUR**, delivery included."),
]


def chat(turns=TURNS, conversation="chat-1", tracer=None):
    """The clerk misreads 56 as 65 in the first turn, and repeats it in the last."""
    tracer, history = tracer or Tracer(), []
    for asked, said in turns:
        history.append(text("user", asked))
        with tracer.workflow({"gen_ai.conversation.id": conversation}, asked), tracer.agent("clerk"):
            if len(history) == 1:
                tracer.uses("price", "Brass lamp: 56 EUR", item="brass lamp")
            tracer.chat(said, history)
        history.append(text("assistant", said))
    return tracer


@pytest.fixture
def database(tmp_path):
    with open_database(str(tmp_path / "runs.duckdb")) as opened:
        yield opened


def test_blame_lands_on_the_span_of_the_turn_where_the_mistake_began(database):
    tracer = chat()
    first, _, last = tracer.runs()
    database.add(Batch(chat(TURNS[1:], "chat-2", tracer).spans))
    database.mark(last.trace_id, Mark(Outcome.FAILED, "56 EUR"))

    verdict = Attributor(AttributionSettings(), database).revise(database.run(last.trace_id))

    assert (verdict.who, verdict.when, verdict.span_id) == ("clerk", 1, last.steps[1].span_id)
    origin = verdict.origin
    assert (origin.trace_id, origin.when, origin.span_id) == (first.trace_id, 3, first.steps[3].span_id)
    blame = current_blame(database, first.trace_id)
    assert (blame.span_id, blame.guilty[BLAMED], blame.guilty[FAILED_RUN]) == (
        origin.span_id,
        True,
        last.trace_id,
    )

    database.mark(last.trace_id, Mark(Outcome.PASSED))
    assert current_blame(database, first.trace_id).guilty == {}


def test_the_terminal_shows_the_step_where_the_mistake_began(tmp_path):
    tracer, db = chat(), str(tmp_path / "runs.duckdb")
    with open_database(db) as database:
        database.add(Batch(tracer.spans))
        database.mark(last := tracer.runs()[-1].trace_id, Mark(Outcome.FAILED, "56 EUR"))
    for command in ("attribute", "show"):
        shown = failtrace(command, last, "--db", db).stdout
        assert re.search(r"In that turn:\n.*Brass lamp: 56 EUR\n> +3 .*Good choice!", shown)


def test_a_verdict_is_put_back_into_each_turns_own_numbers():
    *earlier, last = chat().runs()
    conversation = Conversation(earlier, last)
    joined = conversation.joined
    assert [step.index for step in joined.steps] == list(range(8))
    assert joined.steps[7].depends_on == (5, 6)

    def blaming(number):
        quotes = [Evidence("rule", 2, "56"), Evidence("rule", 7, "65")]
        suspect = Suspect.at(joined.steps[number], 0.5, evidence=quotes)
        why = "Step 7 repeats step 3."
        return conversation.localised(
            Verdict.blaming(joined, [suspect], method="m", why=why, category=Category.OTHER)
        )

    assert (blaming(7).when, blaming(7).origin) == (1, None)
    assert (blaming(5).origin.trace_id, blaming(5).origin.when) == (earlier[1].trace_id, 1)
    assert blaming(3).why == f"Step 1 repeats step 3 of turn {earlier[0].trace_id[:8]}."
    assert blaming(3).suspects[0].evidence == (Evidence("rule", 1, "65"),)


def test_only_the_latest_earlier_turns_of_the_same_conversation_are_seen():
    tracer = chat([(f"Question {number}?", f"Reply {number}.") for number in range(MOST_TURNS + 4)])
    runs = chat(TURNS, "chat-2", tracer).runs()
    assert earlier_turns(runs[MOST_TURNS + 2], runs) == runs[2 : MOST_TURNS + 2]
    assert earlier_turns(runs[-1], runs) == runs[-3:-1]
