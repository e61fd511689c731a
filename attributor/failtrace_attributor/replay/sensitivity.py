"""How much a run's outcome depends on what each agent says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from failtrace.core.answers import compare
from failtrace.core.errors import FailtraceError
from failtrace.core.plots import Bar, BarRow, bar_chart
from failtrace.core.replay import Action, CallKind, Change
from failtrace.core.run import Outcome, Step, StepKind
from failtrace_attributor.replay.faults import altered
from failtrace_attributor.replay.injection import expect_own_answer
from failtrace_attributor.replay.replayer import Replay, Replayer

PERTURBATIONS = ("drop", "alter", "resample")
COLUMNS = (*PERTURBATIONS, "control")


@dataclass
class Effect:
    trials: int = 0
    changed: int = 0
    unfinished: int = 0


@dataclass
class Sensitivity:
    agent: str
    effects: dict[str, Effect] = field(default_factory=lambda: {name: Effect() for name in COLUMNS})
    dependence: float | None = None
    """The share of perturbed replays whose outcome changed, less that of the controls."""


def measure(replayer: Replayer, trials: int, warn: Callable[[str], None]) -> list[Sensitivity]:
    """The agent on which most depends comes first."""
    original, run = replayer.original, replayer.original.run
    expect_own_answer(replayer)
    rows, problems, random = [], [], Random(run.task)
    for agent in run.agents:
        row = Sensitivity(agent)
        rows.append(row)
        own = [step for step in reversed(run.steps) if step.agent == agent and original.can_change(step)]
        # What an agent hands on matters most, so its messages come first, the last one first.
        outputs = [step for step in own if step.kind is not StepKind.TOOL_RESULT]
        outputs.sort(key=lambda step: step.kind is StepKind.TOOL_CALL)
        for name, effect in row.effects.items():
            changes = []
            for trial in range(trials):
                choices = [change for step in outputs if (change := _change(replayer, step, name, random))]
                changes += [choices[trial % len(choices)]] if choices else []
            for replay in replayer.experiments(changes):
                effect.trials += replay.counts
                effect.unfinished += not replay.counts
                effect.changed += replay.counts and _differs(replayer, replay)
                if not replay.counts:
                    problems.append(str(replay.problem))
        row.dependence = _dependence(row)
    if all(row.dependence is None for row in rows):
        raise FailtraceError(
            f"no perturbation could be replayed: {next(iter(problems), 'no step can change')}"
        )
    if problems:
        warn(f"{len(problems)} replays could not finish, and are not counted. The first: {problems[0]}")
    return sorted(rows, key=lambda row: -(row.dependence or 0))


def plot(rows: list[Sensitivity]) -> str:
    """A bar can show no gap, so a perturbation that was never replayed gets no row."""
    bars = [
        BarRow(name, [Bar(round(100 * effect.changed / effect.trials))], section=row.agent)
        for row in rows
        for name, effect in row.effects.items()
        if effect.trials
    ]
    return bar_chart("Replays in which the outcome changed", bars, maximum=100, unit="%")


def _change(replayer: Replayer, step: Step, name: str, random: Random) -> Change | None:
    original = replayer.original
    if name == "alter":
        text = altered(step, random)
        return original.change(step, Action.REPLACE, text) if text else None
    if name == "resample" and original.calls[step.span_id or ""].kind is not CallKind.MODEL:
        return None
    return original.change(step, {"drop": Action.DROP, "resample": Action.LIVE, "control": Action.KEEP}[name])


def _differs(replayer: Replayer, replay: Replay) -> bool:
    """A failed run can also change by failing with another answer."""
    before, after = replayer.original.by_rules, replay.run
    if after is None:
        return before.outcome is not Outcome.FAILED or before.answer is not None
    if before.outcome is Outcome.PASSED:
        return after.outcome is not Outcome.PASSED
    if (before.outcome is Outcome.FAILED) != (after.outcome is Outcome.FAILED):
        return True
    if not (before.answer and after.answer):
        return bool(before.answer) != bool(after.answer)
    return compare(after.answer, before.answer) is not Outcome.PASSED


def _dependence(row: Sensitivity) -> float | None:
    perturbed, control = [row.effects[name] for name in PERTURBATIONS], row.effects["control"]
    trials = sum(effect.trials for effect in perturbed)
    if not trials:
        return None
    noise = control.changed / control.trials if control.trials else 0.0
    return round(max(0.0, sum(effect.changed for effect in perturbed) / trials - noise), 2)
