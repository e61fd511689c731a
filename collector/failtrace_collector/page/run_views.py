"""The data behind the page of one run. Steps come as one line each; their text is fetched on demand."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from typing import Any

from failtrace.core.errors import NotFound
from failtrace.core.history import whole_inputs
from failtrace.core.run import Run, Step
from failtrace.core.store import RunQuery, RunSummary, Store, undoable
from failtrace.core.tally import Proportion
from failtrace.core.text import one_line
from failtrace.core.verdict import Verdict
from failtrace.report.intervals import interval
from failtrace.report.suggestions import next_commands

_LINE = 200
_BEFORE_MATCH = 40
_REPLAYS = 50
_TURNS = 30
"""How many turns of a conversation are shown on each side of the open one."""


def run_view(store: Store, reference: str, known_steps: str | None) -> dict[str, Any]:
    """The steps are left out if the page already has those of this `steps_version`."""
    review = store.review(store.resolve(reference))
    run, verdict = review.run, review.verdict
    shape = [(step.index, step.agent, step.span_id, len(step.content), step.error) for step in run.steps]
    version = sha256(json.dumps(shape).encode()).hexdigest()[:16]
    last_edit = undoable(review.history)
    commands = next_commands(run.trace_id, verdict.certainty, run.service) if verdict else ()
    return {
        "run": replace(run, steps=(), instructions={}, inherited=()),
        "steps": None if version == known_steps else list(map(_step_line, run.steps)),
        "steps_version": version,
        "summary": review.summary,
        "verdict": verdict and verdict.public(),
        "latest": review.latest and review.latest.public(),
        "label": review.label,
        "history": [
            replace(entry, verdict=entry.verdict and _brief(entry.verdict)) for entry in review.history
        ],
        "undoable": last_edit and last_edit.created_at,
        "curve": _curve(verdict, review.latest),
        "commands": () if run.replay_of else commands,
        "replays": store.summaries(RunQuery(replay_of=run.trace_id, limit=_REPLAYS)),
        "turns": _turns(store, review.summary),
    }


def step_texts(run: Run, numbers: Sequence[str]) -> dict[str, Any]:
    steps = (step_numbered(run, number) for number in numbers)
    return {str(step.index): {"content": step.content, "error": step.error} for step in steps}


def step_details(store: Store, run: Run, number: str) -> dict[str, Any]:
    step = step_numbered(run, number)
    spans = store.batch(run.trace_id).spans
    span = next((span for span in spans if span.span_id == step.span_id), None)
    sent = whole_inputs(spans).get(step.span_id or "")
    return {
        "instructions": run.instructions.get(step.agent),
        "input": sent and sent.messages,
        "span": span and span.name,
        "attributes": {key: str(value) for key, value in span.attributes.items()} if span else {},
    }


def search_steps(run: Run, text: str) -> dict[str, str]:
    """The steps that hold every word of `text`, each with a line around the first word."""
    words = [re.compile(re.escape(word), re.IGNORECASE) for word in text.split()]
    found = {}
    for step in run.steps if words else ():
        body = f"{step.content} {step.error or ''}"
        if all(word.search(body) or word.search(step.agent) for word in words):
            first = next(filter(None, (word.search(body) for word in words)), None)
            start = max(0, first.start() - _BEFORE_MATCH) if first else 0
            found[str(step.index)] = "…" * bool(start) + one_line(body[start:], _LINE)
    return found


def step_numbered(run: Run, number: str) -> Step:
    try:
        return run.step(int(number))
    except (KeyError, ValueError):
        raise NotFound("the run has no such step") from None


def _step_line(step: Step) -> dict[str, Any]:
    return {
        "index": step.index,
        "agent": step.agent,
        "kind": step.kind,
        "recipient": step.recipient,
        "time_ns": step.time_ns,
        "erred": bool(step.error),
        "line": one_line(step.content or step.error or "", _LINE),
    }


def _brief(verdict: Verdict) -> Verdict:
    return replace(verdict, suspects=(), warnings=())


def _curve(*verdicts: Verdict | None) -> list[dict[str, Any]]:
    """The first bisect curve among the verdicts, with a 95% interval at each point."""
    curves = (verdict.verification.curve for verdict in verdicts if verdict and verdict.verification)
    return [
        asdict(point) | {"interval": interval(Proportion(point.passed, point.trials))}
        for point in sorted(next(filter(None, curves), ()), key=lambda point: point.when)
        if point.trials
    ]


def _turns(store: Store, run: RunSummary) -> list[RunSummary]:
    """The turns of the run's conversation around it, oldest first."""
    if run.conversation is None or run.replay_of:
        return []
    query = RunQuery(service=run.service, conversation=run.conversation, replays=False, limit=1000)
    turns = store.summaries(query)[::-1]
    here = next((number for number, turn in enumerate(turns) if turn.trace_id == run.trace_id), 0)
    return turns[max(0, here - _TURNS) : here + _TURNS + 1]
