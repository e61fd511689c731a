"""Accuracy, tokens and calls of the judge methods, on real failures that people labelled.

    python -m benchmarks.judges run METHOD RESULTS --judge-command 'CMD'
    python -m benchmarks.judges run METHOD RESULTS --relay FOLDER [--part 1/2]
    python -m benchmarks.judges table RESULTS

docs/benchmarks/judges.md has the method. A stopped run resumes from RESULTS and the relay's replies.
"""

import argparse
import fcntl
import gzip
import json
import os
import random
import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean

from failtrace.core.run import StepKind
from failtrace.core.verdict import Status
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.judge.settings import choose_judge
from failtrace_attributor.scoring import Rate
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.files import read

DATA = Path(os.environ.get("BENCHMARK_DATA", "../shared/data"))
SEED = 1
LONG = 60
METHODS = ("investigate", "all-at-once", "focus", "a2p", "binary-search", "step-by-step")
MANY_CALLS = ("binary-search", "step-by-step")
CONFIDENCES = (0.9, 0.85, 0.8, 0.7, 0.5, 0.0)
SETS = {
    "CaptainAgent": "who-and-when/Algorithm-Generated",
    "Magentic-One": "who-and-when/Hand-Crafted",
    "tau-retail": "agentrx/tau-retail",
    "agenthallu": "real/agenthallu.jsonl.gz",
    "tracewake": "real/tracewake.jsonl.gz",
}
# The set, whether its runs are long, their most characters, how many, and how many for MANY_CALLS.
STRATA = (
    ("CaptainAgent", False, 35_000, 11, 7),
    ("Magentic-One", False, 35_000, 6, 2),
    ("tau-retail", False, 35_000, 7, 2),
    ("agenthallu", False, 35_000, 11, 7),
    ("tracewake", False, 35_000, 5, 2),
    ("Magentic-One", True, 150_000, 9, 0),
    ("tracewake", True, 150_000, 11, 0),
)
# No other key of a record reaches the reader, so that a label or a set's name cannot reach a method.
VISIBLE = ("question", "system_prompt", "history", "ground_truth")


@dataclass(frozen=True)
class Case:
    set: str
    number: int

    @property
    def record(self):
        return records(self.set)[self.number]

    @property
    def long(self):
        return len(self.record["history"]) > LONG

    @property
    def characters(self):
        return len(json.dumps(self.record["history"]))

    @property
    def step(self):
        return int(self.record["mistake_step"])

    @cached_property
    def run(self):
        (run,) = read(
            {key: self.record[key] for key in VISIBLE if key in self.record} | {"is_correct": False}
        ).runs
        if [step.index for step in run.steps] != list(range(len(self.record["history"]))):
            sys.exit(f"the steps of {self} are not numbered as its label counts them")
        return run

    def result_file(self, results, method):
        return results / method / f"{self.set}-{self.number}.json"


@cache
def records(name):
    path = DATA / SETS[name]
    if path.is_dir():
        found = [json.loads(file.read_bytes()) for file in sorted(path.glob("*.json"))]
    else:
        found = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    return [record for record in found if record.get("mistake_step") not in (None, "")]


def cases_of(name):
    return [Case(name, number) for number in range(len(records(name)))]


@cache
def sample():
    """All cases, and the smallest of them for the methods that make many calls. Labels play no part."""
    every, few = [], []
    for name, long, most_characters, count, few_count in STRATA:
        fitting = [
            case for case in cases_of(name) if case.long == long and case.characters <= most_characters
        ]
        drawn = random.Random(f"{SEED} {name} {long}").sample(fitting, count)
        every += drawn
        few += sorted(drawn, key=lambda case: case.characters * len(case.record["history"]))[:few_count]
    return every, few


def run(method, results, command, relay, part):
    number, parts = map(int, part.split("/"))
    cases = sorted(sample()[method in MANY_CALLS], key=lambda case: case.characters)[number - 1 :: parts]
    cases = [case for case in cases if not case.result_file(results, method).exists()]
    runs = [case.run for case in cases]
    (results / method).mkdir(parents=True, exist_ok=True)
    if relay:
        command = open_relay(relay)
    # Through a relay, every case waits for its reply at once, and for as long as it takes.
    at_once = max(len(cases), 1) if relay else 8
    judge = choose_judge(command=command, concurrency=at_once, timeout=86_400, day_budget=None)
    attributor = Attributor(AttributionSettings(method, judge))
    attributor.check()

    def judge_case(case, run):
        verdict = attributor.verdict(run)
        if verdict.status is Status.ERROR:
            print(f"{case}: {verdict.error}", file=sys.stderr)
        else:
            case.result_file(results, method).write_text(json.dumps(verdict.public()))

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(judge_case, cases, runs))


