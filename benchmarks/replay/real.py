"""Whether `--bisect` agrees with resampling every step, on a real model's own failures.

    python -m benchmarks.replay.real [PROGRAM...] --url URL --model NAME --work FOLDER [--tasks N]

The model is served by Ollama, and must use ChatML. A second start goes on where the first one stopped.
"""

import argparse
import statistics
import string
import sys
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from random import Random

from langgraph.graph import START, MessagesState, StateGraph

import failtrace
from benchmarks.replay.harness import remembered, share, table
from benchmarks.replay.in_process import Function, FunctionModel, bisected
from benchmarks.replay.ollama import Sampler
from failtrace.core.replay import CallKind
from failtrace.core.run import Outcome
from failtrace_attributor.replay.original import cut_at
from failtrace_attributor.replay.trials import chance_of_luck

ATTEMPTS, RESAMPLES, SIGNIFICANT = 8, 100, 0.01
PREAMBLE = [("system", "Answer with the result only."), ("human", "2 + 3"), ("ai", "5")]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def quote(random):
    weeks, rate, voucher = random.randint(2, 4), random.randint(3, 9), random.randint(5, 19)
    steps = {
        "clerk": f"Days in {weeks} weeks",
        "accountant": f"{{}} times {rate}",
        "cashier": f"{{}} less {voucher}",
    }
    task = f"What does parking cost for {weeks} weeks at {rate} a day, with a voucher for {voucher}?"
    return task, weeks * 7 * rate - voucher, steps


def delivery(random):
    day = random.randrange(7)
    steps = {
        "packer": f"The day after {DAYS[day]}",
        "carrier": "Two days after {}",
        "notifier": "The day before {}",
    }
    task = f"An order of {DAYS[day]} ships next day and travels two days. We write the day before. When?"
    return task, DAYS[(day + 2) % 7], steps


def stock(random):
    dozens, sold, returned = random.randint(3, 8), 2 * random.randint(3, 12), random.randint(3, 9)
    steps = {
        "receiver": f"Eggs in {dozens} dozen",
        "seller": f"{{}} eggs, {sold} sold. Left?",
        "splitter": "Half of {}",
        "counter": f"{{}} and {returned} more",
    }
    task = f"Of {dozens} dozen eggs we sell {sold}, give half of the rest away, and get {returned}. How many?"
    return task, (12 * dozens - sold) // 2 + returned, steps


PROGRAMS = {program.__name__: program for program in (quote, delivery, stock)}


def team(model, task, expected, steps):
    """Each agent hears only the one before it."""

    def agent(prompt, state):
        return {"messages": [model.invoke([*PREAMBLE, ("human", prompt.format(state["messages"][-1].text))])]}

    nodes = [(name, partial(agent, prompt)) for name, prompt in steps.items()]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()

    def main():
        with failtrace.run(task=task, expected=str(expected)) as run:
            run.answer(graph.invoke({"messages": [("human", task)]})["messages"][-1].text)

    return Function(main)


def resampled(program, original):
    """The step with the largest fall in the pass rate, if that is beyond chance, and the whole curve."""
    replayer = program.replayer(original)
    calls = [call for call in original.recorded.calls if call.kind is CallKind.MODEL]
    curve = [sum(map(replayer.succeeded, replayer.trials([cut_at(call)] * RESAMPLES))) for call in calls]
    curve.append(0)  # The recording itself fails.
    call, (before, after) = max(
        zip(calls, pairwise(curve), strict=True), key=lambda each: each[1][0] - each[1][1]
    )
    is_real = chance_of_luck(before, RESAMPLES, after, RESAMPLES) <= SIGNIFICANT
    return {"truth": original.recorded.steps_of(call)[0].index if is_real else None, "curve": curve}


def case(program):
    """The first failure in a few attempts, if there is one."""
    for _ in range(ATTEMPTS):
        if (original := program.record()).run.outcome is Outcome.FAILED:
            said = [step.content for step in original.run.steps]
            return bisected(program, original) | resampled(program, original) | {"said": said}
    return None


def report(cases):
    falls = [each for each in cases if each["truth"] is not None]
    flat = [each for each in cases if each["truth"] is None]
    table(
        ["", "Agrees with resampling"],
        [
            ["`--bisect`, all failures", share(each["proven"] == each["truth"] for each in cases)],
            ["`--bisect`, those with a fall", share(each["proven"] == each["truth"] for each in falls)],
            [
                "The step that it names, proven or not",
                share(each["named"] == each["truth"] for each in falls),
            ],
            ["Key-free default", share(each["default"] == each["truth"] for each in falls)],
            ["Always the first step", share(each["truth"] == 1 for each in falls)],
            ["Always the second step", share(each["truth"] == 2 for each in falls)],
            ["Always the last step", share(each["truth"] == each["steps"] - 1 for each in falls)],
            ["A random step", f"{statistics.mean(1 / each['candidates'] for each in falls):.0%}"],
        ],
    )
    print(f"Another step proven: {sum(each['proven'] not in (None, each['truth']) for each in falls)}")
    print(f"With no clear fall: {len(flat)}, of which proven: {sum(bool(each['proven']) for each in flat)}")
    print(f"Median replays: {statistics.median(each['replays'] for each in cases):g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--work", type=Path, required=True, help="keeps the distributions and the results")
    parser.add_argument("--tasks", type=int, default=10, help="for each program")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    dice = Random()
    sampler = Sampler(options.url, options.model, options.work / "tokens.jsonl", dice)
    cases = []
    for number, program in product(range(options.tasks), map(PROGRAMS.get, options.programs or PROGRAMS)):
        dice.seed(name := f"{program.__name__}-{number}")
        tokens, length = (DAYS, 1) if program is delivery else (list(string.digits), 3)
        model = FunctionModel(reply=partial(sampler, tokens=tokens, length=length))
        found = remembered(options.work / f"{name}.json", partial(case, team(model, *program(dice))))
        print(name, found, file=sys.stderr)
        if found and found["said"] not in [each["said"] for each in cases]:
            cases.append(found)
    report(cases)


if __name__ == "__main__":
    main()
