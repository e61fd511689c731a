"""Which runs a report is about, from what a user typed."""

import re
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from failtrace.core.errors import BadInput, NotFound
from failtrace.core.store import RunQuery, Store
from failtrace.core.text import one_line
from failtrace.report.comparison import Comparison, compare

_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_EPOCH = datetime.fromtimestamp(0, UTC)
_END_OF_TIME_NS = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Scope:
    """From `since_ns` up to, but not including, `until_ns`."""

    service: str | None = None
    version: str | None = None
    since_ns: int = 0
    until_ns: int = _END_OF_TIME_NS

    @classmethod
    def of(cls, service: str | None, since: str | None, until: str | None) -> "Scope":
        scope = cls(service).between(since, until)
        if scope.since_ns >= scope.until_ns:
            raise BadInput("the time range ends before it starts")
        return scope

    def sides(self, before: str, after: str) -> tuple["Scope", "Scope"]:
        """Each is a time range, START..END, or else a version."""
        now_ns = time.time_ns()  # One for both, so that 14d..7d ends where 7d.. starts.
        one, other = self._narrowed(before, now_ns), self._narrowed(after, now_ns)
        at_once = max(one.since_ns, other.since_ns) < min(one.until_ns, other.until_ns)
        if at_once and one.version == other.version:
            raise BadInput(
                f"{one_line(before)!r} and {one_line(after)!r} overlap, so they cannot be compared"
            )
        return one, other

    @property
    def query(self) -> RunQuery:
        return RunQuery(
            service=self.service, version=self.version, since_ns=self.since_ns, until_ns=self.until_ns - 1
        )

    def _narrowed(self, side: str, now_ns: int) -> "Scope":
        since, dots, until = side.partition("..")
        return self.between(since, until, now_ns) if dots else replace(self, version=side)

    def between(self, since: str | None, until: str | None, now_ns: int | None = None) -> "Scope":
        now_ns = now_ns or time.time_ns()
        return replace(
            self,
            since_ns=max(self.since_ns, _parse_time(since, now_ns) if since else 0),
            until_ns=min(self.until_ns, _parse_time(until, now_ns) if until else _END_OF_TIME_NS),
        )


def compare_in(store: Store, scope: Scope, labels: tuple[str, str], limit: int | None) -> Comparison:
    """Raises `NotFound` for a side with no runs, so that a misspelt version cannot pass a CI gate."""
    before, after = (store.tally(side.query) for side in scope.sides(*labels))
    for label, tally in zip(labels, (before, after), strict=True):
        if not tally.runs:
            known = ", ".join(one_line(item.version, 40) for item in store.tally(scope.query).versions)
            versions = f"the newest versions are {known}" if known else "no run has a service.version"
            raise NotFound(
                f"no run belongs to {one_line(label, 80)!r}: {versions}; a time range looks like "
                "2026-03-01..2026-03-08 or 7d.."
            )
    return compare(labels, before, after, limit)


def _parse_time(text: str, now_ns: int) -> int:
    text = text.strip()
    if text == "now":
        return now_ns
    if ago := _AGO.fullmatch(text.lower()):
        return now_ns - int(float(ago[1]) * _SECONDS[ago[2]] * 10**9)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(
            f"{one_line(text, 80)!r} is no time; write it like 2026-03-01, 2026-03-01T14:30 (UTC) or 7d (ago)"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
