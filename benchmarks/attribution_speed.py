"""The default method's time beside agent-detective's, and how it grows with the length of a run.

    python -m benchmarks.attribution_speed FOLDER [--peer PYTHON]

FOLDER holds Who&When logs; those of 120 steps or more are timed. PYTHON is a Python 3.12 or later with
agent-detective 0.4.1. Each figure is CPU time from a parsed run to its verdict, in a process of its own, with
imports paid for beforehand. No run is analysed twice in one process, so neither tool gains from a cache.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.tool_calls import write_call
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_collector import files

ROUNDS = 3
HOSTILE = {
    "one word": "a",
    "capitals": "A",
    "digits": "1",
    "spaces": " ",
    "line breaks": "\n",
    "joined words": "a-",
    "dotted digits": "1.",
    "grouped digits": "1,000",
    "names": "Aa Bb ",
    "sums": "1 + 2 x 3 = ",
    "times": "10:30 pm 4 May ",
    "conditions": "must not keep only 5 with ",
    "verdicts": "failed approved ",
    "answers": "answer: \\boxed{",
    "fences": "```**",
    "brackets": '[{"a":',
    "errors": "a.Error tool ",
    "many numbers": " ".join(f"{n * 37 + 11} kg," for n in range(300)),
    "many identifiers": " ".join(f"AB-{n * 37 + 1100}" for n in range(300)),
}
OURS = """
import json, sys
from pathlib import Path
from benchmarks.attribution_speed import files, seconds
print(seconds(files.read(Path(json.load(sys.stdin))).runs[0]))
"""
PEER = """
import json, sys, time
from detective_cli import analyze, bundles_from_exports
export = json.load(sys.stdin)
spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
analyze(bundles_from_exports([{"resourceSpans": [{"scopeSpans": [{"spans": spans[:3]}]}]}]), no_judge=True)
bundles = bundles_from_exports([export])
start = time.process_time()
assert analyze(bundles, no_judge=True).graphs
print(time.process_time() - start)
"""


def seconds(run):
    attribute = find_method("auto")
    attribute(replace(run, steps=run.steps[:3]), Context())
    start = time.process_time()
    attribute(run, Context())
    return time.process_time() - start


def agent_spans(run):
    """The run as agent-detective reads one: an AGENT span for each step, whose input is the step before."""

    def span(number, parent, agent, heard, said, length):
        attributes = {"openinference.span.kind": "AGENT", "gen_ai.agent.name": agent}
        attributes |= {"input.value": heard, "output.value": said}
        return {
            "traceId": run.trace_id,
            "spanId": f"{number:016x}",
            "parentSpanId": parent,
            "name": agent,
            "startTimeUnixNano": str((1_750_000_000 + number) * 10**9),
            "endTimeUnixNano": str((1_750_000_000 + number + length) * 10**9),
            "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
        }

    spans = [span(1, "", "team", run.task, run.steps[-1].content, len(run.steps) + 1)]
    for number, (before, step) in enumerate(zip(run.steps, run.steps[1:], strict=False), 2):
        spans.append(span(number, f"{1:016x}", step.agent, before.content, step.content, 1))
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def timed(python, program, given):
    def once():
        done = subprocess.run(
            [python, "-c", program], input=json.dumps(given), capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return float(done.stdout)

    return min(once() for _ in range(ROUNDS))


def joined(runs, length):
    """Real steps, end to end, until there are enough."""
    pool = [step for run in runs for step in run.steps[1:]]
    steps = (replace(pool[n % len(pool)], index=n, depends_on=()) for n in range(length))
    return replace(runs[0], steps=tuple(steps), symptom=None)


def hostile_run(piece, length):
    """A short failed run with the piece repeated in the task, a call, a result, an error and each message."""
    text = (piece * length)[:length]
    steps = (
        Step(0, "user", StepKind.TASK, text),
        Step(1, "a", StepKind.TOOL_CALL, write_call("send", {"from": text, "to": text[1:]}), tool="send"),
        Step(2, "a", StepKind.TOOL_RESULT, text, tool="send"),
        Step(3, "a", StepKind.HANDOFF, f"7 {text}", recipient="b"),
        Step(4, "b", StepKind.TOOL_CALL, write_call("find", text), tool="find"),
        Step(5, "b", StepKind.TOOL_RESULT, text, text, tool="find"),
        Step(6, "b", StepKind.MESSAGE, f"{text} 8"),
    )
    return Run("0" * 32, steps, text, {"a": text}, steps[-1].content, text[: length // 2], Outcome.FAILED)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer")
    options = parser.parse_args()
    runs = {path: files.read(path).runs[0] for path in files.find_files([options.folder])}
    long = {path: run for path, run in runs.items() if len(run.steps) >= 120}
    if not long:
        sys.exit(f"{options.folder} has no run of 120 steps or more")
    ours = median(timed(sys.executable, OURS, str(path)) for path in long)
    print(f"| Median of {len(long)} runs of 120 steps or more | CPU ms |\n|---|---|")
    print(f"| failtrace, default method | {ours * 1000:.0f} |")
    if options.peer:
        theirs = median(timed(options.peer, PEER, agent_spans(run)) for run in long.values())
        print(f"| agent-detective, no judge | {theirs * 1000:.0f} |\n| Ratio | {ours / theirs:.2f} |")
    print("\n| Steps | CPU ms | ms a step |\n|---|---|---|")
    for length in (100, 1000, 10_000):
        spent = seconds(joined(list(long.values()), length)) * 1000
        print(f"| {length:,} | {spent:,.0f} | {spent / length:.2f} |")
    print(f"\n| Characters in each of 7 steps | CPU ms, slowest of {len(HOSTILE)} hostile texts |\n|---|---|")
    for length in (490, 1190, 10_000, 100_000, 1_000_000):
        spent, name = max((seconds(hostile_run(piece, length)), name) for name, piece in HOSTILE.items())
        print(f"| {length:,} | {spent * 1000:,.0f} ({name}) |")


if __name__ == "__main__":
    main()
