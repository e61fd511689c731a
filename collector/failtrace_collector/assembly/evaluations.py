"""What `gen_ai.evaluation.result` events say about a run's outcome.

A score has no standard scale or direction: 1 is the best of 0 to 1 and the worst of 1 to 5. So a number
counts only where the evaluation's name settles its meaning.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from failtrace.core.blame import is_own_evaluation
from failtrace.core.run import Outcome
from failtrace.core.span import Batch, LogRecord
from failtrace_collector.dialects.base import SpanReader
from failtrace_collector.dialects.values import name_of, text_of
from failtrace_collector.otlp.replies import RESPONSE_ID

_EVENT = "gen_ai.evaluation.result"
_PASSING_LABELS = frozenset({"pass", "passed", "correct", "success", "ok"})
_FAILING_LABELS = frozenset(
    {"fail", "failed", "failure", "incorrect", "wrong", "hallucinated"}
    | {"not_relevant", "irrelevant", "toxic", "unsafe"}
)
_TRUTH_LABELS = {"true": True, "yes": True, "false": False, "no": False}

_YES_OR_NO = frozenset({"correct", "iscorrect", "exactmatch", "pass", "passed", "success", "tasksuccess"})
_HIGH_IS_RIGHT = _YES_OR_NO | {"correctness", "accuracy", "answercorrectness", "taskcompletion"}
"""0 is the worst score on any of their scales."""
_ONE_IS_WORST = frozenset({"toxic", "toxicity", "hallucinated", "hallucination"})
_ONE_ASPECT = re.compile(
    "toxic|harm|violen|hate|sexual|safe|inject|jailbreak|pii|bias|moderat|guardrail|refus|relevan|fluen|coheren"
    "|concis|tone|sentiment|ground|faithful|hallucinat|format|json|schema|latency|cost|length"
)
"""A wrong answer can pass each of these."""


def evaluated(nodes: Sequence[SpanReader]) -> tuple[Outcome, str | None]:
    """The outcome, and the reason for a failure. One failed evaluation is enough."""
    outcome = Outcome.UNKNOWN
    for fields in _evaluations(nodes):
        name = text_of(fields.get("gen_ai.evaluation.name"))
        said = _outcome(re.sub(r"[\W_]", "", name.lower()), fields)
        if said is Outcome.FAILED:
            explanation = text_of(fields.get("gen_ai.evaluation.explanation"))
            return said, explanation or f"the evaluation {name or 'of the run'} failed"
        if said is Outcome.PASSED:
            outcome = said
    return outcome, None


def records_by_trace(batch: Batch) -> dict[str, list[LogRecord]]:
    """An evaluation that names a reply belongs to the trace that gave it, whatever trace id it has."""
    replies = defaultdict(set)
    for span in batch.spans if batch.logs else ():
        if response_id := name_of(span.attributes.get(RESPONSE_ID)):
            replies[response_id].add(span.trace_id)
    records = defaultdict(list)
    for record in batch.logs:
        named = replies[text_of(record.attributes.get(RESPONSE_ID))] if record.event_name == _EVENT else set()
        # Some servers give every reply the same id, which then names none.
        records[next(iter(named)) if len(named) == 1 else record.trace_id].append(record)
    return records


def _evaluations(nodes: Sequence[SpanReader]) -> Iterator[dict[str, Any]]:
    for node in nodes:
        if node.span.events or node.logs:
            found = [event.attributes for event in node.span.events if event.name == _EVENT]
            found += (record.attributes for record in node.logs if record.event_name == _EVENT)
            yield from (fields for fields in found if not is_own_evaluation(fields))


def _outcome(name: str, fields: dict[str, Any]) -> Outcome:
    label = text_of(fields.get("gen_ai.evaluation.score.label")).strip().lower()
    score = _TRUTH_LABELS.get(label, fields.get("gen_ai.evaluation.score.value"))
    if label in _FAILING_LABELS:
        return Outcome.FAILED
    if label in _PASSING_LABELS:
        return Outcome.UNKNOWN if _ONE_ASPECT.search(name) else Outcome.PASSED
    if (score == 0 and name in _HIGH_IS_RIGHT) or (score == 1 and name in _ONE_IS_WORST):
        return Outcome.FAILED
    is_best = (score is True and name in _HIGH_IS_RIGHT) or (score == 1 and name in _YES_OR_NO)
    return Outcome.PASSED if is_best else Outcome.UNKNOWN
