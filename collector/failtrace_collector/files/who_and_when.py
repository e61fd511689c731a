"""The Who&When format: its labels, and writing a run in it.

What the format has no field for goes under `failtrace` keys, so that a run reads back unchanged.
"""

import hashlib
from dataclasses import replace
from itertools import pairwise
from typing import Any

from failtrace.core.errors import BadInput
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.records import from_json, to_json
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace_collector.dialects.logged import details
from failtrace_collector.files import fields
from failtrace_collector.files.decoding import Warn
from failtrace_collector.files.plain.logs import REPORTED_FAILURE, Log
from failtrace_collector.files.plain.steps import speaker

_EXTRA = "failtrace"
_EXTRA_LABEL = "failtrace_label"
_ROLES = {StepKind.TASK: "user", StepKind.TOOL_RESULT: "tool"}
_IS_CORRECT = {Outcome.PASSED: True, Outcome.FAILED: False, Outcome.UNKNOWN: None}
_LARGEST = 2**63 - 2**40


def write(run: Run, label: Label | None = None) -> dict[str, Any]:
    """Steps are numbered by their place in `history`, from 0."""
    question_id = label.question_id if label else None
    document: dict[str, Any] = {
        "is_correct": _IS_CORRECT[run.outcome],
        "question": run.task,
        "question_ID": question_id or hashlib.sha256(to_json(run.task or run.trace_id).encode()).hexdigest(),
        "ground_truth": run.expected or "",
        "history": [
            {
                "content": step.content,
                "role": _ROLES.get(step.kind, "assistant"),
                "name": step.agent,
                _EXTRA: details(step, ("agent", "content")),
            }
            for step in run.steps
        ],
        "system_prompt": run.instructions,
        _EXTRA: details(run, ("steps", "task", "instructions", "expected", "outcome")),
    }
    if label and (causes := [_renumbered(cause, run) for cause in label.causes]) and causes[0]:
        decisive, *others = filter(None, causes)
        document |= {
            "mistake_agent": decisive.who,
            "mistake_step": str(decisive.when),
            "mistake_reason": decisive.why,
            _EXTRA_LABEL: {"source": label.source, "category": decisive.category, "other_causes": others},
        }
    written: dict[str, Any] = to_json(document)
    return written


def restore(log: Log, inferred: Run) -> Run:
    """Where `write` wrote the log, what it noted replaces what was inferred."""
    if not _is_ours(log):
        return inferred
    shared = details(inferred)
    own = {name: shared[name] for name in ("task", "instructions", "expected") if name in shared}
    steps = [
        {**record.values[_EXTRA], "agent": record.text(["name"]), "content": record.text(["content"])}
        for record in log.records
    ]
    run = from_json(Run, {**log.header.values[_EXTRA], **own, "trace_id": "", "steps": steps})
    numbers = [n for s in run.steps for n in (s.time_ns, s.end_ns)] + [run.start_ns, run.end_ns, run.tokens]
    if not all(0 <= number < _LARGEST for number in numbers if number) or not _rises(run.steps):
        raise BadInput(f"the times or step numbers under the {_EXTRA!r} keys are damaged; remove those keys")
    symptom = (run.symptom or REPORTED_FAILURE) if inferred.outcome is Outcome.FAILED else None
    return replace(run, outcome=inferred.outcome, symptom=symptom)


def read_label(log: Log, run: Run, warn: Warn) -> Label | None:
    header = log.header
    who, step = header.word(["mistakeagent"]), header.word(["mistakestep"])
    if not (who or step):
        return None
    by_number = {s.index if not _is_ours(log) else n: s for n, s in enumerate(run.steps)}
    if (when := fields.as_whole_number(step)) not in by_number or when is None:
        place = f"{header.place}: " if header.place else ""
        warn(f"{place}mistake_step {step[:40]!r} is no step of the history, so the label is left out")
        return None

    noted = header.values.get(fields.plain(_EXTRA_LABEL))
    noted = noted if isinstance(noted, dict) else {}
    decisive = {
        "who": who,
        "when": when,
        "why": header.text(["mistakereason"]),
        "category": noted.get("category"),
    }
    others = noted.get("other_causes")
    causes = [from_json(Cause, cause) for cause in (decisive, *(others if isinstance(others, list) else ()))]
    return Label(
        tuple(_tied(cause, by_number[cause.when], run) for cause in causes if cause.when in by_number),
        from_json(LabelSource, noted.get("source", LabelSource.IMPORTED)),
        header.word(["questionid"]) or None,
    )


def _renumbered(cause: Cause, run: Run) -> Cause | None:
    """A label is tied to a span, whose step number may have moved since with late spans."""
    same_span = [step.index for step in run.steps if cause.span_id and step.span_id == cause.span_id]
    index = same_span[0] if same_span and cause.when not in same_span else cause.when
    return replace(cause, when=run.positions[index], span_id=None) if index in run.positions else None


def _tied(cause: Cause, step: Step, run: Run) -> Cause:
    """Labels are typed by people, so the agent is spelled as the run spells it."""
    spellings = (cause.who, speaker(cause.who)[0])
    exact = (name for name in spellings if name in run.agents)
    loose = (agent for agent in run.agents if agent.casefold() in map(str.casefold, spellings))
    who = next(exact, None) or next(loose, None) or cause.who or step.agent
    return replace(cause, who=who, when=step.index, span_id=step.span_id)


def _is_ours(log: Log) -> bool:
    return all(isinstance(record.values.get(_EXTRA), dict) for record in (log.header, *log.records))


def _rises(steps: tuple[Step, ...]) -> bool:
    bounded = [-1, *(step.index for step in steps), 2**31]
    return all(one < other for one, other in pairwise(bounded))