def open_relay(folder):
    """The folder stays locked until this process ends, which tells whoever answers that more may come."""
    folder.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    for prompt in folder.glob("*.prompt"):
        if not prompt.with_suffix(".reply").exists():
            prompt.unlink()
    return shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), str(folder)])


def scored(case, verdict):
    """The agent is right if it is the labelled one, or the one that took the labelled step."""
    agents = {case.record["mistake_agent"].casefold(), case.run.step(case.step).agent.casefold()}
    return {
        **verdict,
        "step_right": verdict["when"] == case.step,
        "agent_right": (verdict["who"] or "").casefold() in agents,
    }


def baselines(cases):
    rows = {"Best constant step": {}, "A random agent step": {}}
    for case in cases:
        others = Counter(other.step for other in cases_of(case.set) if other not in cases)
        actions = [s.index for s in case.run.steps if s.kind not in (StepKind.TASK, StepKind.TOOL_RESULT)]
        guesses = ([others.most_common(1)[0][0]], actions)
        for row, steps in zip(rows.values(), guesses, strict=True):
            scores = [
                scored(case, {"when": step, "who": case.run.step(step).agent})
                for step in steps
                if step in case.run.positions
            ]
            row[case] = {
                key: fmean([one[key] for one in scores] or [0]) for key in ("step_right", "agent_right")
            }
    return rows


def rate(results, key="step_right"):
    """A random step scores its expected number of hits, rounded."""
    if not results:
        return ""
    right = round(sum(result[key] for result in results))
    found = Rate.of(number < right for number in range(len(results)))
    return f"{right}/{found.cases}, {found.value:.0%} ({found.low:.0%}-{found.high:.0%})"


def cost(results):
    usages = [result["usage"] for result in results if "usage" in result]
    if not usages:
        return ["", ""]
    tokens = fmean(usage["input_tokens"] + usage["output_tokens"] for usage in usages)
    return [f"{tokens:,.0f}", f"{fmean(usage['calls'] for usage in usages):.1f}"]


def print_table(title, headings, rows):
    print(f"\n### {title}\n")
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(cells)} |")


def table(results):
    every, few = sample()
    judged = {
        method: {
            case: scored(case, json.loads(file.read_text()))
            for case in every
            if (file := case.result_file(results, method)).exists()
        }
        for method in METHODS
    }
    rows = judged | baselines(every)
    groups = {
        "All runs": every,
        f"Up to {LONG} steps": [case for case in every if not case.long],
        f"Over {LONG} steps": [case for case in every if case.long],
        "The small runs that every method had": few,
    }
    for title, cases in groups.items():
        lines = []
        for name, row in rows.items():
            found = [row[case] for case in cases if case in row]
            if found and (cases is few or name not in MANY_CALLS):
                name += "" if len(found) == len(cases) else " (unfinished)"
                lines.append([name, rate(found), rate(found, "agent_right"), *cost(found)])
        print_table(f"{title} ({len(cases)})", ["Method", "Exact step", "Agent", "Tokens", "Calls"], lines)
    lines = []
    for method, row in judged.items():
        blamed = [result for result in row.values() if result["status"] == Status.BLAMED]
        if blamed:
            lines.append([method, *(rate([r for r in blamed if r["confidence"] >= c]) for c in CONFIDENCES)])
    print_table("Exact step by stated confidence", ["Method", *(f"From {c}" for c in CONFIDENCES)], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="action", required=True)
    running = commands.add_parser("run")
    running.add_argument("method", choices=METHODS)
    running.add_argument("results", type=Path)
    judge = running.add_mutually_exclusive_group(required=True)
    judge.add_argument("--judge-command", dest="command")
    judge.add_argument("--relay", type=Path)
    running.add_argument("--part", default="1/1", help="such as 2/3: the second of three equal parts")
    commands.add_parser("table").add_argument("results", type=Path)
    arguments = vars(parser.parse_args())
    {"run": run, "table": table}[arguments.pop("action")](**arguments)


if __name__ == "__main__":
    main()
