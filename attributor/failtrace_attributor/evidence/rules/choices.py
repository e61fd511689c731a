"""Picking from what a tool listed: figures from the wrong row, or a row that the task rules out."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import is_number, tables
from failtrace_attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.rules.constraints import ceilings
from failtrace_attributor.evidence.values import Kind, keys_in
from failtrace_attributor.evidence.wording import STOP_WORDS, is_negated, stems

WRONG_ROW = Rule("wrong_row", Category.MISREAD_RESULT)
WRONG_CHOICE = Rule("wrong_choice", Category.MISREAD_RESULT)

Row = dict[str, Any]

_COST = stems("price cost fare rate total amount fee quote usd eur gbp")
_TIME = stems("duration time minutes hours days eta")
_EXTREMES = {
    r"cheapest|least expensive|lowest (?:price|cost|fare|quote)": (min, _COST),
    r"most expensive|highest price": (max, _COST),
    r"fastest|quickest|shortest": (min, _TIME),
    r"nearest|closest": (min, stems("distance km miles")),
    r"(?:highest|best|top)[- ]rated": (max, stems("rating score stars")),
    r"highest|largest|biggest|(?<!at )most\b|best[- ]selling|top[- ]selling": (max, frozenset[str]()),
    r"lowest|smallest|fewest": (min, frozenset[str]()),
}
_ENTRY = re.compile(
    r"\W{0,3}([A-Z][\w-]{0,30}(?: [A-Z]\w{0,30}){0,2})\W{1,4}?"
    r"([1-9][0-9]{0,11}(?:\.[0-9]{1,6})?)(?: ?\D{1,12})?"
)
_ROOM = stems("capacity seats sleeps max")
_USABLE = stems("available stock active open eligible")


def check(case: Case) -> Iterator[Finding]:
    for result in case.nodes:
        if result.role is Role.RESULT and (result.data is not None or result.terse):
            readers = [node for node in case.after(result, 4) if node.authored and node.terse]
            for rows in chain(tables(result.data), _listed(result)) if readers else ():
                yield from _first_pick(case, result, rows, readers)


def _listed(result: Node) -> Iterator[list[Row]]:
    """A list of names with one figure each, in prose or as an object."""
    if not result.terse or not result.has_numbers:
        return
    entries = [_ENTRY.fullmatch(part) for part in re.split(r"[,;] |\n", result.text.strip("{}. \n"))]
    rows = [{"name": entry[1], "figure": json.loads(entry[2])} for entry in entries if entry]
    if len(rows) == len(entries) > 1:
        yield rows


def _first_pick(case: Case, result: Node, rows: list[Row], readers: list[Node]) -> Iterator[Finding]:
    names = (name for name in rows[0] if all(isinstance(row.get(name), str) for row in rows))
    columns = [name for name in names if len({row[name] for row in rows}) == len(rows)]
    if not columns:
        return
    column = columns[0]
    marks = [keys_in(row[column][:100]) - STOP_WORDS for row in rows]
    shared = set.intersection(*marks)
    for node in readers:
        by_id = [row for row in rows if is_number(row.get("id")) and row["id"] in node.keys & result.fresh]
        picked = by_id or [
            row for row, mark in zip(rows, marks, strict=True) if mark - shared and mark - shared <= node.keys
        ]
        # A row may also be picked by its address or its code.
        others = columns[1:] if case.plain else []
        picked = picked or [row for row in rows if any(_is_cited(row[key], node) for key in others)]
        if len(picked) == 1:
            yield from _judge_pick(case, node, result, rows, picked[0], column)
            return


def _is_cited(cell: str, node: Node) -> bool:
    return any(value.kind is Kind.IDENTIFIER and value.text == cell for value in node.values)


def _judge_pick(
    case: Case, node: Node, result: Node, rows: list[Row], row: Row, column: str
) -> Iterator[Finding]:
    name = row[column]
    for key, mine in row.items():
        if is_number(mine) and mine not in node.keys:
            for other in rows:
                theirs = other.get(key)
                if (
                    is_number(theirs)
                    and theirs in node.keys
                    and theirs in result.fresh
                    and theirs not in row.values()
                ):
                    why = f"gave {short(name)} the {short(key)} {theirs}, but {place(result)} has {mine}."
                    stated = next((value.text for value in node.values if value.key == theirs), str(theirs))
                    yield WRONG_ROW.at(
                        node,
                        0.8,
                        why,
                        quote=stated,
                        beside=[(result, name)],
                        wrong=float(theirs),
                        right=float(mine),
                        correction=replaced(node, {stated: str(mine)}),
                    )
                    return
    if is_negated(node.text, max(node.text.find(name), 0)) or re.search(r"\b(?:not|no)\b|n't", node.text):
        return
    asked = " ".join(
        other.text for other in case.before(node, 30) if other.role is Role.GIVEN and other.brief
    )
    required = [key for key, item in row.items() if isinstance(item, bool) and _is_required(key, asked)]
    usable = [other for other in rows if all(other.get(key) for key in required)]
    if not usable:
        return
    better, reason = _best(asked, usable, row)
    if not better:
        better, reason = _better_fit(case, usable, row, column)
    if row not in usable:
        lacking = next(key for key in required if not row[key])
        better, reason = better or usable[0], f"its {short(lacking)} is false"
    if better:
        changes = {str(row[key]): str(better[key]) for key in row if key == column or is_number(row[key])}
        why = (
            f"chose {short(name)} from {place(result)}, but {reason}; {short(better[column])} fits the task."
        )
        # More columns, more reasons for a choice.
        weight = 0.8 if row not in usable or len(row) <= 4 else 0.5 if case.plain else 0.3
        yield WRONG_CHOICE.at(
            node, weight, why, quote=name, beside=[(result, name)], correction=replaced(node, changes)
        )


def _better_fit(case: Case, rows: list[Row], row: Row, column: str) -> tuple[Row | None, str]:
    """A row that is large enough where the chosen one is not, or that alone has the task's own name."""
    if not case.task.terse:
        return None, ""
    counts = [value for value in case.task.values if value.kind is Kind.NUMBER and not value.unit]
    for key in (key for key in row if stems(key) & _ROOM and is_number(row[key]) and len(counts) == 1):
        ample = [other for other in rows if is_number(other.get(key)) and other[key] >= counts[0].number]
        if ample and row[key] < counts[0].number:
            return ample[0], f"its {short(key)} is {row[key]} and the task needs {counts[0].text}"
    named = [other for other in rows if stems(other[column]) and stems(other[column]) <= case.task.stems]
    if len(named) == 1 and named[0] is not row and _alike(row[column], named[0][column]):
        return named[0], "the task names another"
    for limit in ceilings(case):
        for key in (key for key in row if stems(key) & _COST and is_number(row[key])):
            within = [other for other in rows if is_number(other.get(key)) and other[key] <= limit.number]
            if limit.unit and limit.unit.measures == "money" and within and row[key] > limit.number:
                return within[0], f"its {short(key)} is {row[key]} and the task allows at most {limit.text}"
    return None, ""


def _alike(name: str, other: str) -> bool:
    return not {root[:4] for root in stems(name)}.isdisjoint(root[:4] for root in stems(other))


def _is_required(flag: str, asked: str) -> bool:
    words = stems(flag)
    named = re.search(re.escape(flag.split("_")[-1][:40]), asked, re.I)
    return bool(words & _USABLE or (words and named and not is_negated(asked, named.start())))


def _best(asked: str, rows: list[Row], row: Row) -> tuple[Row | None, str]:
    for phrase, (extreme, measures) in _EXTREMES.items():
        if wish := re.search(phrase, asked, re.I):
            numeric = [key for key in row if all(is_number(other.get(key)) for other in [row, *rows])]
            named = [key for key in numeric if stems(key) & (measures or stems(asked[wish.start() :][:40]))]
            for key in (named or numeric[: len(numeric) == 1])[:1]:
                best = extreme(rows, key=itemgetter(key))
                if best[key] != row[key]:
                    return best, f"at {row[key]} against {best[key]} it is not the {wish[0].lower()}"
            break
    return None, ""
