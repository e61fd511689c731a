"""What the page shows of a run, of a step and of all runs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from failtrace.core.errors import NotFound
from failtrace.core.history import whole_inputs
from failtrace.core.records import to_json
from failtrace.core.run import Run, Step
from failtrace.core.store import RunQuery, Store
from failtrace.report.describe import describe
from failtrace.report.overview import overview
from failtrace.report.scope import Scope, compare_in

PathFinder = Callable[[Run, int], Sequence[int]]
"""The steps through which a step's output reached the failure."""

PREVIEW = 700
"""Characters of a step that come with the run. The rest is fetched on demand."""
_AROUND_QUOTE = 160
_REPLAYS = _PATTERNS = 50


def overview_view(store: Store, chosen: Mapping[str, str]) -> dict[str, Any]:
    scope = Scope.of(chosen.get("service"), chosen.get("since"), chosen.get("until"))
    tally = store.tally(scope.query)
    if "before" in chosen and "after" in chosen:
        report = describe(compare_in(store, scope, (chosen["before"], chosen["after"]), _PATTERNS))
    else:
        report = describe(overview(tally, by_tokens=chosen.get("sort") == "tokens", limit=_PATTERNS))
    return {"report": report, "versions": [item.version for item in tally.versions]}


def run_view(store: Store, reference: str, find_path: PathFinder) -> dict[str, Any]:
    run = store.run(store.resolve(reference))
    verdict = store.verdict(run.trace_id)
    quotes: dict[int, list[str]] = defaultdict(list)
    for suspect in verdict.suspects if verdict else ():
        for evidence in suspect.evidence:
            quotes[evidence.when].append(evidence.quote)
    blamed = verdict.when if verdict else None
    return {
        "run": replace(run, steps=(), instructions={}),
        "steps": [_preview(step, quotes.get(step.index, [])) for step in run.steps],
        "summary": store.summary(run.trace_id),
        "verdict": verdict and verdict.public(),
        "label": store.label(run.trace_id),
        "path": list(find_path(run, blamed)) if blamed is not None and blamed in run.positions else [],
        "replays": store.summaries(RunQuery(replay_of=run.trace_id, limit=_REPLAYS)),
    }


def step_view(store: Store, reference: str, number: str) -> dict[str, Any]:
    run = store.run(store.resolve(reference))
    step = next((step for step in run.steps if str(step.index) == number), None)
    if step is None:
        raise NotFound("the run has no such step")
    spans = store.batch(run.trace_id).spans
    span = next((span for span in spans if span.span_id == step.span_id), None)
    sent = whole_inputs(spans).get(step.span_id or "")
    return {
        "content": step.content,
        "error": step.error,
        "instructions": run.instructions.get(step.agent),
        "input": sent and sent.messages,
        "span": span and span.name,
        "attributes": {key: str(value) for key, value in span.attributes.items()} if span else {},
    }


def _preview(step: Step, quotes: list[str]) -> dict[str, Any]:
    """The start of a long step, and the text around each quote that lies beyond it."""
    text, shown = step.content, [(0, PREVIEW)]
    for start, quote in sorted((text.find(quote), quote) for quote in quotes if quote and quote in text):
        begin, end = start - _AROUND_QUOTE, start + len(quote) + _AROUND_QUOTE
        if begin <= shown[-1][1]:
            shown[-1] = (shown[-1][0], max(end, shown[-1][1]))
        else:
            shown.append((begin, end))
    content = " … ".join(text[begin:end] for begin, end in shown) + ("…" if shown[-1][1] < len(text) else "")
    return dict(to_json(replace(step, content=content, error=step.error and step.error[:PREVIEW])))
