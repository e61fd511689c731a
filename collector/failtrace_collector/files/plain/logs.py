"""Plain logs: finding the runs in records or JSON, and reading each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from failtrace.core.errors import BadInput
from failtrace.core.run import Gap, GapKind, Outcome, Run, Symptom, SymptomKind
from failtrace_collector.dialects.values import parsed
from failtrace_collector.files import fields
from failtrace_collector.files.decoding import Warn
from failtrace_collector.files.fields import Record
from failtrace_collector.files.left_out import as_gaps, holds_messages
from failtrace_collector.files.plain import steps
from failtrace_collector.files.plain.entries import read_entry
from failtrace_collector.files.plain.order import arrange
from failtrace_collector.files.plain.unread import unread_fields

REPORTED_FAILURE = Symptom(SymptomKind.REPORTED, "the log says that the run failed")

_NO_CONTENT = Gap(GapKind.NO_CONTENT, "no step of the log has content", "log what each agent said or did")
_ABOUT_THE_RUN = (*fields.RUN_TASK, *fields.EXPECTED, *fields.RUN_OUTCOME, *fields.ANSWER, "status")


@dataclass(frozen=True, slots=True)
class Log:
    """One run as its file has it."""

    header: Record
    records: Sequence[Record]

    @property
    def is_who_and_when(self) -> bool:
        return self.header.has(["history"]) and self.header.has(("question", "mistakeagent"))


def find_logs(items: Sequence[tuple[str, Any]], header: Record, warn: Warn) -> list[Log]:
    """`items` are JSON values with their places: the entries of a log, or whole logs."""
    records = [_unwrapped(Record.of(place, item)) for place, item in items if isinstance(item, dict)]
    if any(record.is_entry and _entry_list(record) is None for record in records):
        for place, item in items:
            if not isinstance(item, dict):
                raise BadInput(f"{place}: a step must be an object, with its agent and content")
        return list(split_runs(records, header))
    found = [_logs_within(place if len(items) > 1 else "", item, warn) for place, item in items]
    if any(found) and (empty := [place for (place, _), logs in zip(items, found, strict=True) if not logs]):
        warn(f"{empty[0]}: holds no steps, so it is left out ({len(empty)} in all)")
    return [log for logs in found for log in logs]


def _logs_within(place: str, item: Any, warn: Warn) -> list[Log]:
    header = Record.of(place, item if isinstance(item, dict) else {})
    if header.values.get("history") == [] and not place:
        raise BadInput("the history is empty")
    listed = item if isinstance(item, list | tuple) else _entry_list(header) or ()
    prefix = f"{place}, " if place else ""
    return find_logs([(f"{prefix}entry {n}", entry) for n, entry in enumerate(listed, 1)], header, warn)


def split_runs(records: Sequence[Record], header: Record) -> Iterator[Log]:
    """A run for each run id; without ids, for each task if the step numbers start again with it."""
    key = next((name for name in fields.RUN_ID if _groups_runs(records, name)), None)
    restarts = key is None and _restarts_with_each_task(records)
    groups: dict[str, list[Record]] = {}
    current = ""
    for record in records:
        # In a spreadsheet, a value that repeats is often given only once.
        current = record.word([key] if key else fields.ENTRY_TASK if restarts else ()) or current
        groups.setdefault(current, []).append(record)
    for group in groups.values():
        entries, about = [], dict(header.values)
        for record in group:
            if record.has(_ABOUT_THE_RUN) and not record.has((*fields.AGENT, *fields.ROLE, *fields.CONTENT)):
                about.update(record.values)
            else:
                entries.append(record)
        if entries:
            yield Log(Record(header.place, about), entries)


def read_log(log: Log, warn: Warn) -> Run:
    """The run, as yet without ids."""
    is_transcript = log.is_who_and_when or not any(record.has(fields.AGENT) for record in log.records)
    arranged = arrange(log.records, warn, is_transcript=is_transcript)
    stated_task = log.header.text(fields.RUN_TASK) or _first([p.record for p in arranged], fields.ENTRY_TASK)
    entries = []
    for placed in arranged:
        entry = read_entry(placed.record, placed.index, names_speak=log.is_who_and_when)
        entry.time_ns, entry.depends_on = placed.time_ns, placed.depends_on
        if (context := placed.record.text(fields.ENTRY_TASK)).split() not in ([], stated_task.split()):
            entry.context = context
        entries.append(entry)
    built = steps.build_steps(entries)
    outcome = stated_outcome(log)
    known_times = [step.time_ns for step in built if step.time_ns]
    run = Run(
        "",
        built,
        task=stated_task or steps.task_of(entries, built),
        instructions=_instructions(log.header, Run("", built).agents)
        or steps.instructions_of(entries, built),
        answer=log.header.text(fields.ANSWER) or steps.answer_of(entries, built),
        expected=log.header.text(fields.EXPECTED) or _first(log.records, fields.EXPECTED) or None,
        outcome=outcome,
        symptom=REPORTED_FAILURE if outcome is Outcome.FAILED else None,
        gaps=() if any(step.content for step in built) else (_NO_CONTENT,),
        start_ns=min(known_times, default=None),
        end_ns=max(known_times, default=None),
    )
    unread = unread_fields(log.header, log.records, run)
    if unread and not any(record.has((*fields.AGENT, *fields.ROLE)) for record in log.records):
        _refuse_another_format(log.records)
    return replace(run, gaps=(*run.gaps, *as_gaps(unread)))


def with_header(run: Run, header: Record) -> Run:
    """The run with what the object around its messages says of it."""
    outcome = stated_outcome(Log(header, ()))
    if run.outcome is Outcome.UNKNOWN and outcome is not Outcome.UNKNOWN:
        run = replace(run, outcome=outcome, symptom=REPORTED_FAILURE if outcome is Outcome.FAILED else None)
    return replace(
        run,
        task=run.task or header.text(fields.RUN_TASK),
        expected=run.expected or header.text(fields.EXPECTED) or None,
        instructions=run.instructions or _instructions(header, run.agents),
    )


def _refuse_another_format(records: Sequence[Record]) -> None:
    """Entries that name no agent and hold further messages are spans or calls, not steps."""
    for record in records:
        for name, value in record.values.items():
            if name not in (*fields.CONTENT, *fields.CALLS, "additionalkwargs") and holds_messages(
                parsed(value)
            ):
                raise BadInput(
                    f"{record.place}: the field {name!r} holds messages or tool calls, in an unknown"
                    " format; save the run as OTLP, or as a list with an agent and content for each step"
                )


def stated_outcome(log: Log) -> Outcome:
    word = log.header.word(fields.RUN_OUTCOME) or _first(log.records[::-1], fields.OUTCOME)
    passed = fields.as_truth(word)
    if passed is None:
        # Whoever names a run's mistake says that it failed.
        labelled = log.header.word(["mistakeagent"]) and not log.header.has(fields.OUTCOME)
        # A status of "success" often means only that the program ended, so it passes no run.
        broke = fields.as_truth(log.header.word(["status"])) is False
        return Outcome.FAILED if labelled or broke else Outcome.UNKNOWN
    return Outcome.PASSED if passed else Outcome.FAILED


def _unwrapped(record: Record) -> Record:
    """Loggers often put the message in an envelope, as in `{"time": ..., "data": {...}}`."""
    for name in ("data", "payload", "message"):
        if isinstance(value := record.values.get(name), dict):
            inner = Record.of(record.place, value)
            outer = {key: item for key, item in record.values.items() if key != name}
            merged = Record(record.place, outer | inner.values)
            if merged.is_entry and (inner.is_entry or not record.is_entry):
                return merged
    return record


def _groups_runs(records: Sequence[Record], name: str) -> bool:
    """Some loggers call each step a run. An id that never repeats is a step's."""
    if not any(record.word([name]) for record in records[:2]):
        return False
    return len({record.word([name]) for record in records}) < len(records)


