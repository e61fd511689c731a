"""Guesses that read nothing of what was said. A method has to beat them to be worth its cost."""

import random
from collections import Counter
from collections.abc import Sequence

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.verdict import Category, Suspect, Verdict
from failtrace_attributor.method import Context

_RANKED = 5


def random_step(run: Run, context: Context) -> Verdict:
    """Seeded by the run, so that a benchmark repeats."""
    steps = _actions(run)
    random.Random(run.trace_id).shuffle(steps)
    return _guess(run, steps, "random", "a step drawn at random")


def first_agent(run: Run, context: Context) -> Verdict:
    return _guess(run, _of_first_speaker(_actions(run)), "first-agent", "the first step of the first agent")


def last_agent(run: Run, context: Context) -> Verdict:
    return _guess(
        run, _of_first_speaker(_actions(run)[::-1]), "last-agent", "the last step of the last agent"
    )


def most_errors(run: Run, context: Context) -> Verdict:
    erring = {step.index: step for step in (_caller(run, step) for step in run.steps if step.error)}
    counts = Counter(step.agent for step in erring.values())
    ranked = sorted(erring.values(), key=lambda step: -counts[step.agent])
    return _guess(run, ranked, "most-errors", "the first error of the agent with the most errors")


def _actions(run: Run) -> list[Step]:
    return [step for step in run.steps if step.kind not in (StepKind.TASK, StepKind.TOOL_RESULT)]


def _of_first_speaker(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.agent == steps[0].agent]


def _caller(run: Run, step: Step) -> Step:
    if step.kind is StepKind.TOOL_RESULT and step.depends_on and step.depends_on[-1] in run.positions:
        return run.step(step.depends_on[-1])
    return step


def _guess(run: Run, ranked: Sequence[Step], method: str, rule: str) -> Verdict:
    if not ranked:
        return Verdict.inconclusive(
            run, (), method=method, why=f"This baseline blames {rule}; there is none."
        )
    chance = 1 / max(len(_actions(run)), 1)
    suspects = [Suspect.at(step, chance, cause=step is ranked[0]) for step in ranked[:_RANKED]]
    why = f"This is {rule}: a baseline's guess, with no evidence."
    return Verdict.blaming(run, suspects, method=method, why=why, category=Category.OTHER)
