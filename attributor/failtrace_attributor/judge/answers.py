"""Reads the judge's answer from a parsed reply, and checks its agents and steps against the run."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.text import one_line, well_formed
from failtrace.core.verdict import Category
from failtrace_attributor.judge.reply_parser import ParsedReply

T = TypeVar("T")

_UNSTATED_CONFIDENCE = 0.5
_CONFIDENCE_WORDS = {"high": 0.8, "medium": 0.5, "low": 0.2}
_NOBODY = {"", "none", "na", "null", "nobody", "noone", "unknown"}
_ONE_NUMBER = re.compile(
    r"[\[(#]?(?:step\s*#?)?(-?\d{1,18})(?!\d|\.\d| *(?:[-,/\u2013]|or|and|to) *(?:step )?\d+ *$)",
    re.IGNORECASE | re.MULTILINE,
)
_STEP_MENTION = re.compile(r"\bstep[ *#]+(?:number[ *]+)?(?:is[ *]+)?(-?\d{1,18})\b", re.IGNORECASE)
_ACCUSES = re.compile(
    r"decisive|mistake|error|fault|blame|responsib|wrong|cause|culprit|answer", re.IGNORECASE
)
_DENIES = re.compile(r"\b(no|not|cannot|neither|none|unable|either|unclear|unsure)\b|n't", re.IGNORECASE)
_YES_NO = re.compile(
    r"[\W\d_]*(yes|true|(?:error|mistake) found|no|false)\b(?! idea| way| or |/)", re.IGNORECASE
)
_EARLIER, _LATER = "first|upper|earlier|former|left|top", "second|lower|later|latter|right|bottom"
_HALF_ALONE = re.compile(
    rf"[\W_]*(?:the )?(?:({_EARLIER})|{_LATER})(?:[ _]half)?[ *_\"']*(?:$|[.(\n]|(?<=half)[,:;])", re.I
)
_HALF_MENTION = re.compile(rf"\b(?:({_EARLIER})|{_LATER})[ *_-]+half\b", re.IGNORECASE)


class InvalidReply(Exception):
    """The message tells the judge what was wrong. It never repeats trace text, since it is not fenced."""


@dataclass(frozen=True, slots=True)
class Opinion:
    """What a judge said about a step: everything but which step it is."""

    reason: str
    category: Category
    confidence: float
    fix: str | None
    advice: str | None
    quote: str
    other_suspects: tuple[int, ...]


def may_be_blamed(run: Run, step: Step) -> bool:
    return step.kind is not StepKind.TASK or step.agent in run.agents


def read_opinion(fields: ParsedReply) -> Opinion:
    category = re.sub(r"[^a-z]+", "_", fields.words("category").lower()).strip("_")
    reason = fields.words("reason") or ("" if fields.prose != fields.text else fields.prose)
    return Opinion(
        well_formed(one_line(reason, 1200)) or "The judge gave no reason.",
        next((known for known in Category if category.startswith(known)), Category.OTHER),
        _confidence(fields.get("confidence")),
        well_formed(fields.words("fix")) or None,
        well_formed(one_line(fields.words("advice"), 1200)) or None,
        fields.words("quote"),
        step_numbers(fields.get("other_suspects")),
    )


def read_culprit(fields: ParsedReply, run: Run) -> Step | None:
    """The step that the reply blames, or None if it says that no step is at fault."""
    if _names_nobody(fields, run):
        return None
    step = _named_step(fields, run) or _step_in_prose(fields.prose, run)
    if step is None:
        raise InvalidReply("it did not name one agent and one step")
    return step


def read_agent(fields: ParsedReply, run: Run) -> str | None:
    """The agent that the reply blames, whichever step it gives."""
    if fields.has("agent") and not _names_nobody(fields, run):
        return _agent(fields.get("agent"), run)
    step = read_culprit(fields, run)
    return step.agent if step else None


def read_decisive(fields: ParsedReply, run: Run, step: Step) -> bool:
    """Whether the reply holds this step to be the decisive one."""
    said = read_yes_or_no(fields, "decisive")
    if said is False or _names_nobody(fields, run):
        return False
    if named := _named_step(fields, run):
        return named.index == step.index
    if said is None:
        raise InvalidReply("it said neither yes nor no")
    if fields.has("agent") and _agent(fields.get("agent"), run) != step.agent:
        raise InvalidReply(f"the agent that it named did not take step {step.index}")
    return True


def read_half(fields: ParsedReply, run: Run, first: Sequence[Step], second: Sequence[Step]) -> Sequence[Step]:
    named = _named_step(fields, run)
    stated = _first(_half, [*fields.values("half"), *fields.values("answer"), *_ends(fields.prose)])
    mentioned = _sole_claim(fields.prose, lambda text: {bool(m[1]) for m in _HALF_MENTION.finditer(text)})
    for is_first in (stated, mentioned):
        if is_first is not None:
            return first if is_first else second
    named = named or _step_in_prose(fields.prose, run)
    for half in (first, second):
        if named in half:
            return half
    raise InvalidReply("it did not choose one of the two halves")


def read_yes_or_no(fields: ParsedReply, field: str) -> bool | None:
    return _first(_yes_or_no, [*fields.values(field), *fields.values("answer"), *_ends(fields.prose)])


def step_number(value: Any) -> int | None:
    """One whole number, perhaps followed by a remark; never a list or a range."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    match = None if isinstance(value, list) else _ONE_NUMBER.match(str(value).strip())
    return int(match[1]) if match else None


