"""The data behind the page's list and overview, from the parameters in its address."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json
from failtrace.core.store import RunQuery, Store
from failtrace.report.describe import describe
from failtrace.report.overview import overview
from failtrace.report.scope import Scope, compare_in

_RUNS = _PATTERNS = 50
_FILTERS = ("text", "outcome", "service", "name", "version", "who", "category", "pattern", "conversation")


def list_view(store: Store, given: Mapping[str, str], where: Sequence[str]) -> dict[str, Any]:
    """`where` holds conditions on metadata, each KEY=VALUE."""
    page = given.get("page") or "0"
    if not page.isdecimal() or len(page) > 9:
        raise BadInput("the page number must be a whole number")
    scope = Scope.of(None, given.get("since"), given.get("until"))
    if newest := given.get("newest"):
        scope = scope.between(None, newest)
    query = replace(
        from_json(RunQuery, {name: given[name] for name in _FILTERS if given.get(name)}),
        since_ns=scope.query.since_ns,
        until_ns=scope.query.until_ns,
        metadata=dict(condition.partition("=")[::2] for condition in where),
        replays="replays" in given,
        by_risk=given.get("order") == "risk",
        limit=_RUNS + 1,
        offset=int(page) * _RUNS,
    )
    runs = store.summaries(query)
    return {"runs": runs[:_RUNS], "more": len(runs) > _RUNS}


def overview_view(store: Store, given: Mapping[str, str]) -> dict[str, Any]:
    scope = Scope.of(given.get("service") or None, given.get("since"), given.get("until"))
    tally = store.tally(scope.query)
    if "before" in given and "after" in given:
        report = describe(compare_in(store, scope, (given["before"], given["after"]), _PATTERNS))
    else:
        report = describe(overview(tally, by_tokens=given.get("sort") == "tokens", limit=_PATTERNS))
    return {"report": report, "versions": [item.version for item in tally.versions]}
