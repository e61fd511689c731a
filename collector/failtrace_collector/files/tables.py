"""CSV as spreadsheets and people save it."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Literal

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line
from failtrace_collector.files import fields
from failtrace_collector.files.decoding import MAX_BYTES, Warn
from failtrace_collector.files.fields import Record

Row = dict[str, str]

_DELIMITERS = ",;\t|"
_TOTALS = frozenset({"total", "totals", "grandtotal", "sum"})
_MAX_TITLE_LINES = 50
_MAX_HEADER_LENGTH = 20_000
_SINGLE_COLUMNS = frozenset((*fields.AGENT, *fields.CONTENT, *fields.STEP, *fields.ACTION, *fields.TIME))


def read_table(text: str, warn: Warn, is_header: Callable[[Row], bool]) -> list[tuple[str, Row]] | None:
    """Each row with its place. None if no line near the top is a header."""
    if not (header := _find_header(text, is_header)):
        return None
    offset, line, delimiter = header
    # The module's limit is one for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    try:
        return _records(_rows(text[offset:], line, delimiter, csv.QUOTE_MINIMAL), warn)
    except BadInput as error:
        if delimiter != "\t":
            raise
        try:
            # Many programs write tab-separated text without quoting, so a quote is then just text.
            return _records(_rows(text[offset:], line, delimiter, csv.QUOTE_NONE), warn)
        except BadInput:
            raise error from None


def _find_header(text: str, is_header: Callable[[Row], bool]) -> tuple[int, int, str] | None:
    offset = 0
    lines = itertools.islice(io.StringIO(text[: 2**20]), _MAX_TITLE_LINES)
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            names = line[:_MAX_HEADER_LENGTH].split(delimiter)
            if is_header({name.strip(' "\n'): name for name in names}):
                return offset, number, delimiter
        offset += len(line)
    return None


def _rows(text: str, first: int, delimiter: str, quoting: Literal[0, 3]) -> Iterator[tuple[str, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line = first
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield f"line {line}", cells
            line = first + reader.line_num
    except csv.Error:
        raise BadInput(
            f'line {line}: a quote is not closed, or text follows it; write a quote inside a cell as ""'
        ) from None


def _records(rows: Iterator[tuple[str, list[str]]], warn: Warn) -> list[tuple[str, Row]]:
    place, header = next(rows)
    names = [fields.plain(name) for name in header]
    for name, title in zip(names, header, strict=True):
        if name in _SINGLE_COLUMNS and names.count(name) > 1:
            raise BadInput(f"{place}: two columns are named {title!r}; rename or remove one")
    width = max((position for position, name in enumerate(names, 1) if name), default=0)
    records = []
    for place, cells in rows:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if cells == header or is_comment:
            continue
        if any(cells[width:]):
            raise BadInput(
                f"{place}: {len(cells)} cells, but the header has {width};"
                " put quotes around a cell that holds the separator"
            )
        record = Record(place, dict(zip(names, cells, strict=False)))
        is_note = not any(cells[1:]) or any(fields.plain(cell) in _TOTALS for cell in cells[:2])
        if is_note and not record.text((*fields.CONTENT, *fields.ACTION)):
            warn(f"{place}: {one_line(' '.join(cells), 40)!r} is no step, so it is left out")
        else:
            records.append((place, dict(zip(header, cells, strict=False))))
    if not records:
        raise BadInput(f"{place}: there are no rows below the header")
    return records
