"""AutoGen AgentChat: the messages of a `TaskResult`, and the saved state of a team or an agent."""

import re
from collections.abc import Iterator

from failtrace.core.run import SymptomKind
from failtrace_collector.dialects.autogen import limit_reached
from failtrace_collector.dialects.messages import ASSISTANT, SYSTEM, TOOL, USER, Message, Result, with_content
from failtrace_collector.dialects.values import mapping, name_of, sequence, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun, returning

_MESSAGE_TYPE = re.compile(
    r"(?:Text|MultiModal|Handoff|Stop|ToolCallSummary|User|Assistant)Message|ToolCall\w+Event|StructuredMessage.*"
)
_BOOKKEEPING = (
    "ModelClientStreamingChunkEvent",
    "UserInputRequestedEvent",
    "SelectSpeakerEvent",
    "SelectorEvent",
)


def recognises(record: Json) -> bool:
    return _is_message(record) or _is_whole_run(record)


def read(records: list[Json]) -> Iterator[SavedRun]:
    if messages := [record for record in records if not _is_whole_run(record) and "type" in record]:
        yield _run(messages)
    for record in filter(_is_whole_run, records):
        run = _run(_history(record))
        if limit := limit_reached(record):
            run.fail(limit, SymptomKind.LIMIT)
        yield run


def _is_message(record: Json) -> bool:
    return "source" in record and bool(_MESSAGE_TYPE.fullmatch(text_of(record.get("type"))))


def _is_whole_run(record: Json) -> bool:
    if "stop_reason" in record:
        return any(map(_is_message, objects(record.get("messages"))))
    return not record.keys().isdisjoint(("agent_states", "llm_context", "llm_messages"))


def _history(state: Json) -> list[Json]:
    """A team's manager keeps every message; an agent keeps what its model saw."""
    members = [mapping(member) for member in mapping(state.get("agent_states")).values()]
    threads = [objects(member.get("message_thread")) for member in members]
    own = pick(mapping(state.get("llm_context")) or state, "messages", "llm_messages")
    return max(threads, key=len, default=[]) or objects(own)


def _run(messages: list[Json]) -> SavedRun:
    run, previous = SavedRun(), ""
    for record in messages:
        kind, source, time = (
            text_of(record.get("type")),
            name_of(record.get("source")),
            record.get("created_at"),
        )
        if kind in _BOOKKEEPING:
            continue
        message = _message(record, kind)
        # Whoever opens a run sets its task, under whatever name.
        is_request = source == USER or (not run.steps and not message.calls and message.role != SYSTEM)
        if kind == "ToolCallSummaryMessage" and previous == "ToolCallExecutionEvent":
            run.answer = (
                None if run.steps and run.steps[-1].error else message.text
            )  # It repeats the results.
        elif is_request:
            run.add(Message(USER, message.text), time=time)
        else:
            run.add(message, source, time)
            run.answer = None
        if kind == "HandoffMessage" and not is_request:
            run.hand_off(text_of(record.get("target")))
        previous = kind
    return run


def _message(record: Json, kind: str) -> Message:
    content = record.get("content")
    if kind == "CodeExecutionEvent":
        result = mapping(record.get("result"))
        return returning(
            Result(None, text_of(result.get("output")), bool(result.get("exit_code")), "code_executor")
        )
    if kind == "MemoryQueryEvent":
        return returning(Result(None, with_content(TOOL, content).text, tool="memory"))
    if kind == "MultiModalMessage":
        content = [part if isinstance(part, str) else "[image]" for part in sequence(content)]
    message = with_content(SYSTEM if kind == "SystemMessage" else ASSISTANT, content)
    message.reasoning = text_of(record.get("thought"))
    return message
