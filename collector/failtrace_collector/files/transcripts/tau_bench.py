"""The results of tau-bench, and the simulations of tau2-bench. A reward is 1 for a solved task, else 0."""

from collections.abc import Iterator

from failtrace.core.run import Outcome
from failtrace_collector.dialects.messages import USER, read_message
from failtrace_collector.dialects.values import mapping, sequence, text_of
from failtrace_collector.files.fields import as_whole_number
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun


def recognises(record: Json) -> bool:
    return {"traj", "reward"} <= record.keys() or {"messages", "reward_info"} <= record.keys()


def read(records: list[Json]) -> Iterator[SavedRun]:
    for record in records:
        run = SavedRun(metadata={key: record.get(key) for key in ("task_id", "trial")})
        for entry in objects(pick(record, "traj", "messages")):
            for part in objects(entry.get("tool_messages")) or [entry]:
                message = read_message({"is_error": part.get("error"), **part}, USER)
                run.add(message, time=part.get("timestamp"))
        outputs = sequence(mapping(mapping(record.get("info")).get("task")).get("outputs"))
        reward = as_whole_number(text_of((mapping(record.get("reward_info")) or record).get("reward")))
        if reward == 1:
            run.outcome = Outcome.PASSED
        elif reward == 0:
            run.expected = ", ".join(map(text_of, outputs)) or None
            run.fail("its reward is 0")
        yield run
