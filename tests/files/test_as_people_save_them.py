import csv
import gzip
import json
from datetime import UTC, datetime

import pytest

from failtrace.core.errors import BadInput
from failtrace_collector.files import decoding, read
from tests.support.logs import ROWS, lines, only_run, table

CLEAN = table()
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.mark.parametrize("text", [CLEAN, lines(ROWS)], ids=["csv", "json lines"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(text, encoding, newline):
    assert only_run(text.replace("\n", newline).encode(encoding)) == only_run(ROWS)


SAVED = {
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "a separator hint": "sep=;\n" + table(delimiter=";"),
    "a title": f'[Export] of "run 7, Monday,,,\n\n{CLEAN}',
    "blank rows": f"\n{HEADER}\n,,,,\n\n{BODY}\n,,,,\n",
    "header case": f"Agent ID, STEP ,Action,Output,Task-Context\n{BODY}",
    "synonyms": f"speaker,step_number,action type,message,task\n{BODY}",
    "a repeated header": CLEAN.replace("accountant", f"{HEADER}\naccountant"),
    "steps as decimals": table([{**row, "step": f"{row['step']}.0"} for row in ROWS]),
    "steps with exponents": table([{**row, "step": f"{row['step']:.2E}"} for row in ROWS]),
    "steps in words": table([{**row, "step": f"Step {row['step']}"} for row in ROWS]),
    "a data frame's index": table([{"": n, **row} for n, row in enumerate(ROWS)]),
    "a total": CLEAN + "Total,10,,,\n",
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
    "fenced JSON": f"```json\n{json.dumps(ROWS)}\n```",
    "a comment above JSON": f"// exported\n{lines(ROWS)}",
    "joined files": "".join(f"\ufeff{lines([row])}" for row in ROWS),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_it_reads_as_the_clean_file_does(form):
    assert only_run(SAVED[form]) == only_run(ROWS)


def test_a_guessed_encoding_is_reported():
    (warning,) = read(CLEAN.encode("cp1252"), "log.csv").warnings
    assert warning.startswith("log.csv: not UTF-8, so read as windows-1252")


@pytest.mark.parametrize("text", ["Ã©Ã© ¤¶§±", "5™€a", "\x1b[31mé\x1b[0m"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_unlikely_text_is_not_taken_for_another_encoding(text, encoding):
    assert only_run(f"agent,output\na,{text}".encode(encoding)).steps[0].content == text


def test_a_very_long_cell_is_kept_whole():
    output = "word, " * 500_000 + "end"
    assert only_run(table([{**ROWS[0], "output": output}])).steps[0].content.endswith(output)


def test_tab_separated_text_may_hold_bare_quotes():
    assert only_run('agent\tcontent\na\t"No" she said\n').steps[0].content == '"No" she said'


def timed(*times):
    return table([{"agent": f"a{n}", "timestamp": time, "content": "x"} for n, time in enumerate(times)])


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-14T15:04:05Z",
        "2025-03-14 15:04:05",
        "2025-03-14T17:04:05.000+02:00",
        "2025-03-14 10:04:05 -0500",
        "2025-03-14 16:04:05,000 CET",
        "2025/03/14 15:04:05 UTC",
        "20250314T150405Z",
        "14.03.2025 15:04:05",
        "14/03/25 15:04:05",
        "3/14/2025 3:04:05 PM",
        "March 14th, 2025 at 8:04:05 am PDT",
        "Fri, 14 Mar 2025 15:04:05 GMT",
        "Fri Mar 14 15:04:05 2025",
        "Fri Mar 14 2025 16:04:05 GMT+0100 (Central European Time)",
        "14-Mar-2025 15:04:05",
        "1741964645",
        "1741964645000",
        "1741964645000000000",
        "45730.6278356481",
    ],
)
def test_date_spellings(spelling):
    expected = int(datetime(2025, 3, 14, 15, 4, 5, tzinfo=UTC).timestamp()) * 10**9
    assert only_run(timed(spelling)).steps[0].time_ns == expected


def test_steps_without_numbers_go_by_time_across_zones():
    run = only_run(timed("2025-03-14T09:00:00-05:00", "14 Mar 2025 14:30 +0100", "1741960900"))
    assert run.agents == ("a1", "a0", "a2")


def test_a_year_of_two_digits_is_the_nearest_such_year():
    assert only_run(timed("13/2/99")).start_ns == datetime(1999, 2, 13, tzinfo=UTC).timestamp() * 10**9


def test_other_rows_settle_whether_the_day_comes_first():
    run = only_run(timed("2025-02-01 10:00", "01/02/2025 10:01"))
    assert run.end_ns - run.start_ns == 60 * 10**9


@pytest.mark.parametrize(
    ("times", "warning"),
    [
        (("01/02/2025 10:00", "01/02/2025 10:01"), "line 2: '01/02/2025 10:00' is ambiguous"),
        (("March 14", ""), "line 2: the time 'March 14' is ignored"),
        (("2025-03-14 10:00 IST", ""), "line 2: the time '2025-03-14 10:00 IST' is ignored"),
        (("", "soon"), "line 3: the time 'soon' is ignored"),
    ],
)
def test_a_time_that_is_not_certain_is_reported_and_not_guessed(times, warning):
    loaded = read(timed(*times).encode())
    assert warning in loaded.warnings[0]
    assert [(step.agent, step.time_ns) for step in loaded.runs[0].steps] == [("a0", None), ("a1", None)]


DAMAGED = [
    (f"{HEADER}\na,1,say,one, two,task\n", "line 2: 6 cells, but the header has 5"),
    (f'{HEADER}\na,1,say,x,t\nb,2,say,"open,t\nc,3,say,x,t\n', "line 3: a quote is not closed"),
    (CLEAN + "editor,4,say,x,t\n", "line 7: step 4 is also at line 5"),
    (CLEAN + "editor,4.5,say,x,t\n", "line 7: the step '4.5' is no whole number"),
    (CLEAN + "editor,,say,x,t\n", "line 7: no step number"),
    (CLEAN + ",5,say,x,t\n", "line 7: no agent"),
    ("agent,output,Output\na,b,c\n", "line 1: two columns"),
    ("colour,size\nred,2\n", "line 1: neither JSON nor a table"),
    (HEADER, "line 1: there are no rows"),
    (timed("2025-03-14T15:00+02:00", "2025-03-14 12:00"), "line 3: the time .* has no zone"),
    (lines(ROWS)[:-20], "line 4, column .*: not valid JSON"),
    (lines(ROWS[:1]) + '{"agent_id": "a",\n' + lines(ROWS[1:]), "line 2: not valid JSON"),
    (gzip.compress(CLEAN.encode())[:-9], "the gzip data is damaged"),
    (bytes(range(256)), "neither text nor"),
    (" \n", "it is empty"),
    ("[" * 201 + "]" * 201, "line 1: nested deeper than the limit of 200"),
    ("[" * 1_000_000, "line 1: nested deeper than the limit of 200"),
    ('{"step": ' + "9" * 5000 + "}", "line 1: a number has thousands of digits"),
]


@pytest.mark.parametrize(("data", "message"), DAMAGED, ids=[message for _, message in DAMAGED])
def test_what_is_damaged_or_ambiguous_is_refused_with_file_line_and_cause(tmp_path, data, message):
    path = tmp_path / "log.csv"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(BadInput, match=f"log.csv: {message}"):
        read(path)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "sparse.json"
    with path.open("wb") as file:
        file.truncate(decoding.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="limit of 512 MB"):
        read(path)


def test_the_limit_counts_after_unzipping():
    with pytest.raises(BadInput, match="limit of 512 MB"):
        read(gzip.compress(b" " * 2**24) * 1000)


def test_python_data_that_holds_itself_is_refused():
    log = [{"agent": "a"}]
    log[0]["content"] = [log, log]
    with pytest.raises(BadInput, match="nested deeper"):
        read(log)
