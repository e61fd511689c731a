"""Runs, steps and verdicts as three Parquet tables, joined by `trace_id`."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb

from failtrace.core.errors import FailtraceError
from failtrace.core.records import to_json
from failtrace.core.store import Review
from failtrace.core.text import one_line


def _texts(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "VARCHAR")


_COLUMNS = {
    "runs": _texts(
        "trace_id service name version conversation task answer expected outcome symptom replay_of"
    )
    | {
        "start_ns": "BIGINT",
        "end_ns": "BIGINT",
        "steps": "INTEGER",
        "tokens": "BIGINT",
        "labelled": "BOOLEAN",
    }
    | {"agents": "VARCHAR[]", "metadata": "MAP(VARCHAR, VARCHAR)"},
    "steps": {"trace_id": "VARCHAR", "step": "INTEGER"}
    | _texts("agent kind tool call_id recipient content error span_id")
    | {"start_ns": "BIGINT", "end_ns": "BIGINT", "depends_on": "INTEGER[]"},
    "verdicts": {"trace_id": "VARCHAR", "step": "INTEGER"}
    | _texts("agent status certainty category why fix advice method model span_id origin_trace_id")
    | {"confidence": "DOUBLE", "verified": "BOOLEAN"},
}


def write_tables(reviews: Iterable[Review], folder: Path) -> list[Path]:
    """Rows go through temporary JSON lines, so that memory holds one run at a time."""
    longest = 2**20
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch, duckdb.connect() as database:
            with ExitStack() as stack:
                files = {table: stack.enter_context(Path(scratch, table).open("w")) for table in _COLUMNS}
                for table, row in (row for review in reviews for row in _rows(review)):
                    line = json.dumps({name: row.get(name) for name in _COLUMNS[table]})
                    longest = max(longest, files[table].write(line + "\n"))
            for table, columns in _COLUMNS.items():
                database.read_json(
                    str(Path(scratch, table)),
                    columns=columns,
                    format="newline_delimited",
                    maximum_object_size=2 * longest,
                ).write_parquet(str(folder / f"{table}.parquet"))
    except (OSError, duckdb.Error) as error:
        raise FailtraceError(f"cannot write to {folder}: {one_line(str(error))}") from None
    return [folder / f"{table}.parquet" for table in _COLUMNS]


def _rows(review: Review) -> Iterable[tuple[str, dict[str, Any]]]:
    run, verdict = review.run, review.verdict
    fields = to_json(run)
    for step in fields["steps"]:
        yield "steps", step | {"trace_id": run.trace_id, "step": step["index"], "start_ns": step["time_ns"]}
    summary = {"steps": len(run.steps), "agents": run.agents, "labelled": review.label is not None}
    yield "runs", fields | summary | {"symptom": run.symptom and run.symptom.text}
    if verdict:
        origin = verdict.origin and verdict.origin.trace_id
        place = {"agent": verdict.who, "step": verdict.when, "origin_trace_id": origin}
        yield "verdicts", verdict.public() | place | {"verified": verdict.verified}
