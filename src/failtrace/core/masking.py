"""Replaces secrets in text, so that a trace can leave the program that made it."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from failtrace.core.errors import BadInput

PLACEHOLDER = re.compile(r"\[secret:[a-p]{8}\]")

_NAMES = (
    r"(?:api[_-]?key|secret(?:[_-]?(?:access[_-]?)?key)?|passw(?:or)?d|(?:access|auth|refresh)[_-]?token)"
)
_SECRET_NAME = re.compile(rf"(?:.*[_-])?{_NAMES}|authorization", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(?:.*_)?(?:API_?KEY|ACCESS_KEY|SECRET(?:_KEY)?|TOKEN|PASSWORD)")
_SHORTEST_VARIABLE = 16
"""Shorter values are mostly stand-ins, such as the key `ollama`, that occur in text for other reasons."""

# A pattern runs only on text that holds one of its hints, which most text does not.
# Where a pattern has a group named `secret`, only that group is replaced.
_BUILT_IN = (
    (("private key",), r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"),
    (("sk-",), r"(?<![A-Za-z0-9])sk-[\w-]{16,}"),
    (("k_live_", "k_test_"), r"\b[sr]k_(?:live|test)_\w{10,}"),
    (("akia", "asia"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (("aiza",), r"\bAIza[\w-]{30,}"),
    (("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"), r"\b(?:gh[posu]|github_pat)_\w{20,}"),
    (("hf_", "gsk_", "lsv2_"), r"\b(?:hf|gsk|lsv2_[a-z]{2})_[A-Za-z0-9]{20,}\w*"),
    (("xox", "glpat-"), r"\b(?:xox[abprs]|glpat)-[\w-]{10,}"),
    (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    (
        ("bearer",),
        r"(?i:\bbearer) +(?P<secret>(?![A-Za-z][a-z-]{0,19}(?![\w~+/=-]|\.\w))[\w.~+/=-]{7,}[\w=])",
    ),
    (("basic ",), r"(?i:authorization\W{1,6}basic) (?P<secret>[A-Za-z0-9+/=]{8,})"),
    (("://",), r"://[^\s/:@\"]{0,200}:(?P<secret>[^\s/@\"]{1,200})@"),
    (
        ("key", "secret", "passw", "token", "authorization"),
        rf"(?i:{_NAMES})(?:\\?[\"'])? ?[:=] ?(?:\\?[\"'])?"
        # A value with a digit, or a long run of letters that is neither a word nor a name in code.
        r"(?P<secret>(?=[\w.~+/=!@#$%^*-]{0,200}\d)[\w.~+/=!@#$%^*-]{8,}"
        r"|(?=[A-Za-z]{0,200}[A-Z]{2})[A-Za-z]{12,}(?![\w(.]))",
    ),
)
_RULES = [(hint, re.compile(pattern)) for hints, pattern in _BUILT_IN for hint in hints]
_HINTS = tuple(hint for hint, _ in _RULES)
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


class Masker:
    """Each secret gets its own placeholder, so a reader can still follow a value through a run.

    Placeholders are keyed with a random value: a short secret cannot be found by trying them all.
    They hold no digits, which would be read as numbers that an agent made up.
    """

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._key = os.urandom(16)
        self._own: list[re.Pattern[str]] = []
        self._known: tuple[str, ...] = ()
        self.add(patterns)

    def learn(self, env: Mapping[str, str]) -> None:
        """Mask the values of variables such as AZURE_OPENAI_API_KEY, which no pattern could tell."""
        values = (env.get(name, "").strip() for name in list(env) if _SECRET_VARIABLE.fullmatch(name))
        known = {*self._known, *(value for value in values if len(value) >= _SHORTEST_VARIABLE)}
        self._known = tuple(sorted(known, key=len, reverse=True))

    def add(self, patterns: Iterable[str | re.Pattern[str]]) -> None:
        for pattern in patterns:
            try:
                compiled = re.compile(pattern)
            except re.error as error:
                raise BadInput(f"the mask {pattern!r} is not a regular expression: {error}") from None
            if compiled not in self._own:
                self._own.append(compiled)

    def may_change(self, text: str) -> bool:
        """A quick look at text, or at a value's JSON: False means that it holds nothing to mask."""
        if self._own or any(map(text.__contains__, self._known)):
            return True
        return any(map(text.lower().__contains__, _HINTS))

    def text(self, text: str) -> str:
        if not self.may_change(text):
            return text
        for secret in self._known:
            if secret in text:
                text = text.replace(secret, self._placeholder(secret))
        lowered = text.lower()
        for pattern in (*self._own, *dict.fromkeys(rule for hint, rule in _RULES if hint in lowered)):
            text = pattern.sub(self._replace, text)
        return text

    def value(self, value: Any) -> Any:
        """A masked copy of a JSON value. Any text under a name such as `api_key` is a secret."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.text(name): self._field(name, item) for name, item in value.items()}
        return value

    def _field(self, name: str, value: Any) -> Any:
        masked = self.value(value)
        if (
            isinstance(value, str)
            and value
            and _SECRET_NAME.fullmatch(name)
            and not PLACEHOLDER.search(masked)
        ):
            return self._placeholder(value)
        return masked

    def _replace(self, match: re.Match[str]) -> str:
        group = "secret" if match.groupdict().get("secret") else 0
        if not match[group] or PLACEHOLDER.fullmatch(match[group]):
            return match[0]
        before, after = (
            match.string[match.start() : match.start(group)],
            match.string[match.end(group) : match.end()],
        )
        return before + self._placeholder(match[group]) + after

    def _placeholder(self, secret: str) -> str:
        digest = hashlib.blake2b(secret.encode(errors="replace"), key=self._key, digest_size=4)
        return f"[secret:{digest.hexdigest().translate(_LETTERS)}]"
