"""Trace files and logs, recognised by their content."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from failtrace.collector.dialects import logged
from failtrace.collector.files.steps import Entry, answer_of, build_steps, instructions_of
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.run import Outcome, Run, Symptom, SymptomKind
from failtrace.core.span import Batch


@dataclass
class Loaded:
    batch: Batch = field(default_factory=Batch)
    runs: list[Run] = field(default_factory=list)
    labels: dict[str, Label] = field(default_factory=dict)


def find_files(paths: list[Path]) -> list[Path]:
    return [f for p in map(Path, paths) for f in (sorted(p.rglob("*.json")) if p.is_dir() else [p])]


def read(source: Path | dict[str, Any]) -> Loaded:
    log = json.loads(source.read_bytes()) if isinstance(source, Path) else source
    entries = [Entry(n, e["content"], e.get("name", ""), e["role"]) for n, e in enumerate(log["history"])]
    steps = build_steps(entries)
    draft = Run(
        "",
        steps,
        log["question"],
        log.get("system_prompt") or instructions_of(entries, steps),
        answer_of(entries, steps),
        log.get("ground_truth"),
        Outcome.FAILED,
        Symptom(SymptomKind.REPORTED, "the log says that the run failed"),
    )
    spans = logged.write(draft)
    run = logged.read(spans)
    who = next((a for a in run.agents if a.lower() == log["mistake_agent"].lower()), log["mistake_agent"])
    cause = Cause(who, int(log["mistake_step"]), log["mistake_reason"])
    cause = replace(cause, span_id=run.step(cause.when).span_id)
    label = Label((cause,), LabelSource.IMPORTED, log.get("question_ID"))
    return Loaded(Batch(spans), [run], {run.trace_id: label})