def _entry_list(record: Record) -> list[Any] | None:
    """The list that makes this record a whole log, or a wrapper around logs."""
    if record.is_entry and not record.has(("history", "messages", "steps")):
        return None
    for name in (*fields.ENTRIES, *record.values):
        value = record.values.get(name)
        if isinstance(value, dict) and name in fields.ENTRIES:
            return [value]
        if isinstance(value, list) and any(
            isinstance(item, dict | list) and (name in fields.ENTRIES or _is_named_entry(item))
            for item in value
        ):
            return value
    return None


def _is_named_entry(item: object) -> bool:
    return isinstance(item, dict) and (record := Record.of("", item)).is_entry and record.has(fields.AGENT)


def _restarts_with_each_task(records: Sequence[Record]) -> bool:
    numbers = [record.word(fields.STEP) for record in records]
    starts = [
        r.word(fields.ENTRY_TASK) for r, n in zip(records, numbers, strict=True) if n and n == numbers[0]
    ]
    return len(starts) > 1 and len(set(starts)) == len(starts)


def _instructions(header: Record, agents: Sequence[str]) -> dict[str, str]:
    # Only beside `messages` is `system` a prompt. Elsewhere it names the framework.
    stated = header.get((*fields.INSTRUCTIONS, "system") if header.has(["messages"]) else fields.INSTRUCTIONS)
    if isinstance(stated, dict):
        return {fields.as_text(agent): fields.as_text(text) for agent, text in stated.items()}
    return dict.fromkeys(agents, fields.as_text(stated)) if stated else {}


def _first(records: Sequence[Record], names: Sequence[str]) -> str:
    return next(filter(None, (record.text(names) for record in records)), "")
