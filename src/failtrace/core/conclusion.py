"""Finds what an answer concludes, as opposed to what it only mentions on the way."""

import json
import re
from typing import Any

_ANSWER_FIELDS = (
    *("structured_response", "final_answer", "answer", "final_output", "conclusion", "recommendation"),
    *("decision", "result", "output", "response", "grand_total", "total", "amount", "value", "content"),
)
_UNIT_FIELDS = ("currency", "unit", "units")
_COMMENTARY_FIELD = re.compile(
    "reason|explan|rational|thought|note|source|step|history|confidence|alternativ"
)
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)

_THINKING = re.compile(r"\A\s*<think(?:ing)?>.*?</think(?:ing)?>", re.DOTALL)
_MARKUP = re.compile(r"\*\*|__|`|\\[()\[\]]|\\text\b|[{}]|\\(?=[$%])|^[ \t]*#+", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_BOXED = re.compile(r"\\boxed\{((?:[^{}\n]|\{[^{}\n]{0,200}\}){1,200})\}")
_LABEL = re.compile(
    r"\b(?:(?:final|the|correct) answer is:?|(?:answer|conclusion|recommendation|decision|winner):)\s*(.+)",
    re.IGNORECASE,
)
_SUMMING_UP = re.compile(
    r"\b(?:(?<!sub-)total(?:s|ling|ing)?|comes? to|therefore|thus|hence|so|overall|altogether|in all)\b",
    re.IGNORECASE,
)
# A value runs to the next punctuation mark that is no part of a number.
_PHRASE = r"(?:[^.,;:!?()\n\u2014]|(?<=\d)[.,:](?=\d)){0,80}"
_REJECTED = re.compile(
    r"(?:\b(?:not|never|cannot|instead of|than|unlike|versus|vs\.?|(?:up|down) from|wrongly|mistakenly)\b"
    r"|n['\u2019]t\b)"
    rf"{_PHRASE}?(?=\bbut\b|[;:!?()\n\u2014]|[.,](?!\d)|$)",
    re.IGNORECASE,
)
_RETRACTED = re.compile(
    r"\b(?:is|was|are|were|be) (?:wrong|incorrect|outdated|a mistake|an error)\b", re.IGNORECASE
)
_AMOUNT = r"[$€£¥]?\d[\d.,]{0,30}(?: ?[A-Za-z€£%]{1,12}\b)?"
_WORKING = re.compile(
    rf"(?:\(?{_AMOUNT}\)? ?[-+*/x\u00d7] ?){{1,30}}\(?{_AMOUNT}\)? ?="  # The left side of a sum.
    rf"|\bat {_AMOUNT}(?=[ :,].*\d)|{_AMOUNT} ?(?:per |/|each\b|a (?:night|day|month|year)\b)"  # A rate.
    r"|\([^()\n]{0,200}\)"
    rf"|\b(?:includ(?:es|ing)|of which|made up of)\b{_PHRASE}",
    re.IGNORECASE,
)


def structure_of(answer: str) -> Any:
    """The JSON object or array that the whole answer is, or None."""
    answer = answer.strip()
    fenced = _FENCED.fullmatch(answer)
    try:
        value = json.loads(fenced[1] if fenced else answer)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def answer_in(value: Any) -> str:
    """A structured answer as text: its answer field with its unit, or else its values without commentary."""
    if isinstance(value, list):
        is_history = all(isinstance(item, dict) and "content" in item for item in value)
        return "\n".join(map(answer_in, value[-1:] if is_history else value))
    if not isinstance(value, dict):
        nested = structure_of(value) if isinstance(value, str) else None
        return answer_in(nested) if nested else value if isinstance(value, str) else json.dumps(value)
    fields = {key.lower(): item for key, item in value.items() if item not in (None, "", [], {})}
    unit = "".join(f" {fields.pop(key)}" for key in _UNIT_FIELDS if key in fields)
    if chosen := next((key for key in (*_ANSWER_FIELDS, "messages") if key in fields), None):
        item = fields[chosen]
        return answer_in(item[-1:] if chosen == "messages" and isinstance(item, list) else item) + unit
    kept = {key: item for key, item in fields.items() if not _COMMENTARY_FIELD.search(key)}
    return "\n".join(answer_in(item) + unit * isinstance(item, int | float) for item in kept.values())


def asserted(answer: str) -> str:
    """The answer without Markdown, and without what it denies, retracts or compares itself with."""
    text = _MARKUP.sub("", _BOXED.sub(r"\nAnswer: \1\n", _THINKING.sub("", answer)))
    kept = (sentence for sentence in _SENTENCE_END.split(text) if not _RETRACTED.search(sentence))
    return _REJECTED.sub("", "\n".join(filter(None, map(str.strip, kept))))


def labelled(text: str) -> str | None:
    """What follows the last label such as `Final answer:`."""
    found = _LABEL.findall(text)
    return str(found[-1]) if found else None


def without_working(text: str) -> str:
    """The text without the operands of sums, rates and asides."""
    return _WORKING.sub(" ", text)


def summing_up(text: str) -> str | None:
    """The last sentence with a figure that sums up, such as `The total is 240 EUR`, from that word on."""
    lines = text.replace(":\n", ": ").splitlines()
    for line in reversed(lines):
        if (marks := list(_SUMMING_UP.finditer(line))) and any(map(str.isdigit, line)):
            tails = (line[mark.start() :] for mark in reversed(marks))
            # In "240 EUR in total", the figure comes first.
            return next((tail for tail in tails if any(map(str.isdigit, tail))), line.rpartition(", ")[2])
    return None
