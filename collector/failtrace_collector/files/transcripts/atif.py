"""The Agent Trajectory Interchange Format of Harbor and Terminal-Bench."""

from collections.abc import Iterator

from failtrace_collector.dialects.messages import (
    ASSISTANT,
    Result,
    plain_text,
    read_call,
    role_of,
    with_content,
)
from failtrace_collector.dialects.values import mapping, name_of, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.transcripts.saved_run import SavedRun, returning


def recognises(record: Json) -> bool:
    return text_of(record.get("schema_version")).startswith("ATIF")


def read(records: list[Json]) -> Iterator[SavedRun]:
    for trajectory in records:
        run = SavedRun(metadata={"session_id": trajectory.get("session_id")})
        _add_steps(run, trajectory, is_subagent=False)
        yield run


def _add_steps(run: SavedRun, trajectory: Json, *, is_subagent: bool) -> None:
    agent = name_of(mapping(trajectory.get("agent")).get("name")) or "agent"
    subagents = {
        text_of(sub.get("trajectory_id")): sub for sub in objects(trajectory.get("subagent_trajectories"))
    }
    for step in objects(trajectory.get("steps")):
        message = with_content(role_of(step.get("source"), ASSISTANT), step.get("message"))
        message.calls = tuple(map(read_call, objects(step.get("tool_calls"))))
        message.reasoning = text_of(step.get("reasoning_content"))
        if message.role == ASSISTANT:
            run.add(message, agent, step.get("timestamp"))
        elif not is_subagent:  # A subagent's request is in the call that started it.
            run.add(message, time=step.get("timestamp"))
        results = objects(mapping(step.get("observation")).get("results"))
        for result in results:
            for reference in objects(result.get("subagent_trajectory_ref")):
                if subagent := subagents.pop(text_of(reference.get("trajectory_id")), None):
                    _add_steps(run, subagent, is_subagent=True)
                else:
                    run.left_out["subagents that are saved in other files"] += 1
            # One result for several calls is the screen after the last of them.
            shared = message.calls[-1].id if message.calls and len(results) == 1 else None
            call_id = name_of(result.get("source_call_id")) or shared
            if call_id or result.get("content"):
                output = Result(call_id, plain_text(result.get("content")))
                run.add(returning(output), agent, step.get("timestamp"))
    if subagents:
        run.left_out["subagents that no step refers to"] += len(subagents)
    if trajectory.get("continued_trajectory_ref"):
        run.left_out["its continuation in another file"] += 1
