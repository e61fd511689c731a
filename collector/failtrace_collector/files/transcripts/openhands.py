"""OpenHands' events: those of its SDK, which have a `kind`, and those of versions before 1.0."""

from collections.abc import Iterator

from failtrace.core.errors import BadInput
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    SYSTEM,
    USER,
    Call,
    Message,
    Result,
    plain_text,
    read_call,
    read_message,
    with_content,
)
from failtrace_collector.dialects.values import mapping, name_of, sequence, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.left_out import holds_messages
from failtrace_collector.files.transcripts.saved_run import SavedRun, calling, returning

_KINDS = ("MessageEvent", "ActionEvent", "ObservationEvent", "SystemPromptEvent")
_BOOKKEEPING = (
    "null",
    "recall",
    "change_agent_state",
    "agent_state_changed",
    "condensation",
    "condensation_request",
)


def recognises(record: Json) -> bool:
    return _is_event(record) or any(map(_is_event, _paired_events(record)))


def _paired_events(record: Json) -> list[Json]:
    """The first evaluation outputs list each action together with its observation."""
    return [event for pair in sequence(record.get("history")) for event in objects(pair)]


def _is_event(record: Json) -> bool:
    if record.get("kind") in _KINDS:
        return "timestamp" in record
    is_old_event = ("action" in record and "args" in record) or (
        "observation" in record and "extras" in record
    )
    return is_old_event and record.get("source") in ("user", "agent", "environment")


def read(records: list[Json]) -> Iterator[SavedRun]:
    if len(records) == 1 and _is_event(records[0]):
        raise BadInput(
            "a single OpenHands event is no run; join its folder: cat events/*.json | failtrace import -"
        )
    for events in list(filter(None, map(_paired_events, records))) or [records]:
        run = SavedRun()
        for event in events:
            (_add_event if "kind" in event else _add_old_event)(run, event)
        yield run


def _add_event(run: SavedRun, event: Json) -> None:
    kind, time, call_id = event["kind"], event.get("timestamp"), name_of(pick(event, "action_id"))
    if kind == "SystemPromptEvent":
        run.add(with_content(SYSTEM, [event.get("system_prompt")]))
    elif kind == "MessageEvent":
        run.add(read_message(event.get("llm_message"), USER), time=time)
    elif kind == "ActionEvent":
        action = {key: value for key, value in mapping(event.get("action")).items() if key != "kind"}
        asked = read_call(mapping(event.get("tool_call")))
        tool = name_of(event.get("tool_name")) or asked.tool
        call = Call(name_of(event.get("id")), tool, asked.arguments or action)
        thought = with_content(ASSISTANT, event.get("thought")).text
        run.add(calling(call, thought, text_of(event.get("reasoning_content"))), time=time)
    elif kind == "ObservationEvent":
        seen = mapping(event.get("observation"))
        failed = seen.get("is_error") is True or bool(seen.get("error"))
        text = plain_text(
            pick(seen, "content", "output", "error", "message") or (None if "content" in seen else seen)
        )
        run.add(returning(Result(call_id, text, failed)), time=time)
    elif kind in ("UserRejectObservation", "AgentErrorEvent"):
        text = text_of(pick(event, "rejection_reason", "error"))
        run.add(returning(Result(call_id, text, True, name_of(event.get("tool_name")))), time=time)
    elif kind == "ACPToolCallEvent":
        if event.get("status") not in ("pending", "in_progress"):  # It is sent again when it has ended.
            run.add(calling(Call(None, text_of(event.get("title")), event.get("raw_input"))), time=time)
            text = plain_text(pick(event, "raw_output", "content"))
            run.add(returning(Result(None, text, event.get("is_error") is True)), time=time)
    elif kind == "ConversationErrorEvent":
        run.add_error(f"{text_of(event.get('code'))}: {text_of(event.get('detail'))}", time=time)
    elif holds_messages(event) or "tool_call_id" in event:
        run.left_out[f"events of the kind {text_of(kind)}"] += 1


def _add_old_event(run: SavedRun, event: Json) -> None:
    kind, time = text_of(pick(event, "action", "observation")), event.get("timestamp")
    arguments, extras = dict(mapping(event.get("args"))), mapping(event.get("extras"))
    if extras.get("agent_state") == "error":
        run.add_error(text_of(extras.get("reason")), time=time)
    elif kind in _BOOKKEEPING:
        return
    elif kind in ("message", "system"):
        role = SYSTEM if kind == "system" else USER if event.get("source") == USER else ASSISTANT
        run.add(Message(role, text_of(arguments.get("content") or event.get("message"))), time=time)
    elif "action" in event:
        tool = name_of(mapping(event.get("tool_call_metadata")).get("function_name")) or kind
        thought = text_of(arguments.pop("thought", None))
        if kind == "finish":
            run.answer = name_of(mapping(arguments.get("outputs")).get("content"))
        given = {key: value for key, value in arguments.items() if value or value == 0}
        run.add(calling(Call(text_of(event.get("id")) or None, tool, given), thought), time=time)
    elif "observation" in event:
        failed = kind == "error" or event.get("success") is False
        run.add(
            returning(Result(text_of(event.get("cause")) or None, text_of(event.get("content")), failed)),
            time=time,
        )
    elif event:
        run.left_out["entries that are no event"] += 1