def _named_step(fields: ParsedReply, run: Run) -> Step | None:
    if fields.get("step") is None:
        return None
    number = step_number(fields.get("step"))
    if number is None:
        raise InvalidReply("its step was not one number")
    step = _step(number, run)
    if fields.has("agent") and _agent(fields.get("agent"), run) != step.agent:
        raise InvalidReply(f"the agent that it named did not take step {number}")
    return step


def _step(number: int, run: Run) -> Step:
    if number not in run.positions:
        raise InvalidReply(f"the run has no step {number}")
    if not may_be_blamed(run, run.step(number)):
        raise InvalidReply(f"step {number} only sets the task")
    return run.step(number)


def _step_in_prose(prose: str, run: Run) -> Step | None:
    """For a reply in plain sentences, which must name both a step and the agent that took it."""
    number = _sole_claim(prose, lambda text: set(map(int, _STEP_MENTION.findall(text))))
    if number is None:
        return None
    step = _step(number, run)
    if not re.search(rf"(?<!\w){re.escape(step.agent)}(?!\w)", prose, re.IGNORECASE):
        raise InvalidReply(f"it did not name the agent that took step {number}")
    return step


def _sole_claim(prose: str, mentions: Callable[[str], set[T]]) -> T | None:
    """What the prose affirms, if that is one thing: in all of it, or else in the clauses that accuse."""
    clauses = re.split(r"(?<=[.!?;])\s+|\n|, (?=not |but |so )", prose)
    affirmed = [clause for clause in clauses if not _DENIES.search(re.split(r"because|:| by ", clause)[0])]
    for kept in (affirmed, filter(_ACCUSES.search, affirmed)):
        found = set().union(*map(mentions, kept))
        if len(found) == 1:
            return found.pop()
    return None


def _agent(value: Any, run: Run) -> str:
    """Case, spacing and a remark in brackets may differ, but `Coder` is never `Coder_2`."""
    said = str(value).strip().partition("\n")[0].strip("*_`\"' .")
    speakers = {step.agent for step in run.steps}
    for name in (str(value), said, re.split(r" ?\(| - ", said)[0]):
        alike = [speaker for speaker in speakers if _letters(speaker) == _letters(name)]
        if name in speakers or len(alike) == 1:
            return name if name in speakers else alike[0]
    raise InvalidReply("the agent that it named is not in the run")


def _names_nobody(fields: ParsedReply, run: Run) -> bool:
    name = _letters(str(fields.get("agent")).partition("\n")[0].partition("(")[0])
    return fields.has("agent") and name in _NOBODY and name not in map(_letters, run.agents)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _first(read: Callable[[Any], bool | None], values: Sequence[Any]) -> bool | None:
    return next((found for found in map(read, values) if found is not None), None)


def _ends(prose: str) -> list[str]:
    """A bare answer stands at the start of a reply or on its last line."""
    return [prose, prose.strip().rpartition("\n")[2]]


def _yes_or_no(value: Any) -> bool | None:
    match = _YES_NO.match(str(value))
    return match[1].lower() not in ("no", "false") if match else None


def _half(value: Any) -> bool | None:
    match = _HALF_ALONE.match(str(value))
    return bool(match[1]) if match else None


def _confidence(value: Any) -> float:
    said = str(value).strip().lower()
    if number := re.match(r"(\d*\.?\d+) ?(%)?", said):
        share = float(number[1]) / (100 if number[2] or float(number[1]) > 1 else 1)
        return min(share, 1.0)
    return next((share for word, share in _CONFIDENCE_WORDS.items() if word in said), _UNSTATED_CONFIDENCE)


def step_numbers(value: Any) -> tuple[int, ...]:
    items = (
        value
        if isinstance(value, list)
        else re.findall(r"(?<![\w.])\d+", str(value or "").partition("\n")[0])
    )
    numbers = (step_number(item.get("step") if isinstance(item, dict) else item) for item in items)
    return tuple(number for number in numbers if number is not None)
