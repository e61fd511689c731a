"""Small GenAI traces, and verdicts on them, for tests of the store."""

import json

from failtrace.core import attributes
from failtrace.core.feedback import FEEDBACK_SCOPE, FEEDBACK_SPAN
from failtrace.core.span import STATUS_ERROR, Batch, Origin, Span
from failtrace.core.verdict import Category, Evidence, Suspect, Verdict

SECOND = 10**9
START = 1_700_000_000 * SECOND


def trace_id(number):
    return f"{number:04x}".ljust(32, "a")


def span_id(number):
    return f"{number:016x}"


def origin(service="shop", **resource):
    return Origin({"service.name": service, **resource}, scope=attributes.SCOPE)


def top(number, outcome=None, task="Quote a trip", name="quote", source=None, **rest):
    values = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name, attributes.TASK: task}
    if outcome:
        values[attributes.REPORTED_OUTCOME] = outcome
    start = START + number * 100 * SECOND
    times = {"start_ns": start, "end_ns": start + 90 * SECOND}
    return Span(
        trace_id(number),
        span_id(1),
        name=f"invoke_workflow {name}",
        attributes=values,
        origin=source or origin(),
        **times | rest,
    )


def turn(number, position, agent, text, error=None, source=None, **extra):
    """What `agent` said, `position` seconds into trace `number`."""
    output = [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
    start = START + (number * 100 + position) * SECOND
    return Span(
        trace_id(number),
        span_id(100 + position),
        span_id(1),
        "chat scripted",
        start,
        start + SECOND // 2,
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.agent.name": agent,
            "gen_ai.output.messages": json.dumps(output),
            **extra,
        },
        source or origin(),
        status=STATUS_ERROR if error else 0,
        status_message=error or "",
    )


def team(number, outcome="failed", source=None, **rest):
    """Step 0 is the task; the planner, the accountant and the writer follow."""
    return Batch(
        [
            top(number, outcome, source=source, **rest),
            turn(number, 10, "planner", "Four nights at 120 EUR.", source=source),
            turn(number, 20, "accountant", "That is 580 EUR.", source=source),
            turn(number, 30, "writer", "Your trip costs 580 EUR.", source=source),
        ]
    )


def chat_turn(number, conversation="chat-1", source=None, **metadata):
    batch = team(number, None, source)
    batch.spans[0].attributes |= {
        attributes.CONVERSATION: conversation,
        attributes.METADATA: json.dumps(metadata),
    }
    return batch


def feedback_span(feedback):
    source = Origin({"service.name": feedback.service}, scope=FEEDBACK_SCOPE)
    times = (feedback.time_ns, feedback.time_ns)
    return Span(trace_id(0xFEED), span_id(1), "", FEEDBACK_SPAN, *times, feedback.attributes(), source)


def settle(database, batch):
    database.add(batch)
    (run_id,) = database.assemble(tuple(batch.trace_ids))
    return run_id


def blame(run, agent="accountant", why="The sum is wrong."):
    step = next(step for step in run.steps if step.agent == agent)
    suspect = Suspect.at(step, 0.7, cause=True, evidence=[Evidence("sum", step.index, step.content)])
    return Verdict.blaming(run, [suspect], method="test", why=why, category=Category.WRONG_CALCULATION)


def work_off(database):
    """Give every queued run a verdict, and return their ids."""
    done = []
    while job := database.claim(60):
        assert database.finish(job, blame(database.run(job.trace_id)))
        done.append(job.trace_id)
    return done
