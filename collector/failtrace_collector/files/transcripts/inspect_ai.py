"""The samples of an inspect_ai log. Each is a run."""

from collections.abc import Iterator
from typing import Any

from failtrace.core.run import Outcome, SymptomKind
from failtrace_collector.dialects.messages import SYSTEM, TOOL, USER, Message, read_message, read_reply
from failtrace_collector.dialects.values import count_of, mapping, name_of, sequence, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.scores import Score
from failtrace_collector.files.transcripts.saved_run import SavedRun

_ATTACHMENT = "attachment://"
_GRADES = {"C": Outcome.PASSED, "I": Outcome.FAILED}


def recognises(record: Json) -> bool:
    return {"id", "input", "target", "messages"} <= record.keys()


def read(records: list[Json]) -> Iterator[SavedRun]:
    for record in records:
        sample = _attached(record, mapping(record.get("attachments")))
        run = SavedRun(metadata={"sample": sample.get("id"), "epoch": sample.get("epoch")})
        events = list(_solving(objects(sample.get("events"))))
        agents = {agent for event, agent in events if event.get("event") == "model"}
        if len(agents) > 1 or not sample["messages"]:
            _add_events(run, events, sample)
        else:
            run.agent = next(filter(None, agents), run.agent)
            _add_messages(run, events, sample)
        _judge(run, sample)
        yield run


def _solving(events: list[Json]) -> Iterator[tuple[Json, str | None]]:
    """Each event with its agent, but for the scorers'. A tool's event is put where the tool ended."""
    spans: dict[str, Json] = {}
    running: dict[str, Json] = {}
    latest: Json = {}
    for event in events:
        kind, own_id = event.get("event"), text_of(event.get("id"))
        around = spans.get(text_of(event.get("parent_id" if kind == "span_begin" else "span_id")), {})
        if kind == "span_begin":
            agent = name_of(event.get("name")) if event.get("type") == "agent" else around.get("agent")
            scoring = around.get("scoring") or event.get("type") in ("scorers", "scorer")
            latest = spans[own_id] = {**event, "agent": agent, "scoring": scoring}
        elif kind == "tool" and latest.get("type") == "tool" and not event.get("agent"):
            running[text_of(latest.get("id"))], latest = event, {}
        elif not around.get("scoring"):
            yield running.pop(own_id, event) if kind == "span_end" else event, around.get("agent")
    yield from ((event, None) for event in running.values())


def _add_messages(run: SavedRun, events: list[tuple[Json, str | None]], sample: Json) -> None:
    for entry in objects(sample["messages"]):
        run.add(_message(entry))
    called, last = {step.call_id for step in run.steps}, run.steps[-1].content if run.steps else ""
    for event, _ in events:
        # An agent's call to submit its answer is rewritten as its last message.
        is_answer = bool(result := text_of(event.get("result"))) and last.endswith(result)
        if event.get("event") == "tool" and text_of(event.get("id")) not in called and not is_answer:
            run.left_out[f"calls of {text_of(event.get('function'))} outside the main conversation"] += 1


def _add_events(run: SavedRun, events: list[tuple[Json, str | None]], sample: Json) -> None:
    """With several agents, the sample's messages are only what the first one was shown."""
    pool, seen, previous = objects(mapping(sample.get("events_data")).get("messages")), set[str](), None
    for event, agent in events:
        if event.get("event") == "model":
            # What an agent reads on taking over is the others' work, rewritten as the user's words.
            takes_prompts = not run.steps or agent == previous
            for entry in _input_of(event, pool):
                is_prompt = takes_prompts and entry.get("role") in (SYSTEM, USER)
                key = text_of(entry.get("tool_call_id") or entry.get("id") or entry)
                if key not in seen and (is_prompt or entry.get("role") == TOOL):
                    run.add(_message(entry))
                seen.add(key)
            for message in read_reply(event.get("output")):
                run.add(message, agent, event.get("timestamp"))
            previous = agent
        elif event.get("event") == "tool":
            seen.add(text_of(event.get("id")))
            if recipient := name_of(event.get("agent")):
                run.hand_off(recipient)
            else:
                run.add(_message({**event, "role": TOOL, "content": event.get("result")}), agent)


def _input_of(event: Json, pool: list[Json]) -> list[Json]:
    """Later versions keep each message once, and an input as ranges of them."""
    ranges = [bounds for bounds in map(sequence, sequence(event.get("input_refs"))) if len(bounds) == 2]
    pooled = [entry for start, end in ranges for entry in pool[count_of(start) : count_of(end)]]
    return pooled or objects(event.get("input"))


def _message(entry: Json) -> Message:
    if error := mapping(entry.get("error")):
        entry = {**entry, "is_error": True, "content": error.get("message") or entry.get("content")}
    return read_message(entry, USER)


def _judge(run: SavedRun, sample: Json) -> None:
    if error := mapping(sample.get("error")):
        run.fail(text_of(error.get("message")), SymptomKind.ERROR)
    elif limit := mapping(sample.get("limit")):
        run.fail(f"it reached its {text_of(limit.get('type'))} limit", SymptomKind.LIMIT)
    # A scorer's explanation is not kept, since it may give the mistake away to a method under test.
    scores = [
        Score(name, mapping(score).get("value")) for name, score in mapping(sample.get("scores")).items()
    ]
    outcomes = {_GRADES.get(text_of(score.value), score.outcome): score for score in scores}
    run.metadata |= {f"score.{score.name}": score.value for score in scores}
    if Outcome.FAILED in outcomes:
        run.fail(str(outcomes[Outcome.FAILED]))
    elif Outcome.PASSED in outcomes and not error:
        run.outcome, run.symptom = Outcome.PASSED, None
    targets = sample["target"] if isinstance(sample["target"], list) else [sample["target"]]
    # With a score that we cannot read, the target may be a rubric and no answer.
    if run.outcome is Outcome.FAILED or (len(targets) == 1 and not scores):
        run.expected = " or ".join(map(text_of, targets)) or None


def _attached(value: Any, attachments: Json) -> Any:
    """Long texts are stored once, and referred to by their hash."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
    return (
        {key: _attached(item, attachments) for key, item in value.items()}
        if isinstance(value, dict)
        else value
    )
