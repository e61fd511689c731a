"""How often `--bisect` proves the guilty step, and in how many replays.

    python -m benchmarks.replay.bisect [--cases N] [--seed N] [--work FOLDER]

The model is scripted and sampled. With --work, a second start goes on where the first one stopped.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random

from benchmarks.replay.harness import remembered, share, table
from benchmarks.replay.in_process import bisected
from benchmarks.replay.sampled_programs import PROGRAMS, Model, build
from failtrace.core.run import Outcome

STEPS, SLIP_RATES = (10, 60), (0.2, 0.6)


def case(name, random):
    """The first failure with one mistake. Only the scripted model knows where that is."""
    script = Model(random, random.uniform(*SLIP_RATES))
    program = build(PROGRAMS[name](random.randint(*STEPS)), script)
    while (original := program.record()).run.outcome is not Outcome.FAILED or len(script.slips) != 1:
        pass
    (truth,) = (step.index for step in original.run.steps if (step.agent, step.content) in script.slips)
    return bisected(program, original) | {"program": name, "truth": truth, "slip_rate": script.slip_rate}


def row(title, cases):
    replays = [each["replays"] for each in cases]
    return [
        title,
        share(each["proven"] == each["truth"] for each in cases),
        sum(each["proven"] not in (None, each["truth"]) for each in cases),
        f"{statistics.median(replays):g}",
        max(replays),
        f"{statistics.median(each['model_calls'] for each in cases):g}",
    ]


def report(cases):
    groups = {"All": cases}
    for low, high in ((10, 24), (25, 42), (43, 60)):
        groups[f"{low} to {high} steps"] = [each for each in cases if low <= each["steps"] <= high]
    groups["Errs in 20% to 40%"] = [each for each in cases if each["slip_rate"] < 0.4]
    groups["Errs in 40% to 60%"] = [each for each in cases if each["slip_rate"] >= 0.4]
    groups |= {f"`{name}`": [each for each in cases if each["program"] == name] for name in PROGRAMS}
    heading = [
        "Runs",
        "Right step proven",
        "Wrong step proven",
        "Median replays",
        "Most",
        "Median model calls",
    ]
    table(heading, [row(title, group) for title, group in groups.items() if group])
    print(f"The key-free default is right in {share(each['default'] == each['truth'] for each in cases)}.")
    print(f"A random model call is right in {statistics.mean(1 / each['candidates'] for each in cases):.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, help="keeps the results")
    options = parser.parse_args()
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for number, name in enumerate(islice(cycle(PROGRAMS), options.cases)):
            key = f"{options.seed}-{number}"
            cases.append(remembered(folder / f"{key}.json", partial(case, name, Random(key))))
            print(cases[-1], file=sys.stderr)
    report(cases)


if __name__ == "__main__":
    main()
