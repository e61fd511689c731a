"""Sorts each blamed failure into a pattern when its verdict is saved, so that a report only has to count.

A family is an agent, a tool and a category. Its patterns each keep the gist of their first reason, and a
failure joins the oldest that is like its own. So a pattern's id never changes, and a reason that was
sorted once is sorted the same way ever after.
"""

import json
from hashlib import sha256

from failtrace.core.run import Outcome
from failtrace.report.reasons import Gist
from failtrace_collector.store.engine import Session
from failtrace_collector.store.runs import RunRow

MOST_IN_FAMILY = 20
"""Beyond this, a reason joins the nearest pattern: a judge's free wording must not found one for each run."""
_COLUMNS = ("family", "seq", "id", "gist", "announced")


def sort_in(session: Session, run: RunRow) -> str | None:
    """The id of the run's pattern, which is founded if need be."""
    if run.who is None or run.outcome != Outcome.FAILED or run.replay_of:
        return None
    family, gist = _digest(run.who, run.tool, run.category), Gist.of(run.why or "", run.who, run.tool)
    rows = sorted(session.execute("SELECT seq, id, gist FROM patterns WHERE family = ?", family))
    known: dict[str, Gist] = {key: Gist.parse(text) for _, key, text in rows}
    for key, first in known.items():
        if gist.is_like(first):
            return key
    if len(known) >= MOST_IN_FAMILY:
        return max(known, key=lambda key: gist.likeness(known[key]))
    key = _digest(family, str(gist))[:12]
    # Of two workers that found a pattern at once, one loses the race for `seq` and looks again.
    session.insert("patterns", _COLUMNS, [(family, rows[-1][0] + 1 if rows else 0, key, str(gist), False)])
    return key


def _digest(*parts: str | None) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]
