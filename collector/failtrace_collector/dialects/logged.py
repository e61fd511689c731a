"""A plain log as spans, and back, so that the store holds nothing but spans.

There is one root and a span for each step. What no convention has a name for travels as JSON in one
attribute, because text is the only type that every back end keeps.
"""

import dataclasses
import hashlib
import json
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from failtrace.core import attributes
from failtrace.core.records import from_json, to_json
from failtrace.core.run import Gap, GapKind, Run, Step, StepKind
from failtrace.core.span import STATUS_ERROR, STATUS_UNSET, Origin, Span

_RUN = "failtrace.log.run"
_STEP = "failtrace.log.step"
_CONTENT = "failtrace.log.content"
_STEP_COUNT = "failtrace.log.steps"
_RUN_TEXTS = {"task": attributes.TASK, "expected": attributes.EXPECTED, "answer": attributes.ANSWER}
_OPERATIONS = {
    StepKind.MESSAGE: "invoke_agent",
    StepKind.TOOL_CALL: "invoke_agent",
    StepKind.TOOL_RESULT: "execute_tool",
    StepKind.HANDOFF: attributes.HANDOFF_OPERATION,
}
_MILLISECOND = 1_000_000

TRACE_FIELDS = frozenset({"trace_id", "trace_ids", "root_span_id", "span_count", "span_id"})
"""The fields of a run and its steps that tie it to one trace, and are no part of its content."""


def details(record: Run | Step, without: Collection[str] = ()) -> dict[str, Any]:
    """The content that differs from the defaults, as JSON values. So a new field changes no id."""
    return {
        field.name: to_json(value)
        for field in dataclasses.fields(record)
        if field.name not in TRACE_FIELDS
        and field.name not in without
        and (value := getattr(record, field.name)) not in (field.default, {})
    }


def write(run: Run, salt: str = "") -> list[Span]:
    """Spans whose ids follow from what was said and done, and not from how the run was judged."""
    content = [salt, details(run, ("steps", "outcome", "symptom")), *map(details, run.steps)]
    trace_id = _digest(json.dumps(content, sort_keys=True), 16)
    origin = Origin({"service.name": run.service or "log"}, scope=attributes.SCOPE)
    root = Span(trace_id, _digest(trace_id, 8), name=f"invoke_workflow {run.name or 'log'}", origin=origin)
    root.attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        _RUN: json.dumps(details(run, ("steps", *_RUN_TEXTS)), ensure_ascii=False),
        _STEP_COUNT: len(run.steps),
        **{key: text for name, key in _RUN_TEXTS.items() if (text := getattr(run, name)) is not None},
    }
    # Back ends need a time, so a log that has none is shown at the moment of its import.
    clock = run.start_ns or time.time_ns() - len(run.steps) * _MILLISECOND
    spans = []
    for step in run.steps:
        start = step.time_ns or clock
        clock = max(step.end_ns or start + _MILLISECOND, start)
        spans.append(_step_span(step, root, start, clock))
    root.start_ns = min((span.start_ns for span in spans), default=clock)
    root.end_ns = max((span.end_ns for span in spans), default=clock)
    return [root, *spans]


def is_logged(spans: Sequence[Span]) -> bool:
    return any(_STEP in span.attributes or _RUN in span.attributes for span in spans)


def read(spans: Sequence[Span]) -> Run:
    """The run that `write` was given, with its ids. Its outcome is the log's own word, if any."""
    spans = sorted({span.span_id: span for span in spans}.values(), key=lambda span: span.span_id)
    by_index = {step.index: step for span in spans if (step := _read_step(span))}
    steps = tuple(
        replace(step, depends_on=tuple(n for n in step.depends_on if n < index and n in by_index))
        for index, step in sorted(by_index.items())
    )
    root = next((span for span in spans if _RUN in span.attributes), None)
    header = _read_header(root) if root else None
    run = header or Run("", ())
    if not (root and header) or str(root.attributes.get(_STEP_COUNT)) != str(len(steps)):
        lost = Gap(GapKind.INCOMPLETE, "part of this log is missing or damaged", "import its file again")
        run = replace(run, gaps=(*run.gaps, lost))
    if root:
        texts: dict[str, Any] = {
            name: str(root.attributes[key]) for name, key in _RUN_TEXTS.items() if key in root.attributes
        }
        run = replace(run, root_span_id=root.span_id, **texts)
    trace_id = spans[0].trace_id
    return replace(run, trace_id=trace_id, trace_ids=(trace_id,), steps=steps, span_count=len(spans))


def _step_span(step: Step, root: Span, start_ns: int, end_ns: int) -> Span:
    operation = _OPERATIONS.get(step.kind)
    subject = step.tool if step.kind is StepKind.TOOL_RESULT and step.tool else step.agent
    conventional = {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": step.agent,
        "gen_ai.tool.name": step.tool,
        "gen_ai.tool.call.id": step.call_id,
        attributes.HANDOFF_TO: step.recipient if step.kind is StepKind.HANDOFF else None,
    }
    return Span(
        root.trace_id,
        _digest(f"{root.trace_id}/{step.index}", 8),
        root.span_id,
        f"{operation or step.kind} {subject}",
        start_ns,
        end_ns,
        {
            **{key: value for key, value in conventional.items() if value},
            _STEP: json.dumps(details(step, ("content",)), ensure_ascii=False),
            _CONTENT: step.content,
        },
        root.origin,
        status=STATUS_ERROR if step.error else STATUS_UNSET,
        status_message=step.error or "",
    )


def _read_step(span: Span) -> Step | None:
    try:
        fields = json.loads(span.attributes[_STEP])
        content = str(span.attributes.get(_CONTENT, ""))
        return from_json(Step, {**fields, "content": content, "span_id": span.span_id})
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def _read_header(root: Span) -> Run | None:
    try:
        return from_json(Run, {**json.loads(root.attributes[_RUN]), "trace_id": "", "steps": []})
    except (TypeError, ValueError, RecursionError):
        return None


def _digest(text: str, size: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[: 2 * size]
