"""Trace text is untrusted: nothing in it may stop the analysis or put words in a quote."""

import json
import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.attribution_speed import HOSTILE, hostile_run
from failtrace.core.run import Outcome
from failtrace_attributor.evidence import analyse
from tests.support.scripts import TUNED_ON, scenarios

RUNS = [scenario.run() for name in TUNED_ON for scenario in scenarios(name)]
ODD = [
    *("0", "-0", "1e999", "9" * 400, "0.000000000000000001", "NaN", "Infinity", "true", "null", "[]", "{}"),
    *("\u0663\u0664", "\u00b2", "\u0130", "\u017fep", "\ud83e", "\x00", "(", "\\", "\\1", '"', "*", "", " "),
    *("31 February", "2027-99-99", "99/99/2027", "23:59", "UTC+99", "100%", "0%", "1,2,3", "1..2", "\n"),
]


def mutated(run, choose):
    """The run with some of its words and numbers replaced by odd ones, and perhaps a step left out."""

    def spoil(text):
        return re.sub(r"\w+", lambda word: choose(ODD) if choose(range(8)) == 7 else word[0], text)

    steps = [replace(step, content=spoil(step.content)) for step in run.steps if choose(range(12)) < 11]
    return replace(
        run,
        steps=tuple(steps),
        task=steps[0].content if steps else "",
        answer=steps[-1].content if run.answer and steps else None,
        expected=spoil(run.expected or "") or None,
    )


def check(run, similar=()):
    analysis = analyse(run, similar)
    verdict = analysis.verdict("backtrack")
    json.dumps(verdict.public(), allow_nan=False)
    assert 0 <= verdict.confidence <= 1
    for suspect in verdict.suspects:
        assert analysis.path(suspect.when)[0] == suspect.when
        assert all(map(math.isfinite, analysis.features[suspect.when].values()))
        for evidence in suspect.evidence:
            step = run.step(evidence.when)
            assert evidence.quote in step.content or evidence.quote in (step.error or "")


@settings(max_examples=150)
@given(st.integers(0, len(RUNS) - 1), st.randoms(use_true_random=True))
def test_odd_values_anywhere_leave_a_sound_verdict(number, random):
    check(mutated(RUNS[number], random.choice), [replace(RUNS[number], outcome=Outcome.PASSED)])


@pytest.mark.parametrize("name", HOSTILE)
def test_text_made_to_trap_a_pattern_is_read(name):
    check(hostile_run(HOSTILE[name], 3000))
