"""Every mark that people, programs and judges have put on a run's outcome.

A mark is stored under a trace's id, even if that trace has not arrived. Marks apply in the order in which
they were made, so one that arrives late or twice changes nothing that it should not.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from failtrace.core.feedback import Feedback
from failtrace.core.run import Mark, Outcome
from failtrace.core.store import HistoryEntry
from failtrace_collector.store import documents, pending
from failtrace_collector.store.engine import Session
from failtrace_collector.store.runs import RunRow, short

_COLUMNS = ("trace_id", "created_at", "document", "undone", "service", "conversation")
NO_TURN_YET = ""
"""The trace id of feedback on a conversation that has no stored turn from before it."""


@dataclass(frozen=True, slots=True)
class DatedMark:
    created_at: float
    mark: Mark


def load(session: Session, trace_ids: Collection[str]) -> dict[str, DatedMark]:
    """For each trace, what its marks add up to."""
    rows = session.execute(
        "SELECT trace_id, created_at, document FROM marks WHERE trace_id = ANY(?) AND NOT undone "
        "ORDER BY created_at, document",
        list(trace_ids),
    )
    found: dict[str, DatedMark] = {}
    for trace_id, created_at, document in rows:
        mark = documents.parse(Mark, document)
        found[trace_id] = DatedMark(
            created_at, _after(found[trace_id].mark, mark) if trace_id in found else mark
        )
    return found


def in_force(marks: Mapping[str, DatedMark], trace_ids: Iterable[str]) -> Mark | None:
    """What the marks on all of a run's traces add up to."""
    result = None
    for dated in sorted((marks[key] for key in trace_ids if key in marks), key=lambda item: item.created_at):
        result = _after(result, dated.mark) if result else dated.mark
    return result


def history(session: Session, run: RunRow) -> list[HistoryEntry]:
    query = "SELECT DISTINCT created_at, document, undone FROM marks WHERE trace_id = ANY(?)"
    return [
        HistoryEntry(created_at, mark=documents.parse(Mark, document), undone=undone)
        for created_at, document, undone in session.execute(query, run.members)
    ]


def add(session: Session, run_id: str, mark: Mark, created_at: float) -> None:
    session.insert("marks", _COLUMNS, [(run_id, created_at, documents.dump(mark), False, None, None)])
    pending.touch(session, run_id)


def add_feedback(session: Session, feedback: Iterable[Feedback]) -> None:
    """Store what `failtrace.mark()` sent. The transaction must hold `Lock.KEEP_RUNS`."""
    for one in feedback:
        _add_feedback(session, one)


def _add_feedback(session: Session, feedback: Feedback) -> None:
    created_at, document = feedback.time_ns / 1e9 or session.now(), documents.dump(feedback.mark)
    service = conversation = None
    if feedback.trace_id:
        trace_id = short(feedback.trace_id.strip().lower())
    else:
        service, conversation = short(feedback.service), short(feedback.conversation or "")
        trace_id = _turn_at(_turns(session, [conversation]), service, conversation, created_at)
    row = (trace_id, created_at, document, False, service, conversation)
    query = f"SELECT {', '.join(_COLUMNS)} FROM marks WHERE trace_id = ? AND created_at = ?"
    if any((one[2], *one[4:]) == (document, *row[4:]) for one in session.execute(query, *row[:2])):
        return
    session.insert("marks", _COLUMNS, [row])
    if _is_stored(session, trace_id):
        # Dated like a new chunk, so that a later turn which has not settled yet takes the mark over first.
        pending.touch(session, trace_id, at=session.now())


def move_feedback(session: Session, new_runs: Sequence[RunRow]) -> None:
    """Give these runs, about to be saved, the feedback on their conversations that was meant for them."""
    turns = [run for run in new_runs if run.conversation and not run.replay_of]
    conversations = list({run.conversation or "" for run in turns})
    query = f"SELECT {', '.join(_COLUMNS)} FROM marks WHERE conversation = ANY(?)"
    if not turns or not (rows := session.execute(query, conversations)):
        return
    merged = {member for run in turns for member in run.members}
    known = [turn for turn in _turns(session, list({row[5] for row in rows})) if turn[1] not in merged]
    known += [(run.at_ns, run.trace_id, run.service, run.conversation or "") for run in turns]
    for trace_id, created_at, _, _, service, conversation in rows:
        if (target := _turn_at(known, service, conversation, created_at)) == trace_id:
            continue
        session.execute(
            "UPDATE marks SET trace_id = ? WHERE trace_id = ? AND created_at = ? AND service = ? "
            "AND conversation = ?",
            *(target, trace_id, created_at, service, conversation),
        )
        for changed in (trace_id, target):
            if _is_stored(session, changed):
                pending.touch(session, changed)


_Turn = tuple[int, str, str, str]
"""Start, run id, service and conversation."""


def _turns(session: Session, conversations: list[str]) -> list[_Turn]:
    return session.execute(
        "SELECT at_ns, trace_id, service, conversation FROM runs "
        "WHERE conversation = ANY(?) AND replay_of IS NULL",
        conversations,
    )


def _turn_at(turns: Iterable[_Turn], service: str, conversation: str, moment: float) -> str:
    begun = (turn for turn in turns if turn[2:] == (service, conversation) and turn[0] / 1e9 <= moment)
    return max(begun, default=(0, NO_TURN_YET))[1]


def _is_stored(session: Session, trace_id: str) -> bool:
    return bool(session.execute("SELECT 1 FROM chunks WHERE trace_id = ? LIMIT 1", trace_id))


def _after(earlier: Mark, later: Mark) -> Mark:
    """A judge never overrules a person. An expected answer holds until another, or an empty one, is given."""
    if later.by_judge and not earlier.by_judge and earlier.outcome is not Outcome.UNKNOWN:
        return earlier
    return later if later.expected is not None else replace(later, expected=earlier.expected)
