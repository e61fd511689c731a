"""Replies are read in whatever shape they come, and never guessed at."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failtrace_attributor.judge.answers import (
    InvalidReply,
    read_culprit,
    read_decisive,
    read_half,
    read_opinion,
    step_number,
)
from failtrace_attributor.judge.reply_parser import ParsedReply
from tests.support.judges import blame, hotel, run_of
from tests.support.needs import shared

RUN = hotel()


def test_every_recorded_reply_that_holds_an_agent_and_a_step_is_read():
    rows = map(json.loads, shared("data/judge-replies/replies.jsonl").read_bytes().splitlines())
    read = 0
    for reply in (row["reply"] for row in rows if row["method"] == "all-at-once"):
        plain = reply.replace("*", "")
        agent, step = re.search(r"Agent Name: *(\w+)", plain), re.search(r"Step Number: *(\d+)", plain)
        fields = ParsedReply(reply)
        if agent and step:
            # The recorded judges counted steps in their own way, so each gets a run that fits its answer.
            run = run_of(("someone", ""), (agent[1], ""), first=int(step[1]) - 1)
            assert read_culprit(fields, run) == run.steps[1], reply
            assert len(read_opinion(fields).reason) > 20, reply
            read += 1
        else:
            assert step_number(fields.get("step")) is None, reply
    assert read == 234


@pytest.mark.parametrize(
    "reply",
    [
        blame(),
        blame("Accountant", "2"),
        f"Here it is:\n```json\n{blame()}\n```\nHope that helps {{sic}}.",
        f"My verdict is {blame()}, as asked.",
        f"<think>Perhaps\n{blame('planner', 1)}</think>\n{blame()}",
        f"Agent: planner\nStep: 1</think>{blame()}",
        f"{blame('planner', 1)}\nOn second thought:\n{blame()}",
        blame(reason="It leaked a <think> tag."),
        '{"verdict": {"who": "accountant", "when": 2}}',
        '{"tests": [{"suspect": 1}],\n "agent": "accountant",\n "step": 2,\n}',
        "**Agent Name:** accountant\n**Step Number: 2**\n**Reason**: wrong",
        "1. **Agent**: `accountant` (the second)\n2. **Step**: Step 2 (its first reply)",
        "### Agent Name\naccountant\n\n### Step Number\n2\n",
        "Agent: accountant, Step: 2, Reason: wrong sum",
        'Agent Name: accountant\nStep Number: 2\nReason: it wrote {"agent": "planner", "step": 1} there',
        "Agent: accountant\nStep: 2\nOther suspects:\n- Agent: planner\n- Step: 1",
        "The accountant is responsible: at step 2 it got the product wrong.",
        "Step 1 is fine. The decisive mistake is in step 2, by the accountant. Step 3 repeats it.",
    ],
)
def test_the_culprit_is_found_in_any_shape(reply):
    assert read_culprit(ParsedReply(reply), RUN) == RUN.step(2)


@pytest.mark.parametrize(
    "reply",
    [
        blame(step=True),
        blame(step=2.5),
        blame(step=[2, 3]),
        blame(step=None),
        blame(step="2 or 3"),
        blame(step="2-3"),
        blame("account"),
        blame("accountant_2"),
        blame("user", 0),
        "The accountant did it.",
        "The writer went wrong at step 2.",
        "The accountant made no mistake in step 2.",
        "The accountant erred in step 2 or the writer in step 3.",
    ],
)
def test_a_doubtful_answer_is_invalid(reply):
    with pytest.raises(InvalidReply):
        read_culprit(ParsedReply(reply), RUN)


def test_agents_with_like_names_are_kept_apart():
    run = run_of(("Coder", ""), ("Coder_2", ""), ("coder", ""))
    assert [read_culprit(ParsedReply(blame(step.agent, step.index)), run) for step in run.steps] == list(
        run.steps
    )
    with pytest.raises(InvalidReply, match="did not take step 1"):
        read_culprit(ParsedReply(blame("Coder", 1)), run)


@pytest.mark.parametrize("reply", [blame("none", 0), blame(None, None), "Agent Name: None\nStep Number: N/A"])
def test_a_judge_may_blame_nobody(reply):
    assert read_culprit(ParsedReply(reply), RUN) is None


@pytest.mark.parametrize(
    ("reply", "decisive"),
    [
        ('{"decisive": true}', True),
        ('{"decisive": "no", "reason": "Yes, it is fine."}', False),
        ("1. Yes.\n2. Reason: the sum is wrong", True),
        ("**No.** The step is sound.", False),
        ("No error found.", False),
        ("Error found.\nAgent Name: accountant\nStep Number: 2", True),
        ("The sum is off.\n\n**Answer:** Yes", True),
        ("The sum is right.\nNo", False),
        (blame("writer", 3), False),
    ],
)
def test_yes_and_no_are_found_in_any_shape(reply, decisive):
    assert read_decisive(ParsedReply(reply), RUN, RUN.step(2)) is decisive


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ('{"half": "first"}', 1),
        ('{"half": "lower"}', 2),
        ("upper half", 1),
        ("**Lower half.** The upper half is clean.", 2),
        ("First, I read it all. The mistake is in the second half.", 2),
        ("The first half looks fine. The error lies in the second half.", 2),
        ("It is in the first half, not the second half.", 1),
        ("The second half is not at fault.\nAnswer: first", 1),
        (blame(), 2),
    ],
)
def test_a_half_is_found_in_any_shape(reply, index):
    assert read_half(ParsedReply(reply), RUN, RUN.steps[1:2], RUN.steps[2:])[0].index == index


@pytest.mark.parametrize(
    "reply", ["Maybe.", "No idea.", "Yes or no?", "Either the first half or the second half."]
)
def test_an_unclear_choice_is_invalid(reply):
    with pytest.raises(InvalidReply):
        read_half(ParsedReply(reply), RUN, RUN.steps[1:2], RUN.steps[2:])
    with pytest.raises(InvalidReply):
        read_decisive(ParsedReply(reply), RUN, RUN.step(2))


def test_the_rest_of_an_answer_is_read_from_labelled_lines():
    opinion = read_opinion(
        ParsedReply(
            "**Reason:** Bad sum.\nIt spread.\n**Category:** Wrong calculation\n**Confidence:** 85%\n"
            "**Correction:** Say 600.\n**Other suspects:** 3, 1"
        )
    )
    assert (opinion.reason, opinion.category) == ("Bad sum. It spread.", "wrong_calculation")
    assert (opinion.confidence, opinion.fix, opinion.other_suspects) == (0.85, "Say 600.", (3, 1))


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9), st.lists, max_leaves=3
)
KEYS = st.sampled_from(
    ["agent", "step", "reason", "confidence", "category", "fix", "quote", "other_suspects"]
)


@given(st.text() | st.dictionaries(KEYS, ANY_JSON).map(json.dumps))
def test_any_reply_gives_an_answer_or_is_invalid(reply):
    assert 0 <= read_opinion(ParsedReply(reply)).confidence <= 1
    with suppress(InvalidReply):
        assert read_culprit(ParsedReply(reply), RUN) in (None, *RUN.steps[1:])
