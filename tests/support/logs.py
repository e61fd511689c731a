"""One small run, in the shapes in which people log it."""

import csv
import io
import json

from click.testing import CliRunner

from failtrace.cli import main
from failtrace.core.span import STATUS_ERROR, Event, Link, Origin, Span
from failtrace_collector.files import read
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.otlp.json_form import message_to_json

TASK = "Quote 3 crêpes"
ROWS = [
    {"agent_id": agent, "step": step, "action": action, "output": output, "task_context": TASK}
    for step, (agent, action, output) in enumerate(
        [
            ("planner", "plan", "Find the price, then multiply; be quick"),
            ("researcher", "search", 'A crêpe is 200 € "each"'),
            ("accountant", "calculate", "3 * 200 = 500"),
            ("writer", "answer", "They cost 500 €.\nThank you"),
        ],
        1,
    )
]
WHO_AND_WHEN = {
    "is_corrected": False,
    "question": TASK,
    "question_ID": "q1",
    "ground_truth": "600",
    "history": [
        {"role": "human", "content": TASK},
        {"role": "Lead (thought)", "content": "I need the price."},
        {"role": "Lead (-> PriceFinder)", "content": "Find the price."},
        {"role": "PriceFinder", "content": "3 * 200 = 500"},
        {"role": "Lead (termination condition)", "content": "Done.\nFINAL ANSWER: 500"},
    ],
    "mistake_agent": "Pricefinder",
    "mistake_step": "3",
    "mistake_reason": "It multiplies wrongly.",
}

TRACE_ID = "00ab" * 8
_ORIGIN = Origin({"service.name": "shop"}, scope="orders", scope_version="1")
_START = 1_750_000_000 * 10**9
SPANS = [
    Span(TRACE_ID, "0a" * 8, "", "GET /", _START, _START + 5_000, {"http.status": 500}, _ORIGIN, kind=2),
    Span(
        TRACE_ID,
        "0b" * 8,
        "0a" * 8,
        "query",
        _START + 1_000,
        _START + 3_000,
        {"cached": False, "share": 0.5, "text": "é"},
        _ORIGIN,
        status=STATUS_ERROR,
        status_message="locked",
        events=(Event("exception", _START + 2_000, {"exception.type": "Busy"}),),
        links=(Link("cd" * 16, "0c" * 8),),
    ),
]
"""A trace with no agent work in it."""


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def lines(documents):
    return "".join(json.dumps(document, ensure_ascii=False) + "\n" for document in documents)


def otlp(spans):
    return message_to_json(encode_spans(spans))


def only_run(source):
    (run,) = read(source.encode() if isinstance(source, str) else source).runs
    return run


def told(run):
    return [(step.agent, step.kind.value, step.content) for step in run.steps]


def command(*arguments, expect=0, env=None):
    """The command line, in this process."""
    result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result
