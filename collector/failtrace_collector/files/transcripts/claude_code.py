"""Claude Code's session files, and its `--output-format stream-json`."""

import re
from collections.abc import Iterator

from failtrace.core.run import SymptomKind
from failtrace_collector.dialects.messages import ASSISTANT, SYSTEM, USER, with_content
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, pick
from failtrace_collector.files.left_out import holds_messages
from failtrace_collector.files.transcripts.saved_run import SavedRun

_REQUEST_COPIES = "api-request"
_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)
_ENVELOPE = frozenset({"uuid", "parentUuid", "sessionId", "session_id", "timestamp"})
# The program writes these in the user's name.
_NOT_THE_USER = (
    "<command-name>",
    "<local-command-",
    "<system-reminder>",
    "<ide_",
    "Caveat: The messages below",
)


def recognises(record: Json) -> bool:
    return _is_message(record) and not _ENVELOPE.isdisjoint(record)


def read(records: list[Json]) -> Iterator[SavedRun]:
    run = SavedRun()
    # A subagent's own file holds nothing else, and is read as a run of its own.
    has_main_agent = any(_is_message(record) and not _is_subagent(record) for record in records)
    # A session that was resumed repeats its lines.
    for record in {text_of(record.get("uuid")) or n: record for n, record in enumerate(records)}.values():
        time, attachment = record.get("timestamp"), mapping(record.get("attachment"))
        if _is_message(record):
            _add(run, record, "subagent" if has_main_agent and _is_subagent(record) else None)
        elif attachment.get("type") == "queued_command":
            run.add(with_content(USER, attachment.get("prompt")), time=time)
        elif record.get("type") == "result" and record.get("is_error"):
            run.fail(text_of(pick(record, "result", "subtype")), SymptomKind.ERROR)
        elif holds_messages(record) and not text_of(record.get("type")).startswith(_REQUEST_COPIES):
            run.left_out[f"messages in lines of the type {text_of(record.get('type'))}"] += 1
    started = {text_of(mapping(record.get("toolUseResult")).get("agentId")) for record in records}
    if elsewhere := started - {text_of(pick(record, "agent_id")) for record in records} - {""}:
        run.left_out["subagents that are saved in other files"] += len(elsewhere)
    yield run


def _is_message(record: Json) -> bool:
    message = record.get("message")
    return record.get("type") in (USER, ASSISTANT) and isinstance(message, dict) and "content" in message


def _is_subagent(record: Json) -> bool:
    return bool(record.get("isSidechain") or record.get("parent_tool_use_id"))


def _add(run: SavedRun, record: Json, subagent: str | None) -> None:
    content, time = record["message"]["content"], record.get("timestamp")
    if record["type"] == USER:
        parts = content if isinstance(content, list) else [content]
        content = [
            part for part in parts if not with_content(USER, [part]).text.lstrip().startswith(_NOT_THE_USER)
        ]
    message = with_content(record["type"], content)
    if message.role == USER and message.text.startswith("<command-message>"):
        message.text = " ".join(_COMMAND.findall(message.text)).strip() or message.text  # As it was typed.
    if message.role == USER and subagent:
        message.text = ""  # A subagent's request is in the call that started it.
    if record.get("isMeta") or record.get("isCompactSummary"):
        message.role = SYSTEM
    if record.get("isApiErrorMessage"):
        run.add_error(message.text, subagent, time)
    else:
        run.add(message, subagent, time)
