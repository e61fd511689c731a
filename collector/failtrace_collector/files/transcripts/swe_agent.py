"""The trajectories of SWE-agent and mini-swe-agent."""

import re
from collections.abc import Iterator

from failtrace.core.run import SymptomKind
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    TOOL,
    USER,
    Call,
    Message,
    Result,
    read_message,
    read_reply,
)
from failtrace_collector.dialects.values import mapping, name_of, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun, returning

_FENCED_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
_LIMITS = re.compile("exit_(?:cost|context|total_execution_time)|LimitsExceeded")


def recognises(record: Json) -> bool:
    if text_of(record.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    if "messages" in record and {"exit_status", "submission"} <= mapping(record.get("info")).keys():
        return True
    if "history" in record and "environment" in record and ("trajectory" in record or "info" in record):
        return True
    return any(
        {"action", "observation", "thought"} <= step.keys() for step in objects(record.get("trajectory"))
    )


def read(records: list[Json]) -> Iterator[SavedRun]:
    for record in records:
        info, steps = mapping(record.get("info")), objects(record.get("trajectory"))
        run = SavedRun(answer=text_of(info.get("submission")).strip() or None)
        history = objects(record.get("history") or record.get("messages")) or _as_history(steps)
        for entry in history:
            if not entry.get("is_demo") and entry.get("role") != "exit":
                _add(run, entry)
        if run.awaits_result and steps:  # The model is never shown the last observation.
            run.add(returning(Result(None, text_of(steps[-1].get("observation")))))
        if _LIMITS.search(status := text_of(info.get("exit_status"))):
            run.fail(f"the agent stopped with {status}", SymptomKind.LIMIT)
        elif status.startswith("exit_") and status != "exit_command":
            run.fail(f"the agent stopped with {status}", SymptomKind.ERROR)
        yield run


def _as_history(steps: list[Json]) -> list[Json]:
    opening = objects(pick(steps[0], "query", "messages")) if steps else []
    history = [entry for entry in opening if entry.get("role") != ASSISTANT][:2]
    for step in steps:
        history += [{**step, "role": ASSISTANT}, {"role": TOOL, "content": step.get("observation")}]
    return history


def _add(run: SavedRun, entry: Json) -> None:
    for message in (
        read_reply(entry) if "output" in entry and "type" not in entry else [read_message(entry, USER)]
    ):
        if message.role == ASSISTANT and not message.results:
            _add_action(run, entry, message)
        elif message.role == USER and run.awaits_result:
            run.add(returning(Result(None, message.text)))
        else:
            run.add(message)


def _add_action(run: SavedRun, entry: Json, message: Message) -> None:
    """An action is a command line, whose first word is the tool."""
    fenced = _FENCED_COMMAND.findall(message.text)
    command = text_of(entry.get("action", fenced[0] if len(fenced) == 1 else "")).strip()
    if command:
        tool, *arguments = command.split(maxsplit=1)
        if not message.calls:
            message.calls = (Call(None, tool, "".join(arguments) or None),)
            message.text = text_of(entry.get("thought")) or message.text
        elif [call.tool for call in message.calls] == ["bash"] and "action" in entry:
            message.calls = (message.calls[0]._replace(tool=tool),)
    run.add(message, name_of(entry.get("agent")))
