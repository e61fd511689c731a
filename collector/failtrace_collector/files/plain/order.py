"""The order of a log's entries: their numbers, their times and what each depends on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line
from failtrace_collector.files import dates, fields
from failtrace_collector.files.dates import Timestamp
from failtrace_collector.files.decoding import Warn
from failtrace_collector.files.fields import Record, as_whole_number


@dataclass(slots=True)
class Placed:
    record: Record
    index: int
    time_ns: int | None
    depends_on: tuple[int, ...] | None = None
    """None where the log says nothing of dependencies."""


def arrange(records: Sequence[Record], warn: Warn, *, is_transcript: bool) -> list[Placed]:
    """By the log's own numbers; without them by time, except that a transcript is in order already."""
    numbers = _step_numbers(records) or (None if is_transcript else _counted(records))
    timestamps = _timestamps(records, warn)
    indexes = numbers or (list(range(len(records))) if is_transcript else _ranks(records, timestamps))
    placed = [
        Placed(record, index, timestamp.ns if timestamp and timestamp.is_date else None)
        for record, index, timestamp in zip(records, indexes, timestamps, strict=True)
    ]
    if any(_references(record) for record in records):
        _link(placed, warn, numbered=bool(numbers))
    return sorted(placed, key=lambda entry: entry.index)


def _step_numbers(records: Sequence[Record]) -> list[int] | None:
    words = [record.word(fields.STEP) for record in records]
    numbers = [as_whole_number(word) for word in words]
    if all(number is None for number in numbers):
        return None  # The column, if there is one, holds names or ids.
    places: dict[int, str] = {}
    for record, word, number in zip(records, words, numbers, strict=True):
        if number is None:
            problem = f"the step {one_line(word, 40)!r} is no whole number" if word else "no step number"
            raise BadInput(f"{record.place}: {problem}; number every step, or none")
        if number in places:
            raise BadInput(
                f"{record.place}: step {number} is also at {places[number]};"
                " give each step its own number, or each run a run_id"
            )
        places[number] = record.place
    return list(places)


def _counted(records: Sequence[Record]) -> list[int] | None:
    for name in fields.COUNTER:
        if name in records[0].values:
            numbers = {as_whole_number(record.word([name])): None for record in records}
            if len(whole := [number for number in numbers if number is not None]) == len(records):
                return whole
    return None


def _timestamps(records: Sequence[Record], warn: Warn) -> list[Timestamp | None]:
    words = [_time_text(record) for record in records]
    month_first, day_first = (
        [dates.parse(word, day_first=choice) if word else None for word in words] for choice in (False, True)
    )
    for record, word, timestamp in zip(records, words, month_first, strict=True):
        if word and not timestamp and not dates.is_time_of_day(word):
            warn(f"{record.place}: the time {one_line(word, 40)!r} is ignored; write 2025-03-31T14:05Z")
            break
    if month_first == day_first:
        return month_first
    # The steps of one run are close in time, so the reading that keeps them so is the right one.
    if _duration(month_first) != _duration(day_first):
        return min(month_first, day_first, key=_duration)
    doubt = next(n for n, timestamp in enumerate(month_first) if timestamp != day_first[n])
    warn(
        f"{records[doubt].place}: {words[doubt]!r} is ambiguous, so the times only order the steps;"
        " write dates as 2025-03-31"
    )
    start = min(timestamp.ns for timestamp in month_first if timestamp)
    return [timestamp and Timestamp(timestamp.ns - start, timestamp.zoned) for timestamp in month_first]


def _time_text(record: Record) -> str:
    time = record.word(fields.TIME)
    return f"{record.word(['date'])} {time}".strip() if dates.is_time_of_day(time) else time


def _duration(timestamps: Sequence[Timestamp | None]) -> int:
    known = [timestamp.ns for timestamp in timestamps if timestamp]
    return max(known, default=0) - min(known, default=0)


def _ranks(records: Sequence[Record], timestamps: Sequence[Timestamp | None]) -> list[int]:
    known = [timestamp for timestamp in timestamps if timestamp]
    positions = list(range(len(records)))
    if len(known) < len(records) or all(one.ns <= other.ns for one, other in pairwise(known)):
        return positions
    if len({timestamp.zoned for timestamp in known}) > 1:
        record = next(record for record, timestamp in zip(records, known, strict=True) if not timestamp.zoned)
        raise BadInput(
            f"{record.place}: the time {_time_text(record)!r} has no zone while others have one,"
            " so the order of the steps is ambiguous; add the zone, or a step column"
        )
    by_time = sorted(positions, key=lambda position: known[position].ns)
    return sorted(positions, key=by_time.__getitem__)


def _references(record: Record) -> list[str]:
    listed = record.get(fields.DEPENDENCIES)
    if isinstance(listed, list | tuple):
        return [fields.as_text(item) for item in listed]
    words = (word.strip(" '\"") for word in re.split(r"[,;|\n\[\]]", record.word(fields.DEPENDENCIES)))
    return [
        part for word in words for part in (word.split() if re.fullmatch(r"[\d ]+", word) else [word]) if part
    ]


def _link(placed: Sequence[Placed], warn: Warn, *, numbered: bool) -> None:
    """A dependency names an earlier entry by its id, its number, or its agent."""
    by_number = {entry.index: entry.index for entry in placed} if numbered else _by_position(placed)
    by_name: dict[str, int] = {}
    unknown = []
    for entry in sorted(placed, key=lambda entry: entry.index):
        found = set()
        for reference in _references(entry.record):
            number = as_whole_number(reference)
            index = by_name.get(reference, None if number is None else by_number.get(number))
            if index is not None and index < entry.index:
                found.add(index)
            else:
                unknown.append(f"{entry.record.place}: the dependency {one_line(reference, 40)!r}")
        entry.depends_on = tuple(sorted(found))
        if as_whole_number(agent := entry.record.word((*fields.AGENT, *fields.NAME))) is None:
            by_name[agent] = entry.index
        by_name.update((entry.record.word([name]), entry.index) for name in fields.ID)
    if unknown:
        more = f", as are {len(unknown) - 1} more" if len(unknown) > 1 else ""
        warn(f"{unknown[0]} is no earlier step and is ignored{more}")


def _by_position(placed: Sequence[Placed]) -> dict[int, int]:
    """Rows count from 0, unless that makes one depend on itself and none refers to row 0."""
    numbers = [set(map(as_whole_number, _references(entry.record))) for entry in placed]
    from_one = any(row in named for row, named in enumerate(numbers)) and not any(0 in n for n in numbers)
    return {row: entry.index for row, entry in enumerate(placed, int(from_one))}
