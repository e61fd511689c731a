"""Replaces secrets and personal data with placeholders, so that a trace can leave the program."""

import hashlib
import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from failtrace.core import mask_rules
from failtrace.core.errors import BadInput
from failtrace.core.escapes import BACKSLASHES, MARKUP, Unescaped
from failtrace.core.history import to_json
from failtrace.core.mask_rules import Rule

PLACEHOLDER = re.compile(r"\[(?:secret:[a-p]{8}|(?:email|phone|card|iban):[a-p]{12})\]")

_SECRET_VARIABLE = re.compile(r"(?:.*_)?(?:API_?KEY|ACCESS_KEY|SECRET(?:_KEY)?|TOKEN|PASSWORD|MASK_KEY)")
_SHORTEST_VARIABLE = 16
"""Shorter values are mostly stand-ins, such as the key `ollama`, that occur in text for other reasons."""
_ESCAPED_PUNCTUATION = re.compile(r"%[2-7][0-9A-Fa-f]|\\u00[2-7]|&#")
"""It may hide a rule's hint."""
_MAX_ESCAPE_DEPTH = 6
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


class Masker:
    """Each value gets its own placeholder, so a reader can still follow it through a run.

    A placeholder is a keyed hash, in letters: digits would be read as numbers that an agent made up.
    Without `key`, secrets use a random one, so that guesses cannot be tested, and personal data uses
    none, so that all processes agree.
    """

    def __init__(
        self, patterns: Iterable[str | re.Pattern[str]] = (), *, personal: bool = False, key: str = ""
    ) -> None:
        self.personal = personal
        self._personal_key = hashlib.blake2b(key.encode(errors="replace")).digest()
        self._secret_key = self._personal_key if key else os.urandom(16)
        self._own: list[Rule] = []
        self._known: set[str] = set()
        self._known_hints: list[str] = []
        self._known_rules: list[Rule] = []
        self.add(patterns)

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        """Reads FAILTRACE_MASK, FAILTRACE_MASK_PERSONAL and FAILTRACE_MASK_KEY."""
        personal = env.get("FAILTRACE_MASK_PERSONAL", "").strip().lower()
        return cls(
            filter(None, env.get("FAILTRACE_MASK", "").splitlines()),
            personal=personal not in ("", "0", "false", "no", "off"),
            key=env.get("FAILTRACE_MASK_KEY", ""),
        )

    def learn(self, env: Mapping[str, str]) -> None:
        """Also mask the values of variables such as AZURE_OPENAI_API_KEY, which have no form to go by."""
        values = (env.get(name, "").strip() for name in list(env) if _SECRET_VARIABLE.fullmatch(name))
        self._known |= {value for value in values if len(value) >= _SHORTEST_VARIABLE}
        longest_first = sorted(self._known, key=len, reverse=True)
        self._known_rules = [Rule(re.compile(re.escape(value))) for value in longest_first]
        # A value's longest run of letters and digits survives any escaping.
        self._known_hints = [max(re.split("[^A-Za-z0-9]", value), key=len) for value in longest_first]

    def add(self, patterns: Iterable[str | re.Pattern[str]]) -> None:
        for pattern in patterns:
            try:
                rule = Rule(re.compile(pattern))
            except re.error as error:
                raise BadInput(f"the mask {pattern!r} is not a regular expression: {error}") from None
            if rule not in self._own:
                self._own.append(rule)

    def may_change(self, text: str) -> bool:
        """A quick look at text, or at a value's JSON. False means that it holds nothing to mask."""
        if self._own or (self.personal and mask_rules.PERSONAL_HINT.search(text)):
            return True
        if any(map(text.__contains__, self._known_hints)) or _ESCAPED_PUNCTUATION.search(text):
            return True
        return any(map(text.lower().__contains__, mask_rules.SECRET_HINTS))

    def text(self, text: str) -> str:
        """Masks plain text, JSON text, and text that has been escaped once or more. JSON stays valid."""
        if not self.may_change(text):
            return text
        masked = self._at_every_depth(text)
        if masked != text and (document := _json_in(text)) and not _json_in(masked):
            return to_json(self.value(document))
        return masked

    def value(self, value: Any, name: str = "") -> Any:
        """A masked copy of a JSON value, or of a span's attributes. `name` is the key that it is under."""
        if isinstance(value, list | tuple):
            return [self.value(item, name) for item in value]
        if isinstance(value, dict):
            return {
                self.text(key): self.value(item, mask_rules.field_name(key, value.items()))
                for key, item in value.items()
            }
        if not (isinstance(value, str) or type(value) is int):
            return value
        text = str(value)
        if PLACEHOLDER.fullmatch(text):
            return value
        masked = self.text(text)
        # A header keeps its scheme, as in `Bearer [secret:...]`.
        if mask_rules.is_secret_field(name, text) and not PLACEHOLDER.fullmatch(
            masked.removeprefix("Bearer ")
        ):
            return self._placeholder("secret", text)
        if self.personal and masked == text and mask_rules.is_phone_field(name):
            identity = mask_rules.phone_identity(text)
            return self._placeholder("phone", identity) if identity else value
        return value if masked == text else masked

    def _at_every_depth(self, text: str) -> str:
        """Rules see the text with its escapes undone; what they find is replaced in the text as it is."""
        each_level = [*self._known_rules, *self._own, mask_rules.QUOTED]
        last_level = [*mask_rules.SECRETS, *(mask_rules.PERSONAL if self.personal else ())]
        view = Unescaped(text)
        for _ in range(_MAX_ESCAPE_DEPTH):
            view = self._apply(each_level, view)
            deeper = view.without(BACKSLASHES)
            if deeper is None:
                view = self._apply(last_level, view)
                deeper = view.without(MARKUP)
            elif decoded := view.without(MARKUP):
                # The markup may be the outer escape, as in JSON that a web page shows.
                masked = self._apply(each_level, decoded)
                if masked is not decoded:
                    view = view.redone(masked.outermost)
                    deeper = view.without(BACKSLASHES) or view
            if deeper is None:
                return view.outermost
            view = deeper
        return self._apply(each_level + last_level, view).outermost

    def _apply(self, rules: Sequence[Rule], view: Unescaped) -> Unescaped:
        for rule in _hinted(rules, view.text):
            if (masked := self._replace(rule, view, view.outermost)) is not view.outermost:
                view = view.redone(masked)
        return view

    def _replace(self, rule: Rule, view: Unescaped, text: str) -> str:
        matches = list(rule.pattern.finditer(view.text))
        if not matches:
            return text
        edges = [edge for placeholder in PLACEHOLDER.finditer(view.text) for edge in placeholder.span()]
        pieces: list[str] = []
        done = 0
        for match in matches:
            group = "secret" if match.groupdict().get("secret") else 0
            start, end = match.span(group)
            next_edge = bisect_right(edges, start)
            if next_edge % 2 and (start > edges[next_edge - 1] or end <= edges[next_edge] + 1):
                continue  # It is a placeholder, or begins inside one.
            if start < end and (identity := rule.identity(match, _unescaped(match[group]))):
                pieces += text[done : view.original(start)], self._placeholder(rule.kind, identity)
                done = view.original(end)
        return "".join([*pieces, text[done:]]) if pieces else text

    def _placeholder(self, kind: str, identity: str) -> str:
        key, size = (self._secret_key, 4) if kind == "secret" else (self._personal_key, 6)
        digest = hashlib.blake2b(identity.encode(errors="replace"), key=key, digest_size=size)
        return f"[{kind}:{digest.hexdigest().translate(_LETTERS)}]"


def _hinted(rules: Sequence[Rule], text: str) -> list[Rule]:
    lowered = text.lower()
    return [rule for rule in rules if any(map(lowered.__contains__, rule.hints))]


def _unescaped(text: str) -> str:
    once = Unescaped(text).without(BACKSLASHES)
    return once.text if once else text


def _json_in(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None
