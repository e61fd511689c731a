"""The events of a Google ADK session."""

from collections.abc import Iterator

from failtrace_collector.dialects.messages import ASSISTANT, USER, read_message
from failtrace_collector.dialects.values import mapping, name_of, text_of
from failtrace_collector.files.json_values import Json, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun


def recognises(record: Json) -> bool:
    content = record.get("content")
    is_event = (isinstance(content, dict) and "parts" in content) or pick(record, "invocation_id") is not None
    return is_event and isinstance(record.get("author"), str) and not isinstance(content, str)


def read(records: list[Json]) -> Iterator[SavedRun]:
    run = SavedRun()
    for event in records:
        if event.get("partial"):
            continue  # A later event holds the whole text.
        author, time = name_of(event.get("author")), event.get("timestamp")
        message = read_message(mapping(event.get("content")), ASSISTANT)
        message.role = USER if author == USER else ASSISTANT
        run.add(message, None if author == USER else author, time)
        for call in message.calls[-1:]:
            if call.tool == "transfer_to_agent":
                run.hand_off(text_of(mapping(call.arguments).get("agent_name")))
        if error := pick(event, "error_message", "error_code"):
            run.add_error(text_of(error), author, time)
    yield run
