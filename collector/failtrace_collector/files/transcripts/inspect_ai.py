"""The samples of an inspect_ai log. Each is a run."""

from collections.abc import Iterator
from typing import Any

from failtrace.core.run import Outcome, SymptomKind
from failtrace_collector.dialects.messages import (
    USER,
    read_message,
)
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.scores import Score
from failtrace_collector.files.transcripts.saved_run import SavedRun

_ATTACHMENT = "attachment://"
_GRADES = {"C": Outcome.PASSED, "I": Outcome.FAILED}


def recognises(record: Json) -> bool:
    return {"id", "input", "target", "messages"} <= record.keys()


def read(records: list[Json]) -> Iterator[SavedRun]:
    for sample in records:
        run = SavedRun(metadata={"sample": sample.get("id"), "epoch": sample.get("epoch")})
        for entry in objects(_attached(sample["messages"], mapping(sample.get("attachments")))):
            if error := mapping(entry.get("error")):
                entry = {**entry, "is_error": True, "content": error.get("message") or entry.get("content")}
            run.add(read_message(entry, USER))
        called = {step.call_id for step in run.steps}
        for event in objects(sample.get("events")):
            if event.get("event") == "tool" and text_of(event.get("id")) not in called:
                run.left_out[f"calls of {text_of(event.get('function'))} outside the main conversation"] += 1
        _judge(run, sample)
        yield run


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
