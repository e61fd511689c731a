"""Compares a run with its replay, step by step and word by word."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from difflib import SequenceMatcher

from failtrace.core.run import Outcome, Run, Step

_TOKEN = re.compile(r"\w+(?:[.,]\d+)*|\s+|.")
_CONTEXT = 120
"""Characters of unchanged text that are kept on each side of a change."""
_LONGEST_CHANGE = 4000
_MAX_TOKENS = 3000
"""Matching takes quadratic time, so longer changes are shown as one block."""
_MAX_ROWS = 60


@dataclass(frozen=True, slots=True)
class Segment:
    text: str
    changed: bool


@dataclass(frozen=True, slots=True)
class Cell:
    index: int
    agent: str
    segments: list[Segment]


@dataclass(frozen=True, slots=True)
class Row:
    same_before: int
    """How many unchanged steps lie between the previous row and this one."""
    original: Cell | None
    replay: Cell | None


@dataclass(frozen=True, slots=True)
class RunDiff:
    outcomes: tuple[Outcome, Outcome]
    rows: list[Row]
    """Only the steps that differ."""
    more: int
    """How many further steps differ."""


def diff_runs(original: Run, replay: Run) -> RunDiff:
    pairs = _paired(original, replay)
    differing = [number for number, (before, after) in enumerate(pairs) if _text(before) != _text(after)]
    rows, previous = [], -1
    for number in differing[:_MAX_ROWS]:
        before, after = pairs[number]
        old, new = diff_words(_text(before) or "", _text(after) or "")
        cells = (
            Cell(before.index, before.agent, old) if before else None,
            Cell(after.index, after.agent, new) if after else None,
        )
        rows.append(Row(number - previous - 1, *cells))
        previous = number
    return RunDiff((original.outcome, replay.outcome), rows, len(differing) - len(rows))


def diff_words(before: str, after: str) -> tuple[list[Segment], list[Segment]]:
    """Both texts as changed and unchanged segments. Long unchanged ones lose their middle."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [(old[:head], old[:head])]
    if max(len(left), len(right)) > _MAX_TOKENS:
        blocks.append((left, right))
    else:
        opcodes = SequenceMatcher(str.isspace, left, right).get_opcodes()
        blocks += [(left[i:j], right[k:m]) for _, i, j, k, m in opcodes]
    blocks.append((old[len(old) - tail :],) * 2)

    def side(number: int) -> list[Segment]:
        return [_segment("".join(block[number]), block[0] != block[1]) for block in blocks if block[number]]

    return side(0), side(1)


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (number for number, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _segment(text: str, changed: bool) -> Segment:
    keep = _LONGEST_CHANGE // 2 if changed else _CONTEXT
    return Segment(text if len(text) <= 3 * keep else f"{text[:keep]} … {text[-keep:]}", changed)


def _text(step: Step | None) -> str | None:
    return "\n".join(dict.fromkeys(filter(None, (step.content, step.error)))) if step else None


def _paired(original: Run, replay: Run) -> list[tuple[Step | None, Step | None]]:
    """Pairs steps in each agent's own order, since parallel branches interleave differently in each run."""
    waiting: dict[str, deque[Step]] = defaultdict(deque)
    for step in replay.steps:
        waiting[step.agent].append(step)
    partners = [waiting[step.agent].popleft() if waiting[step.agent] else None for step in original.steps]
    extra = deque(sorted((step for steps in waiting.values() for step in steps), key=lambda step: step.index))
    pairs: list[tuple[Step | None, Step | None]] = []
    for step, partner in zip(original.steps, partners, strict=True):
        while extra and partner and extra[0].index < partner.index:
            pairs.append((None, extra.popleft()))
        pairs.append((step, partner))
    return pairs + [(None, step) for step in extra]
