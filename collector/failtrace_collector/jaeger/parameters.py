"""The parameters of Jaeger's query routes."""

import json
import re

from starlette.datastructures import QueryParams

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line, well_formed
from failtrace_collector.jaeger.tags import as_text

_TRACE_ID = re.compile("[0-9a-f]{1,32}")
_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_AMOUNT = re.compile(rf"(\d{{1,19}}(?:\.\d{{0,9}})?|\.\d{{1,9}})({'|'.join(_NANOSECONDS)})")


def full_trace_id(text: str) -> str:
    if not _TRACE_ID.fullmatch(text.lower()):
        raise BadInput(f"{one_line(text, 60)!r} is no trace id")
    return text.lower().zfill(32)


class Parameters:
    def __init__(self, query: QueryParams) -> None:
        self._query = query

    def text(self, name: str) -> str | None:
        return next(iter(self._query.getlist(name)), None)

    def number(self, name: str, unit: int = 1) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not re.fullmatch("-?[0-9]{1,19}", text):
            raise BadInput(f"the parameter '{name}' must be a whole number")
        return int(text) * unit

    def duration_ns(self, name: str) -> int | None:
        """As Go writes it: 100ms, 1.5s or 1h30m."""
        if (text := self.text(name)) in (None, "0"):
            return None
        if _AMOUNT.sub("", text or ""):
            raise BadInput(f"the parameter '{name}' must be a duration such as 100ms or 1.5s")
        return round(sum(float(amount) * _NANOSECONDS[unit] for amount, unit in _AMOUNT.findall(text or "")))

    def trace_ids(self) -> list[str]:
        return [full_trace_id(text) for text in self._query.getlist("traceID")]

    def tags(self) -> dict[str, str]:
        """Both `tag=key:value` and `tags={"key": "value"}`."""
        tags = {}
        for pair in self._query.getlist("tag"):
            key, colon, value = pair.partition(":")
            if not colon:
                raise BadInput("the parameter 'tag' must be key:value")
            tags[key] = value
        for document in self._query.getlist("tags"):
            try:
                pairs = (json.loads(document) or {}).items()
                tags |= {well_formed(key): well_formed(as_text(value)) for key, value in pairs}
            except (ValueError, AttributeError, RecursionError):
                raise BadInput("the parameter 'tags' must be a JSON object") from None
        return tags
