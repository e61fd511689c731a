"""A travel shop's runs, stored as spans, with verdicts that the tests choose."""

import json
from dataclasses import dataclass, replace
from itertools import count

from failtrace.core.span import Batch
from failtrace.core.tally import Example, PatternTally, Tally
from failtrace.core.verdict import Category, Certainty, Suspect, Verdict
from tests.support import stored

TEAM = ("planner", "researcher", "accountant", "writer")
HOSTILE = (
    '<img src=x onerror="hit=1">`|\\|{who}\x1b[2J\u202e[a](b)\n\n# </text></title><script>hit=1</script>'
    "<b id=injected>\x07"
)
_numbers = count(1)


@dataclass(frozen=True)
class Fault:
    who: str
    category: Category
    why: str
    """`{n}` differs from run to run."""
    tool: str | None = None
    blamed: str = "tool_call"
    """The kind of the blamed step, if there is a tool."""
    error: str | None = None
    certainty: Certainty = Certainty.FIRM


SUM = Fault("accountant", Category.WRONG_CALCULATION, "accountant arrived at {n}, but 4 * 120 is 480.")
TIMEOUT = Fault(
    "researcher",
    Category.TOOL_FAILURE,
    "researcher got no answer from search: it failed with TimeoutError: timed out after {n} ms.",
    "search",
    "tool_result",
    "TimeoutError: timed out",
)
ROUTE = Fault("planner", Category.WRONG_HANDOFF, "planner sent order {n} on, though the task is a refund.")
WRITERS_SUM = replace(SUM, who="writer", why=SUM.why.replace("accountant", "writer"))


def spans_of(number, outcome, *, team=TEAM, fault=None, tokens=100, at_ns=None, service="shop", **resource):
    source = stored.origin(service, **resource)
    spans = [stored.top(number, outcome, source=source)]
    for position, agent in enumerate(team, 1):
        usage = {"gen_ai.usage.input_tokens": tokens} if position == 1 else {}
        spans.append(stored.turn(number, 10 * position, agent, f"Turn {position}.", source=source, **usage))
        if fault and fault.tool and agent == fault.who:
            call = {"operation.name": "execute_tool", "agent.name": agent, "tool.name": fault.tool}
            call |= {"tool.call.arguments": json.dumps({"city": "Graz"}), "tool.call.result": "nothing"}
            attributes = {f"gen_ai.{key}": value for key, value in call.items()}
            turn = stored.turn(number, 10 * position - 1, agent, "", fault.error, source=source)
            spans.append(replace(turn, name=f"execute_tool {fault.tool}", attributes=attributes))
    shift = 0 if at_ns is None else at_ns - spans[0].start_ns
    return [replace(span, start_ns=span.start_ns + shift, end_ns=span.end_ns + shift) for span in spans]


def verdict_of(run, fault, number=0):
    kind = fault.blamed if fault.tool else "message"
    step = next(step for step in run.steps if (step.agent, step.kind) == (fault.who, kind))
    why = fault.why.replace("{n}", str(500 + number))
    fields = {"why": why, "category": fault.category, "certainty": fault.certainty}
    return Verdict.blaming(run, [Suspect.at(step, 0.8)], method="test", **fields)


def tally_of(runs, counts):
    """What a store would count, for tests of the statistics alone."""
    patterns = []
    for fault, number in counts.items():
        about = repr(fault), fault.who, fault.tool, fault.category, fault.why
        example = Example("0" * 32, 1, fault.why, "shop", "")
        patterns.append(PatternTally(*about, (example,), number, 0, 0, 0, 0, 0, (), error=fault.error))
    return Tally(runs, sum(counts.values()), patterns=tuple(patterns))


def add(store, faults, version="1.0", **options):
    """A run for each fault, in this order; None passes. Returns their ids."""
    numbers = [next(_numbers) for _ in faults]
    options["service.version"] = version
    spans = [
        span
        for number, fault in zip(numbers, faults, strict=True)
        for span in spans_of(number, "failed" if fault else "passed", fault=fault, **options)
    ]
    store.add(Batch(spans))
    ids = list(map(stored.trace_id, numbers))
    store.assemble(tuple(ids))
    for number, key, fault in zip(numbers, ids, faults, strict=True):
        if fault:
            store.save_verdict(verdict_of(store.run(key), fault, number))
    return ids


def add_hostile(store):
    """Markup in every field that a report shows, in a fault that moves. Returns the two versions."""
    team, versions = (f"{HOSTILE} 1", f"{HOSTILE} 2"), (f"{HOSTILE} a", f"{HOSTILE} b")
    for who, version in zip(team, versions, strict=True):
        add(store, [Fault(who, Category.OTHER, HOSTILE, HOSTILE)] * 8, version, team=team, service=HOSTILE)
    return versions
