"""How a run is spaced, coloured or named says nothing of who is to blame."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from failtrace.core.run import StepKind
from failtrace_attributor.evidence import analyse
from tests.support.scripts import HELD_OUT, TUNED_ON, scenarios

RUNS = [scenario.run() for name in (*TUNED_ON, *HELD_OUT, "sound_runs") for scenario in scenarios(name)]
DISGUISES = [
    lambda text: text + " " * 600,
    lambda text: "\n" * 40 + text + " \t\n" * 2000,
    lambda text: f"\x1b[1;32m{text}\x1b[0m",
    lambda text: text.replace(" ", " \x1b[38;5;208m"),
    lambda text: text.replace("\n", "  \r\n\n"),
    lambda text: text,
]
NAMES = ["Orchestrator", "WebSurfer", "Verifier", "assistant", "Computer_terminal", "x", "Prüfer", "agent 7"]


def disguised(run, random):
    names = dict(zip(run.agents, random.sample(NAMES, len(NAMES)), strict=False))
    names.pop("user", None)  # What a person says is given, and is never blamed.

    def disguise(text):
        return text and random.choice(DISGUISES)(text)

    steps = tuple(
        replace(
            step,
            agent=step.agent if step.kind is StepKind.TASK else names.get(step.agent, step.agent),
            recipient=names.get(step.recipient, step.recipient),
            content=disguise(step.content),
            error=disguise(step.error),
        )
        for step in run.steps
    )
    return replace(run, steps=steps, task=disguise(run.task), answer=disguise(run.answer))


def substance(run):
    verdict = analyse(run).verdict("backtrack")
    suspects = [(suspect.when, suspect.score, suspect.cause) for suspect in verdict.suspects]
    return verdict.status, verdict.certainty, verdict.category, bool(verdict.fix), suspects


@settings(max_examples=500)
@given(st.integers(0, len(RUNS) - 1), st.randoms(use_true_random=True))
def test_padding_colour_and_names_change_no_verdict(number, random):
    assert substance(disguised(RUNS[number], random)) == substance(RUNS[number])
