"""A row for each model call, with its whole input and its reply, as CLEAR and request loggers write."""

from collections.abc import Iterator
from typing import Any

from failtrace_collector.dialects.messages import (
    ASSISTANT,
    USER,
    Call,
    Message,
    Result,
    read_reply,
    read_request,
)
from failtrace_collector.dialects.values import mapping
from failtrace_collector.files import fields
from failtrace_collector.files.fields import Record
from failtrace_collector.files.json_values import Json, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun, calling, returning

_RUN_ID = ("taskid", *fields.RUN_ID)


def recognises(record: Json) -> bool:
    return _exchange(record) is not None


def _exchange(record: Json) -> tuple[Any, Any] | None:
    """The call's input and its reply."""
    row = Record.of("", record).values
    if "response" in row and "modelinput" in row:
        return row["modelinput"], row["response"]
    if "response" in record and mapping(record.get("request")).keys() & {"messages", "contents"}:
        return record["request"], record["response"]
    if logged := mapping(record.get("input")).get("inputBodyJson"):  # Bedrock's invocation log.
        return logged, mapping(record.get("output")).get("outputBodyJson")
    history = pick(record, "messages", "contents", "automatic_function_calling_history")
    if history and ("candidates" in record or "message" in mapping(record.get("output"))):
        return {**record, "messages": history}, record
    return None


def read(records: list[Json]) -> Iterator[SavedRun]:
    rows = [(Record.of("", record), _exchange(record) or (None, None)) for record in records]
    rows.sort(key=lambda row: fields.as_whole_number(row[0].word(["stepintracegeneral"])) or 0)
    runs: dict[str, SavedRun] = {}
    for row, (given, reply) in rows:
        history, task = read_request(given), row.text(["intent"])
        # With no id, the calls of one run are known by the request with which they all begin.
        key = row.word(_RUN_ID) or task or next((said.text for said in history if said.role == USER), "")
        run, agent = runs.setdefault(key, SavedRun(task=task)), row.word((*fields.AGENT, "name")) or None
        if row.word(["tooloragent"]) == "tool":
            run.add(calling(Call(None, agent or "tool", given)), run.steps[-1].agent if run.steps else None)
            run.add(returning(Result(None, row.text(["response"]))))
            continue
        _add_what_is_new(run, history)
        for message in read_reply(reply):
            run.add(message, agent, row.get(fields.TIME))
    yield from runs.values()


def _add_what_is_new(run: SavedRun, history: list[Message]) -> None:
    """The first input opens the run. Later ones add the tools' results, and what a person replied."""
    if not run.steps:
        for message in history:
            run.add(message)
        return
    last_reply = max(
        (n for n, message in enumerate(history) if message.role == ASSISTANT), default=len(history)
    )
    for message in history[last_reply + 1 :]:
        run.add(message)
