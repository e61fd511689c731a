"""One record of a log, whether a table's row or a chat message, as an entry."""

from collections.abc import Iterator
from typing import Any

from failtrace.core.errors import BadInput
from failtrace.core.run import StepKind
from failtrace.core.text import one_line
from failtrace.core.tool_calls import write_call
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    Call,
    Message,
    read_call,
    read_reply,
    with_content,
)
from failtrace_collector.dialects.values import parsed
from failtrace_collector.files import fields
from failtrace_collector.files.fields import Record, as_text, as_truth, plain
from failtrace_collector.files.left_out import holds_messages
from failtrace_collector.files.plain.steps import Entry

_KINDS = {
    plain(word): kind
    for kind, words in {
        StepKind.TASK: "task user_input user_request",
        StepKind.TOOL_CALL: "tool_call tool_use call_tool use_tool function_call",
        StepKind.TOOL_RESULT: "tool_result tool_response tool_output observation function_call_output",
        StepKind.HANDOFF: "handoff handover delegate delegation",
        None: "message text text_message",
    }.items()
    for word in words.split()
}
# Messages that have a type in place of a role, as LangChain and the Responses API write them.
_TYPE_ROLES = {
    **{role: role for role in ("human", "user", "system", "tool", "assistant")},
    "ai": "assistant",
    "functioncall": "assistant",
    "reasoning": "assistant",
    "functioncalloutput": "tool",
}


def read_entry(record: Record, index: int, *, names_speak: bool) -> Entry:
    """`names_speak` says that a tool's name is a speaker's, as it is in Who&When."""
    action = record.word(fields.ACTION)
    agent, name = record.word(fields.AGENT), record.word(fields.NAME)
    role = record.word(fields.ROLE)
    if not (role or agent) and plain(action) in _TYPE_ROLES:
        role = _TYPE_ROLES[plain(action)]
    entry = Entry(
        index,
        "",
        one_line(agent or name),
        one_line(role),
        kind=_KINDS.get(plain(action)),
        action="" if plain(action) in _KINDS or _TYPE_ROLES.get(plain(action)) == role else action,
        calls=tuple(_calls(record)),
        tool=record.word(fields.TOOL) or None,
        call_id=record.word(fields.CALL_ID) or None,
        recipient=record.word(fields.RECIPIENT) or None,
    )
    texts = (_content(record.values[key], entry) for key in fields.CONTENT if key in record.values)
    entry.content = "\n".join(dict.fromkeys(filter(None, texts))) or record.text(["refusal"])
    if plain(action) == "reasoning" and not entry.content:
        entry.content = with_content(ASSISTANT, record.get(["summary"])).text
    if reasoning := record.text(["reasoningcontent"]):
        entry.content = f"{reasoning}\n{entry.content}".strip()
    entry.error = _error(record, entry.content, action) or entry.error

    names_a_tool = plain(action) == "functioncall" or (entry.is_tool and not names_speak)
    if name and not agent and names_a_tool:
        entry.name, entry.tool = "", entry.tool or name
    if not (entry.name or entry.role):
        raise BadInput(
            f"{record.place}: no agent is named; fill in who did this step. "
            "If a program wrote this file, its format is not one that failtrace reads"
        )
    _add_arguments(entry, record.get(fields.ARGUMENTS))
    return entry


def _add_arguments(entry: Entry, arguments: Any) -> None:
    if entry.calls or entry.is_tool:
        return
    if not entry.tool:
        if arguments is not None and entry.action:
            entry.action = write_call(entry.action, arguments)
    elif not entry.content and entry.kind is not StepKind.TOOL_RESULT:
        entry.calls, entry.action = (Call(entry.call_id, entry.tool, arguments),), ""
    elif arguments is not None:
        # The row holds a call together with what came of it.
        entry.action = write_call(entry.tool, arguments)
        entry.kind = entry.kind or StepKind.TOOL_RESULT


def _calls(record: Record) -> Iterator[Call]:
    extra = record.get(["additionalkwargs"])
    listed = parsed(
        record.get(fields.CALLS)
        or (Record.of("", extra).get(fields.CALLS) if isinstance(extra, dict) else None)
    )
    for item in listed if isinstance(listed, list) else [listed]:
        if isinstance(item, dict):
            call, named = read_call(item), Record.of("", item)
            arguments = named.get(fields.ARGUMENTS) if call.arguments is None else call.arguments
            yield Call(call.id, as_text(named.word(fields.TOOL) or call.tool), arguments)


def _content(value: Any, entry: Entry) -> str:
    """The text of a message. Calls and results among its parts are noted in `entry`."""
    if isinstance(value, list) and not any(isinstance(part, str) for part in value):
        messages = [with_content(ASSISTANT, value)]
    elif not entry.is_tool and isinstance(reply := parsed(value), dict) and holds_messages(reply):
        messages = read_reply(reply)
    else:
        return as_text(value)
    return as_text("\n".join(filter(None, (text for message in messages for text in _noted(message, entry)))))


def _noted(message: Message, entry: Entry) -> list[str]:
    known = {call.id for call in entry.calls if call.id}
    entry.calls += tuple(call for call in message.calls if call.id not in known)
    for result in () if message.calls else message.results:
        entry.role, entry.call_id = "tool", entry.call_id or as_text(result.call_id) or None
        if result.failed:
            entry.error = one_line(as_text(result.text)) or "error"
    return [message.reasoning, *(result.text for result in message.results), message.text]


def _error(record: Record, content: str, action: str) -> str | None:
    stated = record.word(fields.ERROR)
    flag = as_truth(stated) if stated.lower() in ("true", "false", "yes", "no", "1", "0") else None
    if flag is None and stated not in ("", "{}", "[]"):
        return stated
    failed = flag or as_truth(record.word(fields.STATUS)) is False or plain(action) in ("error", "exception")
    return (one_line(content) or "error") if failed else None
