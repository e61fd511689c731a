"""Mistakes of the kinds that agents make, written into a sound step. None leaves a mark of being planted."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace.core.values import Kind, Value, written
from failtrace.core.verdict import Category
from failtrace_attributor.replay.step_inputs import ancestors, numbers_in, substituted, values

T = TypeVar("T")
_CLAUSE_END = re.compile(r"(?<=[.;!?,])\s+|\n+")


@dataclass(frozen=True)
class FaultKind:
    name: str
    category: Category
    write: Callable[[Run, Step, Random], str | None]
    """The step's faulty content, or None if it offers no room for this mistake."""


def altered(step: Step, random: Random) -> str | None:
    """With one of its values made another of the same look."""
    held = values(step.content)
    return _misspelt(step, [value for value in held if value.kind is not Kind.NAME] or held, random)


def _any(choices: Sequence[T], random: Random) -> T | None:
    return random.choice(choices) if choices else None


def _misspelt(step: Step, choices: Sequence[Value], random: Random) -> str | None:
    value = _any(choices, random)
    if value is None:
        return None
    text = value.text
    if value.kind is Kind.NUMBER and random.random() < 0.5:
        shift = max(1, round(value.number * random.uniform(0.05, 0.5)))
        new = written(
            value.number + (shift if shift >= value.number else random.choice((shift, -shift))), text
        )
    elif digits := [at for at, letter in enumerate(text) if letter.isdigit()]:
        at = random.choice(digits[-2:])
        new = text[:at] + random.choice("123456789".replace(text[at], "")) + text[at + 1 :]
    else:
        new = text[:-2] + text[-1] + text[-2]
    return substituted(step.content, [(text, new)])


def _shown(run: Run, step: Step) -> list[Value]:
    return [value for earlier in ancestors(run, step)[:20] for value in values(earlier.content)]


def _copied_wrongly(run: Run, step: Step, random: Random) -> str | None:
    known = {value.key for value in _shown(run, step)}
    copied = [value for value in values(step.content) if value.key in known and value.kind is not Kind.NAME]
    return _misspelt(step, copied, random) if step.kind is StepKind.MESSAGE else None


def _miscalculated(run: Run, step: Step, random: Random) -> str | None:
    known = {value.key for value in _shown(run, step)}
    new = [value for value in values(step.content) if value.key not in known and value.kind is Kind.NUMBER]
    return _misspelt(step, new, random) if step.kind is StepKind.MESSAGE else None


def _wrong_argument(run: Run, step: Step, random: Random) -> str | None:
    if step.kind is not StepKind.TOOL_CALL:
        return None
    arguments = read_arguments(step.content) or {}
    name = _any([name for name, value in arguments.items() if isinstance(value, str) and value], random)
    return altered(step, random) or (
        name and write_call(step.tool or "", arguments | {name: arguments[name][:-1]})
    )


def _mixed_up(run: Run, step: Step, random: Random) -> str | None:
    held = values(step.content) if step.kind is not StepKind.TOOL_RESULT else ()
    unused = [other for other in _shown(run, step) if other.key not in {value.key for value in held}]
    pairs = [(value.text, other.text) for value in held[:20] for other in unused if other.kind is value.kind]
    return substituted(step.content, [random.choice(pairs)]) if pairs else None


def _swapped(run: Run, step: Step, random: Random) -> str | None:
    held = values(step.content)[:20] if step.kind is not StepKind.TOOL_RESULT else ()
    pairs = [(a.text, b.text) for a in held for b in held if a.kind is b.kind and a.key != b.key]
    pair = _any(pairs, random)
    return substituted(step.content, [pair, (pair[1], pair[0])]) if pair else None


def _omitted(run: Run, step: Step, random: Random) -> str | None:
    if step.tool and step.kind is not StepKind.TOOL_RESULT:
        arguments = read_arguments(step.content) or {}
        left_out = _any(list(arguments)[1:], random)
        return left_out and write_call(step.tool, {k: v for k, v in arguments.items() if k != left_out})
    clauses = _CLAUSE_END.split(step.content) if step.kind is StepKind.MESSAGE else []
    clause = _any([clause for clause in clauses if values(clause)], random) if len(clauses) > 1 else None
    return clause and " ".join(other for other in clauses if other != clause)


def _cut_short(run: Run, step: Step, random: Random) -> str | None:
    value = _any(values(step.content), random) if step.kind is StepKind.MESSAGE else None
    return step.content[: value.start].rstrip() if value else None


def _wrong_tool(run: Run, step: Step, random: Random) -> str | None:
    if step.kind is not StepKind.TOOL_CALL:
        return None
    calls = (other for other in run.steps if other.kind is StepKind.TOOL_CALL and other.agent == step.agent)
    tool = _any(sorted({call.tool or "" for call in calls} - {step.tool}), random)
    return tool and write_call(tool, read_arguments(step.content))


def _wrong_recipient(run: Run, step: Step, random: Random) -> str | None:
    if step.kind is StepKind.TOOL_RESULT:
        return None
    named = _any([name for name in run.agents if name != step.agent and name in step.content], random)
    other = _any([name for name in run.agents if name not in (named, step.agent)], random)
    return step.content.replace(named, other) if named and other else None


def _bad_result(run: Run, step: Step, random: Random) -> str | None:
    if step.kind is not StepKind.TOOL_RESULT or step.error:
        return None
    known = set(numbers_in(*(call.content for call in ancestors(run, step)[:1])))
    news = [value for value in values(step.content) if value.kind is Kind.NUMBER and value.key not in known]
    return _misspelt(step, news, random)


def _empty_result(run: Run, step: Step, random: Random) -> str | None:
    if step.kind is not StepKind.TOOL_RESULT or step.error:
        return None
    try:
        return json.dumps(type(json.loads(step.content))())
    except (ValueError, RecursionError):
        return random.choice(("", "No results found.", "Error: the service is unavailable."))


FAULT_KINDS = (
    FaultKind("miscopied value", Category.MISREAD_RESULT, _copied_wrongly),
    FaultKind("miscalculation", Category.WRONG_CALCULATION, _miscalculated),
    FaultKind("wrong argument", Category.WRONG_TOOL_ARGUMENT, _wrong_argument),
    FaultKind("mixed-up value", Category.MISREAD_RESULT, _mixed_up),
    FaultKind("swapped values", Category.MISREAD_RESULT, _swapped),
    FaultKind("omitted detail", Category.DROPPED_CONSTRAINT, _omitted),
    FaultKind("cut-off reply", Category.MALFORMED_OUTPUT, _cut_short),
    FaultKind("wrong tool", Category.WRONG_TOOL, _wrong_tool),
    FaultKind("wrong recipient", Category.WRONG_HANDOFF, _wrong_recipient),
    FaultKind("wrong result", Category.TOOL_FAILURE, _bad_result),
    FaultKind("empty result", Category.TOOL_FAILURE, _empty_result),
)
