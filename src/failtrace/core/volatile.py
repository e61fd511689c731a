"""Text that differs between two runs of an unchanged program: dates, times and generated ids."""

import re
from collections.abc import Iterable

from failtrace.core.errors import BadInput
from failtrace.core.masking import PLACEHOLDER

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th|er)?(?!\d)"
_ZONE = r"(?:Z\b| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)?"
_CLOCK = rf"(?:\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?i: ?[ap]\.?m\b\.?)?|\d\d?(?i: ?[ap]m\b)){_ZONE}"
_WEEKDAY = r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
_MOMENTS = (
    rf"(?<!\d)\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:[T_ ]{_CLOCK})?(?!\d)",
    r"(?<![\d.])\d\d?(?:/\d\d?/|-\d\d?-|\.\d\d?\.)(?:\d{4}|\d\d)(?!\d)",
    r"(?<![\d.])20\d\d[01]\d[0-3]\d(?:[T_-]?\d{6}Z?)?(?!\d)",
    r"(?<![\d.])(?:1[6-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\d)",  # Unix time
    r"(?<!\d)\d{4}年\d\d?月\d\d?日",
    r"datetime\.date(?:time)?\([\d, ]{8,40}",
    rf"(?<!\d){_DAY}[ -](?:of )?(?i:{_MONTH})(?:,?[ -]\d{{4}})?",
    rf"(?<!\d){_DAY}\.? (?:de )?[^\W\d]{{3,10}} (?:de )?20\d\d(?!\d)",  # A month's name in any language
    rf"\b(?i:{_MONTH}) {{1,2}}(?:{_DAY}(?: {_CLOCK})?(?:,? \d{{4}})?|\d{{4}})",
    rf"(?<![\d:]){_CLOCK}",
    rf"\b{_WEEKDAY}",
)
_ID = (
    r"(?<![0-9a-fA-F])[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\b"
    r"|(?<![^\W_])(?=[0-9a-f]{0,63}\d)(?=[0-9a-f]{0,63}[a-f])[0-9a-f]{8,64}\b"
    r"|\b[a-z]{2,10}[_-](?=[A-Za-z]{0,63}\d)[A-Za-z0-9]{12,64}\b"  # req_011CSHoEeqs5C35K
    r"|\b[0-7][0-9A-HJKMNP-TV-Z]{25}\b"  # ULID
)
_NAMED_ID = r"(?i:(?:request|req|trace|correlation|session|run)[ _-]?id)\W{1,6}[\w-]{1,64}"
_IDS = re.compile(_ID)
_BUILT_IN = re.compile("|".join((_NAMED_ID, _ID, *_MOMENTS, PLACEHOLDER.pattern)))


class Volatile:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        """`patterns` are the user's regular expressions for more such text."""
        try:
            self._patterns = [*map(re.compile, patterns), _BUILT_IN]
        except re.error as error:
            raise BadInput(f"{error.pattern!r} is no regular expression: {error.msg}") from None

    def removed_from(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub("…", text)
        return text


def generated_ids(text: str) -> list[str]:
    return _IDS.findall(text)
