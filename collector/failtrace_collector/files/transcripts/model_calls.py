"""A row for each model call, with its whole input and its reply, as CLEAR and request loggers write."""

from collections.abc import Iterator

from failtrace_collector.dialects.messages import (
    ASSISTANT,
    Call,
    Message,
    Result,
    read_reply,
    read_request,
)
from failtrace_collector.dialects.values import mapping
from failtrace_collector.files import fields
from failtrace_collector.files.fields import Record
from failtrace_collector.files.json_values import Json
from failtrace_collector.files.transcripts.saved_run import SavedRun, calling, returning

_RUN_ID = ("taskid", *fields.RUN_ID)


def recognises(record: Json) -> bool:
    return "response" in record and ("model_input" in record or "messages" in mapping(record.get("request")))


def read(records: list[Json]) -> Iterator[SavedRun]:
    rows = [Record.of("", record) for record in records]
    numbers = [fields.as_whole_number(row.word(["stepintracegeneral"])) for row in rows]
    runs: dict[str, SavedRun] = {}
    for _, row in sorted(zip(numbers, rows, strict=True), key=lambda pair: pair[0] or 0):
        run = runs.setdefault(row.word(_RUN_ID) or row.text(["intent"]), SavedRun(task=row.text(["intent"])))
        agent, given = row.word((*fields.AGENT, "name")) or None, row.get(("modelinput", "request"))
        if row.word(["tooloragent"]) == "tool":
            run.add(calling(Call(None, agent or "tool", given)), run.steps[-1].agent if run.steps else None)
            run.add(returning(Result(None, row.text(["response"]))))
            continue
        _add_what_is_new(run, read_request(given))
        for message in read_reply(row.get(["response"])):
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
