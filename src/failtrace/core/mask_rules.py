"""What secrets and personal data look like. `failtrace.core.masking` applies these rules."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    """If it has a group named `secret`, only that group is replaced."""
    hints: tuple[str, ...] = ("",)
    """In lower case. The pattern runs only on text that holds one of them, which most text does not."""
    kind: str = "secret"
    identity: Callable[[re.Match[str], str], str | None] = lambda match, found: found
    """What the placeholder is derived from, so that two spellings get the same one. None rejects a match."""


# Secrets by their name.

_KEYS = ("api", "access", "private", "account", "signing", "encryption", "subscription")
_NAMES = (
    r"pass(?:word|wd|phrase)|(?<=[_-])pass|(?<=[_;])pwd|secret(?:[_-]?(?:key(?:[_-]?base)?|value|string))?|authorization"
    rf"|(?:{'|'.join(_KEYS)})[_ -]?key"
    r"|(?:access|auth|refresh|session|security|bearer|api|bot|id)[_ -]?token"
)
_NAME = rf"(?i:(?:{_NAMES}|(?P<any_token>(?<!page)(?<!page_)(?<!next)(?<!next_)token))(?:[_-]?\d\d?)?)"
_NAME_HINTS = (
    *("passw", "passphrase", "pwd", "_pass", "-pass", "secret", "token", "authorization", "_key", "-key"),
    *(f"{kind}{gap}key" for kind in _KEYS for gap in ("", " ")),
)
_THEN_VALUE = r"(?:[\"']?,?\s{1,40}[\"']?(?i:value)|[\"'],[\"'](?i:value))?"
"""Kubernetes and HTTP archives list a name and its value as two fields."""
_ASSIGNED = (
    _THEN_VALUE + r"(?P<closed>[\"'`]?)[\]*]{0,2}[ \t]{0,40}(?P<sign>:=|=>|==?|:)(?:\*\*(?= ))?[ \t]{0,40}"
)
_FIELD_NAME = re.compile(rf"{_NAME}s?\Z")
_COOKIE = r"[\w.-]{1,80}=[^\s;\"'`]{1,8000}+"
_COOKIES = re.compile(rf"{_COOKIE}(?:; ?{_COOKIE}){{0,200}}")
_CODE_OR_WORD = re.compile(
    r"[A-Za-z_]*[_.][A-Za-z_.]*|[\w.]+[(\[].*|\$\{?[A-Za-z_]+|[<{\[%].*|\W+|[A-Z]?[a-z]{1,13}[.!?:]?"
)
_NO_SECRET = re.compile(
    r"(?i)\w*(?:pass|pwd|secret|key|token)\w*|required|optional|missing|invalid|incorrect|expired|changed"
    r"|updated|hidden|masked|redacted|unknown|undefined|string|boolean|granted|denied|pending|approved"
)
"""Words that follow a secret's name in code and in messages."""


def _is_token(text: str) -> bool:
    """A `token` may also be a piece of a model's output, or a currency."""
    return len(text) >= 16 and " " not in text and not _CODE_OR_WORD.fullmatch(text)


def is_secret_field(name: str, value: str) -> bool:
    if name[-6:].lower() == "cookie":
        return bool(_COOKIES.match(value))
    named = _FIELD_NAME.search(name[-40:])
    return bool(named and (_is_token(value) if named["any_token"] else value))


def field_name(key: str, fields: Iterable[tuple[str, object]]) -> str:
    """What the field `key` is called. Beside a field `name`, a `value` goes by that."""
    if key.lower() != "value":
        return key
    names = (value for other, value in fields if other.lower() in ("name", "key") and isinstance(value, str))
    return next(names, key)


def _quoted_value(match: re.Match[str], found: str) -> str | None:
    # In `input("Password: ")` the quote ends a string, and begins none.
    ends_string = not match["closed"] and found[0] in " ,)]}\"'"
    return None if ends_string or (match["any_token"] and not _is_token(found)) else found


def _bare_value(match: re.Match[str], found: str) -> str | None:
    if match["any_token"]:
        return found if _is_token(found) else None
    in_env_file = match[0][:4].isupper() and match["sign"] == "="
    # A word that ends its line or field is a password; one that more words follow begins a sentence.
    ends_field = f"={found}" in match[0] or match.string[match.end() : match.end() + 1] != " "
    is_password = found.isalpha() and (in_env_file or (ends_field and not _NO_SECRET.fullmatch(found)))
    return found if is_password or not _CODE_OR_WORD.fullmatch(found) else None


