"""Assigns each blamed failure to a pattern when its verdict is saved, so that a report only has to count.

A pattern is identified by facts of the blamed step, never by the wording of a reason. The agent, tool and
category make its family, and the kind of step, its source and its error tell the family's patterns apart.
The table holds only digests of both, because it outlives the runs.
"""

import json
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from failtrace.core.run import Outcome, StepKind
from failtrace.core.verdict import Category
from failtrace.report.causes import alike_categories
from failtrace_collector.store import runs
from failtrace_collector.store.engine import Session
from failtrace_collector.store.outline import read_outline
from failtrace_collector.store.runs import RunRow, short

_COLUMNS = ("family", "seq", "id", "gist", "announced")
_BY_CONTEXT = "="
"""Starts the `gist` of a pattern. In format 1, that column held the hashed words of a reason instead."""


class BlamedStep(NamedTuple):
    who: str
    tool: str | None
    category: str
    kind: str | None = None
    source: str | None = None
    """For a step that uses no tool: the tool whose result it followed."""
    error: str | None = None
    """The kind of error of the step itself, or else of that result."""


def blamed_step(session: Session, run: RunRow) -> BlamedStep:
    """Where a blamed run's mistake began, which may be in an earlier turn of its conversation."""
    who, when, outline = run.who or "", run.step, read_outline(run.outline)
    if origin := run.blame_origin:
        turn = runs.of_trace(session, origin.trace_id)
        who, when, outline = short(origin.who), origin.when, read_outline(turn.outline) if turn else []
    category = run.category or Category.OTHER.value
    position = next((position for position, place in enumerate(outline) if place.when == when), None)
    if position is None:
        return BlamedStep(who, None, category)
    step = outline[position]
    if step.tool:
        return BlamedStep(who, short(step.tool), category, step.kind, None, step.error)
    # The agent's own last step, since parallel agents interleave differently from run to run.
    # Some logs give a result to the tool, as if it were an agent.
    earlier = reversed(outline[:position])
    before = next((place for place in earlier if place.agent in (step.agent, place.tool)), None)
    if before and before.tool and before.kind == StepKind.TOOL_RESULT:
        return BlamedStep(who, None, category, step.kind, short(before.tool), step.error or before.error)
    return BlamedStep(who, None, category, step.kind, None, step.error)


def assign(session: Session, run: RunRow) -> str | None:
    """The id of the run's pattern, which is created if it is new."""
    if run.who is None or run.outcome != Outcome.FAILED or run.replay_of:
        return None
    step = blamed_step(session, run)
    # Format 1 kept alike categories in families of their own. A new pattern goes into the first.
    families = [_digest(step.who, step.tool, category) for category in alike_categories(step.category)]
    gist = _BY_CONTEXT + _digest(step.kind, step.source, step.error)
    rows = sorted(session.execute("SELECT seq, id, gist FROM patterns WHERE family = ANY(?)", families))
    for _, key, known in rows:
        if known == gist:
            return str(key)
    for _, key, known in rows:
        if _continues_format_1(known, step.error):
            sql = "UPDATE patterns SET gist = ? WHERE id = ? AND gist IN (?, ?) RETURNING id"
            if session.execute(sql, gist, key, known, gist):
                return str(key)
    key = _digest(families[0], gist)[:12]
    # If two workers create a pattern at once, one loses the race for `seq` and is run again.
    session.insert("patterns", _COLUMNS, [(families[0], rows[-1][0] + 1 if rows else 0, key, gist, False)])
    return key


def _continues_format_1(gist: str, error: str | None) -> bool:
    """An old pattern keeps its id across the upgrade, unless its reason named another exception."""
    if gist.startswith(_BY_CONTEXT):
        return False
    named = {word for word in gist.split() if word.startswith("!")}
    ours = {f"!{crc32(word.encode()):x}" for word in (error or "").split()}
    return not (named and ours) or bool(named & ours)


def _digest(*parts: str | None) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]
