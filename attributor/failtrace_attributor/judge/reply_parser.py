"""Finds named values in a reply: in JSON, in JSON among prose, or in labelled lines of Markdown."""

import json
import re
from collections.abc import Iterator
from typing import Any

# What models call each field, the least ambiguous name first.
_NAMES = {
    "agent": "agent name, responsible agent, mistake agent, blamed agent, agent, who, culprit",
    "step": "step number, decisive step, mistake step, error step, step index, step, when",
    "reason": "reason for mistake, mistake reason, reason, why, explanation, reasoning",
    "category": "category, error category, error type",
    "confidence": "confidence",
    "fix": "fix, correction, corrective action, suggested fix",
    "advice": "advice",
    "quote": "quote",
    "trail": "trail",
    "open": "open",
    "search": "search",
    "source_of": "source of",
    "other_suspects": "other suspects, suspects, alternatives",
    "decisive": "decisive, is decisive, is error, has error, error found, is mistake, mistake, error",
    "half": "half",
    "succeeds": "succeeds, would succeed",
    "answer": "final answer, answer, verdict, conclusion, choice",
    "hidden_cause": "hidden cause, abduction",
    "prediction": "prediction",
}
_ALIASES = {field: [name.replace(" ", "") for name in names.split(", ")] for field, names in _NAMES.items()}


def _any_name(*fields: str) -> str:
    names = sorted((name for field in fields for name in _NAMES[field].split(", ")), key=len, reverse=True)
    return "|".join(name.replace(" ", "[ _]?") for name in names)


# These come only as JSON: in prose, "Search: ..." is more likely part of a reason.
_LABELLED = [field for field in _NAMES if field not in ("search", "source_of")]
_MARKUP = "*_`\"'"
_LABEL = re.compile(
    rf"^[ \t>#*_`\"'{{-]{{0,20}}(?:\d[.)] [*_]*)?({_any_name(*_LABELLED)})[{_MARKUP} ]{{0,9}}[:=]"
    rf"|^#+ [*_]*({_any_name(*_LABELLED)})[*_ ]*$"
    rf"|(?:[,;|{{]|(?<=\.) )[{_MARKUP} ]{{0,9}}"
    rf"({_any_name('agent', 'step', 'reason', 'category', 'confidence')})[{_MARKUP}]{{0,9}}:",
    re.IGNORECASE | re.MULTILINE,
)
_THOUGHT = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*\Z", re.DOTALL | re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_OBJECTS = 200


class ParsedReply:
    def __init__(self, reply: str) -> None:
        self.text = _without_thoughts(reply)
        self._alone: list[dict[str, Any]] = []
        self._inline: list[dict[str, Any]] = []
        self.prose = self._take_objects(self.text)
        """The reply without its JSON."""
        self._labelled = list(_labelled(self.prose))

    def values(self, field: str) -> Iterator[Any]:
        """Every value given for the field, the likeliest first.

        A later answer replaces an earlier one. JSON in the middle of a line comes last, since it is often
        quoted from the trace.
        """
        aliases = _ALIASES[field]
        yield from (found[name] for found in reversed(self._alone) for name in aliases if name in found)
        yield from (value for name in aliases for label, value in reversed(self._labelled) if label == name)
        yield from (found[name] for found in reversed(self._inline) for name in aliases if name in found)

    def has(self, field: str) -> bool:
        return any(True for _ in self.values(field))

    def get(self, field: str) -> Any:
        return next(self.values(field), None)

    def words(self, field: str) -> str:
        return next((value.strip() for value in self.values(field) if isinstance(value, str)), "")

    def texts(self, field: str) -> list[str]:
        """A JSON list of texts or numbers. A single one counts as a list of one."""
        value: Any = next(
            (found[name] for found in reversed(self._alone) for name in _ALIASES[field] if name in found), []
        )
        items = value if isinstance(value, list) else [value]
        return [
            str(item).strip() for item in items if isinstance(item, str | int | float) and str(item).strip()
        ]

    def _take_objects(self, text: str) -> str:
        decoder, prose, position = json.JSONDecoder(strict=False), [], 0
        for start in [match.start() for match in _OBJECT_START.finditer(text)][:_MOST_OBJECTS]:
            if start < position:
                continue
            try:
                found, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            alone = (
                not text[text.rfind("\n", 0, start) + 1 : start].strip().removeprefix("```json").strip("`[ ")
            )
            (self._alone if alone else self._inline).append(_flattened(found))
            prose.append(text[position:start])
            position = end
        return "".join([*prose, text[position:]])


def _without_thoughts(reply: str) -> str:
    # In a reply that is all JSON, a think tag is something that the judge quotes.
    text = reply.strip()
    return text if text.startswith('{"') and text.endswith("}") else _THOUGHT.sub("", text).strip()


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _flattened(found: dict[str, Any]) -> dict[str, Any]:
    """Some models wrap their answer in an object of its own."""
    nested = [pair for value in found.values() if isinstance(value, dict) for pair in value.items()]
    return {_key(name): value for name, value in (*nested, *found.items()) if not isinstance(value, dict)}


def _labelled(prose: str) -> Iterator[tuple[str, str]]:
    labels = list(_LABEL.finditer(prose))
    answered = among_others = False
    for label, end in zip(labels, [*(label.start() for label in labels[1:]), len(prose)], strict=False):
        name = _key(label[label.lastindex or 0])
        # An agent or a step that is listed under the other suspects is not the answer.
        if not (among_others and name in (*_ALIASES["agent"], *_ALIASES["step"], *_ALIASES["reason"])):
            yield name, prose[label.end() : end].strip(f"{_MARKUP}, \t\r\n}}")
        answered |= name in _ALIASES["step"]
        among_others |= answered and name in _ALIASES["other_suspects"]
