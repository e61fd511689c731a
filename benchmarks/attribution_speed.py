"""The default method's CPU time on real runs, and how it grows with a run's length.

python -m benchmarks.attribution_speed
"""

import time
from dataclasses import replace
from statistics import median

from benchmarks.real_runs import LABELLED_BY_PEOPLE, real_set
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.tool_calls import write_call
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method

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


def seconds(run):
    attribute = find_method("auto")
    attribute(replace(run, steps=run.steps[:3]), Context())
    start = time.process_time()
    attribute(run, Context())
    return time.process_time() - start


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
    print("| Set | Median CPU ms | Slowest |\n|---|---|---|")
    for name in LABELLED_BY_PEOPLE:
        spent = [1000 * seconds(case.run) for case in real_set(name)]
        print(f"| {name} | {median(spent):.0f} | {max(spent):.0f} |")
    long = [case.run for case in real_set("Who&When HC")]
    print("\n| Steps | CPU ms | ms a step |\n|---|---|---|")
    for length in (100, 1000, 10_000):
        spent = seconds(joined(long, length)) * 1000
        print(f"| {length:,} | {spent:,.0f} | {spent / length:.2f} |")
    print(f"\n| Characters in each of 7 steps | CPU ms, slowest of {len(HOSTILE)} hostile texts |\n|---|---|")
    for length in (3000, 1_000_000):
        spent, name = max((seconds(hostile_run(piece, length)), name) for name, piece in HOSTILE.items())
        print(f"| {length:,} | {spent * 1000:,.0f} ({name}) |")


if __name__ == "__main__":
    main()
