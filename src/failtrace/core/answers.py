"""Whether an answer is the expected one.

A false pass hides a failure and can fake a proof, so an answer passes only if it concludes the expected
value. One that names it beside rivals, with nothing to choose between them, is unknown.
"""

import re
import unicodedata
from decimal import Decimal
from typing import Any

from failtrace.core import conclusion
from failtrace.core.run import Outcome
from failtrace.core.values import (
    NUMBER_WORDS,
    Kind,
    Value,
    find_numbers,
    find_values,
    keys_in,
    rounds_to,
    scaled,
)

_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3}){1,9}(?!\d)")
_WORD = re.compile(r"[^\W\d_]+(?:'t)?|[%$€£¥]")
_SYNONYMS = {"%": "percent", "$": "usd", "dollar": "usd", "€": "eur", "euro": "eur", "£": "gbp", "¥": "jpy"}
_SYNONYMS |= {"kilogram": "kg", "kilometre": "km", "kilometer": "km", "lbs": "lb"}
_FILLER_WORDS = "a an the about around approximately roughly exactly is are was of in at on to for and it"
_FILLERS = frozenset({*_FILLER_WORDS.split(), "k", "thousand", "million", "billion", "bn"})
_UNITS = (
    frozenset({"usd", "eur", "gbp", "jpy", "chf", "cad", "aud"}),
    frozenset({"kg", "lb", "g", "oz"}),
    frozenset({"km", "mile", "m", "ft"}),
    frozenset({"second", "minute", "hour", "day", "week", "month", "year"}),
)
_CHOICES = (
    frozenset({"yes", "no"}),
    frozenset({"true", "false"}),
    frozenset({"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}),
)
_NEGATIONS = frozenset({"no", "without"})
_HEDGE = re.compile(r"\b(?:or|either|whether|maybe|perhaps|possibly|might|between)\b|\?")
_OPENERS = "the a an it its this that there we i you your our my they yes no ok sure here so in on at for"
_GOVERNED = re.compile(r"\b(?:of|in|at|on|for|from|to|by|with|the|Dear|Hi|Hello) $")
_SHORT_ANSWER_WORDS = 3
_SENTENCE_WORDS = 12


def compare(answer: str, expected: str) -> Outcome:
    """Passed if the answer concludes the expected value; failed if it plainly gives another."""
    if not _folded(expected):
        return Outcome.UNKNOWN
    if _folded(answer) == _folded(expected):
        return Outcome.PASSED
    given, wanted = conclusion.structure_of(answer), conclusion.structure_of(expected)
    try:
        if wanted and type(given) is type(wanted):
            return _compare_fields(given, wanted)
        answer = answer if given is None else conclusion.answer_in(given)
        return _compare_text(answer, expected if wanted is None else conclusion.answer_in(wanted))
    except RecursionError:
        return Outcome.UNKNOWN


def _compare_fields(given: Any, wanted: Any) -> Outcome:
    """Each expected field must match. Further fields do no harm, but further list items do."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        found = {
            _compare_fields(given[key], wanted[key]) if key in given else Outcome.UNKNOWN for key in wanted
        }
    elif isinstance(given, list) and isinstance(wanted, list):
        if len(given) != len(wanted):
            return Outcome.FAILED
        if given != wanted and sorted(map(repr, given)) == sorted(map(repr, wanted)):
            return Outcome.UNKNOWN  # The order may or may not matter.
        found = set(map(_compare_fields, given, wanted))
    else:
        return (
            Outcome.PASSED
            if given == wanted
            else compare(conclusion.answer_in(given), conclusion.answer_in(wanted))
        )
    return next(
        (outcome for outcome in (Outcome.FAILED, Outcome.UNKNOWN) if outcome in found), Outcome.PASSED
    )


def _compare_text(answer: str, expected: str) -> Outcome:
    if not answer.strip():
        return Outcome.FAILED
    # An expected answer that denies something needs the answer's denials too.
    is_denial = _words(conclusion.asserted(expected)) != _words(expected)
    text = unicodedata.normalize("NFKC", answer if is_denial else conclusion.asserted(answer))
    if (stated := conclusion.labelled(text)) and _holds(stated, expected) is Outcome.FAILED:
        return Outcome.FAILED
    if (outcome := _holds(text, expected)) is not Outcome.PASSED:
        # Denying the expected answer, and giving no other, is not plainly wrong.
        is_denied = not _quantities(_folded(text)) and _holds(answer, expected) is Outcome.PASSED
        return Outcome.UNKNOWN if is_denied or not text.strip() else outcome
    parts = [stated] if stated else [text, conclusion.summing_up(text)]
    for part in filter(None, parts):
        for claim in (part, conclusion.without_working(part)):
            if _holds(claim, expected) is Outcome.PASSED and not _is_contested(claim, expected):
                return Outcome.PASSED
    return Outcome.UNKNOWN


def _is_contested(claim: str, expected: str) -> bool:
    """Whether the claim hedges, or holds another value that could as well be its answer."""
    known = keys_in(expected)
    lines = [line for line in claim.splitlines() if not known.isdisjoint(keys_in(line) - _FILLERS)]
    if any(_HEDGE.search(line.lower()) for line in lines) and not _HEDGE.search(expected.lower()):
        return True
    said, wanted = set(_words(_folded(claim))), set(_words(_folded(expected)))
    if wanted and wanted <= _FILLERS and not _quantities(expected):  # Option A is also an article.
        return len(said) > 1
    if any(group & wanted and (group & said) - wanted for group in _CHOICES):
        return True
    values = find_values(_SPACED_THOUSANDS.sub(_unspaced, claim))
    needed = [value for value in find_values(_spaced_out(expected)) if value.kind is not Kind.NAME]
    if needed:
        return any(_is_rival(value, needed, values) for value in values if known.isdisjoint(value.keys))
    return wanted.isdisjoint(frozenset().union(*_CHOICES)) and _names_another(claim, wanted)


def _is_rival(value: Value, needed: list[Value], values: list[Value]) -> bool:
    """A value of the same kind. A number is none if it rounds to the expected one or counts other things."""
    alike = [each for each in needed if each.kind is value.kind]
    if value.kind is not Kind.NUMBER or not alike:
        return bool(alike)
    if any(
        abs(value.number - each.number) <= max(each.tolerance, 0.5 * (each.number > 100)) for each in alike
    ):
        return False
    units = {_unit(each) for each in alike} - {""}
    # Of an expected number with no unit, only money is told from counts: "4 nights cost $600".
    units = units or {_unit(each) for each in values if each.key == alike[0].key} & _UNITS[0]
    is_year = 1900 <= value.number <= 2100 and value.text.isdecimal() and not _unit(value)
    # Beside money, a bare number of another size is a count or an id: "order 7731", "5-7 days".
    is_far = all(not each.number / 4 <= value.number <= each.number * 4 for each in alike)
    is_count = is_far and not _unit(value) and not units.isdisjoint(_UNITS[0])
    return not units or (_unit(value) in ("", *units) and not is_year and not is_count)


def _unit(number: Value) -> str:
    unit = _SYNONYMS.get(number.unit, number.unit)
    return "" if unit in _FILLERS or unit in ("total", "or", "but", "plu", "with", "after", "now") else unit


def _names_another(claim: str, wanted: set[str]) -> bool:
    """In "Borealis beats Acme" either may be the answer, but not France in "the capital of France"."""
    for name in re.finditer(r"\b[^\W\d_a-z][^\W\d_]+", claim):
        word = _words(name[0].lower())[0]
        is_common = word in wanted or word in _UNITS[0] or name[0].lower() in _OPENERS.split()
        if (
            name[0][0].isupper()
            and not is_common
            and not _GOVERNED.search(claim, max(0, name.start() - 8), name.start())
        ):
            return True
    return False


def _holds(answer: str, expected: str) -> Outcome:
    """Passed if the text has the expected numbers and words anywhere; failed if it has others instead."""
    answer, expected = _folded(answer), _folded(expected)
    said, wanted = _words(answer), [word for word in _words(expected) if word not in _FILLERS]
    given, needed = _quantities(answer), _quantities(expected)
    if not needed and len(wanted) == 1 and wanted[0] in NUMBER_WORDS:
        needed, wanted = [Decimal(NUMBER_WORDS[wanted[0]])], []
    if needed:
        is_loose = expected.startswith(("about", "around", "approx", "roughly", "~"))
        spelled = [Decimal(NUMBER_WORDS[word]) for word in said if word in NUMBER_WORDS]
        candidates = {*given, *spelled, *_quantities(_SPACED_THOUSANDS.sub(_unspaced, answer))}
        if missing := [n for n in needed if not any(_equals(value, n, is_loose) for value in candidates)]:
            others = [value for value in given if value not in needed]
            is_close = all(any(_is_rounding(value, n) for value in others) for n in missing)
            return Outcome.FAILED if others and not is_close else Outcome.UNKNOWN
    elif not wanted:
        wanted = _words(expected)
    lacking = set(wanted).difference(said)
    if not lacking:
        return Outcome.PASSED if (needed or wanted) and not _is_negated(said, wanted) else Outcome.UNKNOWN
    # In a long answer, a "no" or a weekday may be about something else.
    groups = _UNITS if len(said) > _SENTENCE_WORDS else (*_UNITS, *_CHOICES)
    if any(group & lacking and group.intersection(said).difference(wanted) for group in groups):
        return Outcome.FAILED
    is_bare = len(said) <= _SHORT_ANSWER_WORDS >= len(wanted) and not needed and lacking == set(wanted)
    return Outcome.FAILED if is_bare else Outcome.UNKNOWN


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(text.split()).replace("per cent", "percent")


def _unspaced(match: re.Match[str]) -> str:
    return match[0].replace(" ", "")


def _spaced_out(text: str) -> str:
    """`12 000 km` as `12000 km`. Within a sentence, the two groups may be two numbers."""
    number = text.partition(",")[0].partition(".")[0].lower().rstrip("abcdefghijklmnopqrstuvwxyz€$ ")
    return _SPACED_THOUSANDS.sub(_unspaced, text) if _SPACED_THOUSANDS.fullmatch(number) else text


def _quantities(text: str) -> list[Decimal]:
    text = _spaced_out(text)
    return [scaled(text, number) for number in find_numbers(text)]


def _equals(value: Decimal, needed: Decimal, is_loose: bool) -> bool:
    """More digits than a fraction was expected with do no harm; a whole number must be exact."""
    is_fraction = needed != needed.to_integral_value()
    return value == needed or ((is_loose or is_fraction) and rounds_to(value, needed))


def _is_rounding(value: Decimal, needed: Decimal) -> bool:
    """`1082` for `1081.60` is neither the expected value nor plainly another."""
    return rounds_to(needed, value) and abs(value - needed) * 100 <= abs(needed)


def _words(text: str) -> list[str]:
    singular = (word[:-1] if len(word) > 3 and word.endswith("s") else word for word in _WORD.findall(text))
    return [_SYNONYMS.get(word, word) for word in singular]


def _is_negated(said: list[str], wanted: list[str]) -> bool:
    """As in "no refund" for "refund"."""
    if not wanted or _NEGATIONS.intersection(wanted):
        return False
    position = said.index(wanted[0])
    return any(word in _NEGATIONS for word in said[max(0, position - 3) : position])