_IN_QUOTES = r"(?:(?!(?P=quote))[^\\\n]|\\.){1,8000}+"
QUOTED = Rule(
    # Escaping text again doubles the backslash of an inner quote, so a quote after any backslash may be one.
    re.compile(
        rf"{_NAME}{_ASSIGNED}(?P<quote>[\"'`])(?P<secret>{_IN_QUOTES}"
        rf"(?:(?<=\\)(?P=quote){_IN_QUOTES}(?=(?P=quote)(?:(?<=\\.)|(?!\w)))){{0,9}})(?P=quote)"
    ),
    _NAME_HINTS,
    identity=_quoted_value,
)
"""Its value ends at a quote, so it must be applied at each level of escaping, before the quotes merge."""

_BARE = Rule(
    # The value ends at white space, a quote, a closing bracket or the next parameter of a URL.
    re.compile(rf"{_NAME}{_ASSIGNED}(?P<secret>(?:[^\s\"'`,;)}}&]|[,;)}}&](?=\w)(?![\w-]{{1,40}}=)){{6,}})"),
    _NAME_HINTS,
    identity=_bare_value,
)


# Secrets by their form.

_FORMS = {
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]*?(?:-----END [A-Z ]*-----|\Z)": ("private key",),
    r"(?<![A-Za-z0-9])sk-[\w-]{16,}": ("sk-",),
    r"(?<![A-Za-z0-9])[sr]k_(?:live|test)_\w{10,}": ("k_live_", "k_test_"),
    r"(?<![A-Za-z0-9])(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])": ("akia", "asia"),
    r"(?<![A-Za-z0-9])AIza[\w-]{30,}": ("aiza",),
    r"(?<![A-Za-z0-9])(?:gh[posur]|github_pat)_\w{20,}": ("ghp_", "gho_", "ghs_", "ghu_", "ghr_", "b_pat_"),
    r"(?<![A-Za-z0-9])whsec_[\w+/=]{20,}": ("whsec_",),
    r"hooks\.slack\.com/\w+/(?P<secret>[\w/]{20,})": ("hooks.slack",),
    r"(?<![A-Za-z0-9])(?:hf|gsk|lsv2_[a-z]{2})_[A-Za-z0-9]{20,}\w*": ("hf_", "gsk_", "lsv2_"),
    r"(?<![A-Za-z0-9])(?:xox[abeprs]|xapp|glpat)-[\w-]{10,}(?:\.[\w-]+)*": ("xox", "xapp-", "glpat-"),
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*": ("eyj",),
    r"(?i:\bbearer) +(?P<secret>(?![A-Za-z][a-z-]{0,19}(?![\w~+/=-]|\.\w))[\w.~+/=-]{7,}[\w=])": ("bearer",),
    r"(?i:authorization\W{1,6}(?:basic|token|api-?key|key|bot)) +(?P<secret>[\w.~+/=:-]{8,})": ("authoriz",),
    # A URL's password ends at the last @ before the query. Digits and a slash are a port.
    r"://[^\s/:\"'\[]{0,200}:(?!\d{1,5}[/?#])(?P<secret>(?:(?!\?\w+=|://)[^\s\"]){1,200})@": ("@",),
    rf"(?i:{_NAMES})>(?P<secret>[^<>\n]{{1,8000}})</": _NAME_HINTS,
    rf"(?i:cookie){_THEN_VALUE}[\"']?\]? ?[:=] ?\[?[\"']?(?P<secret>{_COOKIES.pattern})": ("cookie",),
    r"\bcurl\b[^\n]{0,300}? (?:-u|--user) +[\"']?[^\s:]{1,200}:(?P<secret>[^\s\"'$][^\s\"']*)": ("curl",),
    r"--(?:password|api-key|token|secret) +[\"']?(?P<secret>(?=\S{0,99}\d)[^\s\"'$<-][^\s\"']{5,})": ("--",),
}
SECRETS = (*(Rule(re.compile(pattern), hints) for pattern, hints in _FORMS.items()), _BARE)
SECRET_HINTS = ("key", *{hint for rule in SECRETS for hint in rule.hints if "key" not in hint})


# Personal data.

