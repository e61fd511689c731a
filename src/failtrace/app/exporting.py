"""Stored runs as documents that other tools read."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from failtrace.core.attributes import EXPECTED
from failtrace.core.blame import VERDICT_SPAN, Blame
from failtrace.core.errors import FailtraceError, NotFound
from failtrace.core.masking import Masker
from failtrace.core.run import Outcome, Run
from failtrace.core.span import Span
from failtrace.core.store import RunQuery, Store
from failtrace.core.verdict import Verdict
from failtrace_collector.files import who_and_when
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from failtrace_collector.otlp.json_form import message_to_json

Document = dict[str, Any]


def as_who_and_when(store: Store, trace_id: str, masker: Masker | None = None) -> Document:
    document = who_and_when.write(store.run(trace_id), store.label(trace_id))
    shared: Document = masker.value(document) if masker else document
    return shared


def as_otlp(store: Store, trace_id: str) -> list[Document]:
    """The spans with the current verdict laid over them, then the log records if there are any."""
    batch = store.batch(trace_id)
    try:
        review = store.review(trace_id)
    except NotFound:
        spans = batch.spans  # a trace with no agent work
    else:
        run = review.run
        # An expected answer that came from `mark` is on no span yet.
        expected = {EXPECTED: run.expected} if run.expected else {}
        spans = [
            replace(span, attributes=span.attributes | expected) if span.span_id == run.root_span_id else span
            for span in with_blame(batch.spans, run, review.verdict, _from_later_turns(store, run))
        ]
    documents = [message_to_json(encode_spans(spans))]
    if batch.logs:
        documents.append(message_to_json(encode_logs(batch.logs)))
    return documents


def with_blame(
    spans: list[Span], run: Run, verdict: Verdict | None, later: Sequence[Verdict] = ()
) -> list[Span]:
    """Copies of the run's spans, with this verdict in place of any that they came with."""
    blame = Blame.of(run.root_span_id, run.outcome, verdict).with_later_turns(later)
    return [span if span.name == VERDICT_SPAN else blame.laid_over(span, with_event=False) for span in spans]


def _from_later_turns(store: Store, run: Run) -> list[Verdict]:
    """The verdicts on this conversation whose mistake began in this run, oldest first."""
    if run.conversation is None:
        return []
    failed = store.summaries(RunQuery(Outcome.FAILED, run.service, conversation=run.conversation))
    verdicts = filter(None, (store.verdict(turn.trace_id) for turn in reversed(failed)))
    return [verdict for verdict in verdicts if verdict.origin and verdict.origin.trace_id == run.trace_id]


def save(documents: list[Document], folder: Path, trace_id: str, indent: int | None) -> Path:
    path = folder / f"{trace_id}.{'json' if indent else 'jsonl'}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(d, indent=indent, allow_nan=False) + "\n" for d in documents))
    except OSError as error:
        raise FailtraceError(f"cannot write {path}: {error.strerror or error}") from None
    return path
