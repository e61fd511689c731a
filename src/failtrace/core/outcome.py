"""Whether a run has failed. Most failed runs carry no error, so an error is only one rule of several."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from failtrace.core.answers import compare
from failtrace.core.run import Mark, Outcome, Run, Step, StepKind, Symptom, SymptomKind
from failtrace.core.text import one_line

_REPEATS = 3
"""Twice is a retry."""
_LONGEST_CYCLE = 12

_Decision = tuple[Outcome, Symptom | None]


def decide(run: Run, mark: Mark | None = None) -> Run:
    """Apply the rules in order. The outcome that `run` comes with is what its trace or log said."""
    # A mark with an empty expected answer clears it.
    expected = (mark.expected or None) if mark and mark.expected is not None else run.expected
    outcome, symptom = (
        _by_person(run, mark, expected)
        or _by_program(run)
        or _by_rules(run, expected)
        or _by_judge(run, mark)
    )
    if (outcome, symptom, expected) == (run.outcome, run.symptom, run.expected):
        return run
    return replace(run, outcome=outcome, symptom=symptom, expected=expected)


def expecting(run: Run, expected: str | None) -> Run:
    """The run, decided again for this once with the answer that it should have given."""
    return run if expected is None else decide(run, Mark(Outcome.UNKNOWN, expected))


def without_expected(run: Run) -> Run:
    """The run as it would look to someone who does not know the right answer."""
    symptom, blind = run.symptom, replace(run, expected=None)
    if symptom and symptom.kind is SymptomKind.WRONG_ANSWER:
        return decide(replace(blind, outcome=Outcome.UNKNOWN, symptom=None), None)
    if symptom and symptom.kind is SymptomKind.REPORTED and run.expected and run.expected in symptom.text:
        return replace(blind, symptom=replace(symptom, text="the run was reported as failed"))
    return blind


def _by_person(run: Run, mark: Mark | None, expected: str | None) -> _Decision | None:
    if mark is None or mark.by_judge or mark.outcome is Outcome.UNKNOWN:
        return None
    if mark.outcome is Outcome.PASSED:
        return Outcome.PASSED, None
    _, seen = _by_program(run) or _by_rules(run, expected) or (None, None)
    text = mark.reason or (seen.text if seen else "marked as failed")
    return Outcome.FAILED, Symptom(SymptomKind.REPORTED, text, seen.when if seen else _end(run))


def _by_program(run: Run) -> _Decision | None:
    """A run that only matched its expected answer is weighed again, since the expectation may be new."""
    if run.outcome is Outcome.PASSED and _match(run, run.expected) is not Outcome.PASSED:
        return Outcome.PASSED, None
    if run.outcome is Outcome.FAILED and (run.symptom is None or run.symptom.kind is SymptomKind.REPORTED):
        return Outcome.FAILED, run.symptom
    return None


def _by_rules(run: Run, expected: str | None) -> _Decision | None:
    match = _match(run, expected)
    if match is Outcome.FAILED:
        text = f'the answer is "{one_line(run.answer or "")}", but "{one_line(expected or "")}" was expected'
        return Outcome.FAILED, Symptom(SymptomKind.WRONG_ANSWER, text, _end(run))
    seen = {run.symptom.kind: run.symptom} if run.symptom else {}
    symptom = seen.get(SymptomKind.ERROR)
    if symptom is None and SymptomKind.LIMIT not in seen:
        symptom = _last_error(run)
    if symptom is None and match is Outcome.PASSED and SymptomKind.DIED not in seen:
        return Outcome.PASSED, None
    symptom = symptom or _loop(run.steps) or seen.get(SymptomKind.LOOP) or seen.get(SymptomKind.LIMIT)
    symptom = symptom or seen.get(SymptomKind.DIED)
    return (Outcome.FAILED, symptom) if symptom else None


def _by_judge(run: Run, mark: Mark | None) -> _Decision:
    """A judge can fail a run. It passes one only against an expected answer that the rules left open."""
    if mark is None or not mark.by_judge:
        judged = run.symptom is not None and run.symptom.kind is SymptomKind.JUDGED
        return (Outcome.FAILED, run.symptom) if judged else (Outcome.UNKNOWN, None)
    if mark.outcome is Outcome.FAILED:
        return Outcome.FAILED, Symptom(SymptomKind.JUDGED, mark.reason or "a judge found it wrong", _end(run))
    return (mark.outcome if mark.expected or run.expected else Outcome.UNKNOWN), None


def _match(run: Run, expected: str | None) -> Outcome:
    return compare(run.answer, expected) if run.answer is not None and expected else Outcome.UNKNOWN


def _end(run: Run) -> int | None:
    return run.steps[-1].index if run.steps else None


def _last_error(run: Run) -> Symptom | None:
    """An error is recovered once anything follows it, or the program gives an answer all the same."""
    last = run.steps[-1] if run.steps else None
    if last is None or not last.error or run.answer not in (None, last.content):
        return None
    return Symptom(SymptomKind.ERROR, last.error, last.index)


def _loop(steps: Sequence[Step]) -> Symptom | None:
    return _repeated_call(steps) or _repeated_exchange(steps)


def _repeated_call(steps: Sequence[Step]) -> Symptom | None:
    """An agent's last uses of a tool were one and the same, and so were the results.

    Polling that ends in another result, or a retry that succeeds, is therefore no loop.
    """
    calls: dict[tuple[str, str], list[Step]] = defaultdict(list)
    results: dict[str | None, list[Step]] = defaultdict(list)
    for step in steps:
        if step.kind is StepKind.TOOL_CALL and step.tool:
            calls[step.agent, step.tool].append(step)
        elif step.kind is StepKind.TOOL_RESULT:
            results[step.tool].append(step)
    for (agent, tool), made in calls.items():
        last = made[-_REPEATS:]
        if len(last) < _REPEATS or len({step.content for step in last}) > 1:
            continue
        if len({step.span_id or step.index for step in last}) < _REPEATS:
            continue  # Asked for at once, not in answer to a result.
        between = [step for step in steps if last[0].index < step.index < last[-1].index]
        if any(
            s.kind is StepKind.TASK or (s.kind is StepKind.TOOL_CALL and s.agent == agent and s.tool != tool)
            for s in between
        ):
            continue
        got = {
            step.content
            for step in results[tool]
            if step.index > last[0].index and step.agent in (agent, tool)
        }
        if len(got) == 1 and "" not in got:
            text = f"{agent} called {one_line(last[0].content, 100)} again and again, with the same result"
            return Symptom(SymptomKind.LOOP, text, last[-1].index)
    return None


def _repeated_exchange(steps: Sequence[Step]) -> Symptom | None:
    """The run ends in the same few steps, over and over."""
    tail = steps[-_REPEATS * _LONGEST_CYCLE :]
    said = [(step.agent, step.content) for step in tail]
    for length in range(1, len(said) // _REPEATS + 1):
        if said[-1] == said[-1 - length] and said[-length * _REPEATS :] == said[-length:] * _REPEATS:
            cycle = tail[-length * _REPEATS :]
            is_sequential = len({step.depends_on for step in cycle}) > 1 or not cycle[-1].depends_on
            if is_sequential and all(step.content and step.kind is not StepKind.TASK for step in cycle):
                agents = " and ".join(dict.fromkeys(step.agent for step in cycle))
                return Symptom(SymptomKind.LOOP, f"{agents} kept repeating the same steps", cycle[-1].index)
    return None