_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
"""By the length of their IBANs. The checksum is not asked for: a mistyped IBAN gives the real one away."""
_IBAN = "|".join(
    rf"(?:{countries.replace(' ', '|')})\d\d(?:[ \xa0-]?[A-Z0-9]){{{length - 4}}}"
    for length, countries in _IBAN_COUNTRIES.items()
)
_PHONE_NAME = r"(?i:phone|mobile|(?<![a-z])(?:tel|cell|fax|msisdn))(?i:[_ -]?(?:number|no|nr))?"
_PHONE_FIELD = re.compile(rf"{_PHONE_NAME}s?\Z")
_LETTER = r"A-Za-z0-9\u00c0-\u052f"
"""Of scripts that part their words. Chinese, Japanese and Thai text runs right up to a value."""
_START, _END = rf"(?<![{_LETTER}])", rf"(?![{_LETTER}])"
_NUMBER_START, _NUMBER_END = rf"{_START}(?<!\d[.-])", rf"{_END}(?![.:-]\d)"
_GAP = "[ \xa0.-]"


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _iban(match: re.Match[str], found: str) -> str | None:
    return re.sub(r"\W", "", found).upper() if len(_digits(found)) >= 10 else None


def _card(match: re.Match[str], found: str) -> str | None:
    digits = _digits(found)
    luhn = sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(digits)))
    # In groups it is a card even when mistyped, unless it may be a row of years.
    return digits if luhn % 10 == 0 or (digits != found and digits[0] != "2") else None


def phone_identity(text: str) -> str | None:
    """The last nine digits, which a number's national and international forms share."""
    digits = _digits(text)
    return digits[-9:] if 7 <= len(digits) <= 15 else None


def is_phone_field(name: str) -> bool:
    return _PHONE_FIELD.search(name[-40:]) is not None


def _phone_rule(pattern: str) -> Rule:
    return Rule(re.compile(pattern), kind="phone", identity=lambda match, found: phone_identity(found))


PERSONAL = (
    Rule(
        re.compile(
            rf"{_START}[{_LETTER}][{_LETTER}_.+-]{{0,63}}(?:'[{_LETTER}_.+-]{{1,40}})?"
            rf"@(?:[\w-]{{1,63}}\.){{1,8}}(?:(?!\d)[{_LETTER}]){{2,}}"
        ),
        ("@",),
        "email",
        lambda match, found: found.lower(),
    ),
    Rule(re.compile(rf"{_START}(?=[A-Za-z]{{2}}\d\d)(?i:{_IBAN}){_END}"), kind="iban", identity=_iban),
    Rule(
        re.compile(
            rf"{_NUMBER_START}[2-6]\d{{3}}(?:\d{{9,15}}|(?P<gap>{_GAP})"
            rf"(?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}}|\d{{6}}(?P=gap)\d{{4,5}})){_END}(?![.-]\d)"
        ),
        kind="card",
        identity=_card,
    ),
    # International, North American, national with a leading 0, and any that is called a phone number.
    _phone_rule(
        rf"(?<![{_LETTER})])\+(?!\d+\.\d\d?\b(?!\.\d))[1-9](?:{_GAP}?\(\d{{1,4}}\))?"
        rf"(?:{_GAP}?\(\d{{1,4}}\)|{_GAP}?\d){{7,14}}{_NUMBER_END}"
    ),
    _phone_rule(
        rf"{_NUMBER_START}(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{{3}}{_GAP}|[2-9]\d\d(?P<gap>{_GAP})\d{{3}}(?P=gap))"
        rf"\d{{4}}{_NUMBER_END}"
    ),
    _phone_rule(
        rf"{_NUMBER_START}(?<!\d[ :/])(?!\d\d[./-]\d\d[./-]\d{{4}})(?:\(0\d{{1,4}}\) ?|0\d{{1,4}}[ \xa0./-])"
        rf"\d(?:{_GAP}?\d){{6,9}}{_NUMBER_END}"
    ),
    _phone_rule(rf"{_NUMBER_START}0[1-9]\d{{8,9}}{_NUMBER_END}"),
    _phone_rule(rf"{_PHONE_NAME}(?: is)?[\"'*:=. ]{{1,8}}(?P<secret>[+(]?\d(?:[ ()./-]{{0,2}}\d){{6,14}})"),
)
PERSONAL_HINT = re.compile(r"\d(?:\D{0,3}\d){6}")
"""Email addresses need none: `@` is among the hints of secrets."""
