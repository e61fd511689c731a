"""The key-free methods on every set: accuracy beside chance, and accuracy against coverage.

    python -m benchmarks.accuracy PATH... [--replays FOLDER] [--fit]

Each PATH is a folder that `failtrace bench` can score. The written runs in tests/evidence and the programs in
unseen_apps.py are added. `--fit` prints the constants for attributor/evidence/calibration.py instead.
"""

import argparse
import itertools
import json
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from benchmarks import unseen_apps
from benchmarks.contrast import percent, record
from failtrace.app.labelled import file_sets, without_expected
from failtrace.core.run import Outcome, Run, StepKind, Symptom, SymptomKind
from failtrace_attributor.evidence import analyse
from failtrace_attributor.evidence.calibration import Calibration, confidences
from failtrace_collector.client.connect import connect
from tests.support.scripts import as_traced, faults, scenarios

THRESHOLDS = (0.3, 0.5, 0.8)


@dataclass(frozen=True)
class Example:
    run: Run
    right: set[int]
    similar: tuple[Run, ...] = ()


def labelled(paths):
    sets = file_sets(paths, lambda warning: print(warning, file=sys.stderr))
    return {
        name: [Example(case.run, {cause.when for cause in case.label.causes}) for case in cases.values()]
        for name, cases in sets.items()
    }


def written(name):
    return [Example(as_traced(s, s.expected), set(faults(s.script))) for s in scenarios(name)]


def traced(apps, name):
    """One run for each fault, so that the cases are as independent as the intervals take them to be."""
    recorded = [(tuple(passed), failed) for passed, failed in (record(app, repeats=1) for app in apps)]
    examples = [Example(run, {when}, passed) for passed, failed in recorded for run, when in failed]
    return _with_and_without_contrast(name, examples)


def replayed(folder):
    """The failed runs that `python -m benchmarks.replay --work FOLDER` left there."""
    examples = []
    for listing in sorted(folder.glob("*/cases.json")):
        recorded = json.loads(listing.read_text())
        with connect(str(listing.with_name("runs.duckdb"))) as store:
            passed = tuple(map(store.run, recorded["passing"]))
            examples += [Example(store.run(c["run"]), {c["when"]}, passed) for c in recorded["cases"]]
    return _with_and_without_contrast("replay programs", examples)


def _with_and_without_contrast(name, examples):
    return {name: [replace(example, similar=()) for example in examples], f"{name}, contrast": examples}


def marked_failed(run):
    """Without the expected answer, but with a person's word that the run failed."""
    run = without_expected(run)
    told = Symptom(SymptomKind.REPORTED, "marked as failed", run.steps[-1].index)
    return run if run.outcome is Outcome.FAILED else replace(run, outcome=Outcome.FAILED, symptom=told)


def conditions(examples):
    yield "shown", examples
    if any(example.run.expected for example in examples):
        yield "hidden, marked failed", [replace(e, run=marked_failed(e.run)) for e in examples]
        if any(without_expected(example.run).outcome is not Outcome.FAILED for example in examples):
            yield "hidden", [replace(e, run=without_expected(e.run)) for e in examples]


def chance(example):
    """Of a random agent step, worked out and not drawn."""
    acts = [s.index for s in example.run.steps if s.kind not in (StepKind.TASK, StepKind.TOOL_RESULT)]
    return len(example.right.intersection(acts)) / max(len(acts), 1)


def report(sets):
    accuracy = ["| Set | Answer | Cases | Blamed step | First suspect | Top 3 | Random agent step |"]
    heads = " | ".join(f"From {threshold}" for threshold in THRESHOLDS)
    coverage = [f"| Set | Answer | Mean confidence | All verdicts | {heads} |"]
    for table in (accuracy, coverage):
        table.append("|---" * (table[0].count("|") - 1) + "|")
    for name, examples in sets.items():
        for condition, cases in conditions(examples):
            verdicts = [(analyse(e.run, e.similar).verdict(""), e.right) for e in cases]
            ranks = [[s.when in right for s in verdict.suspects] for verdict, right in verdicts]
            given = [(v.confidence, v.when in right) for v, right in verdicts if v.when is not None]
            blamed = percent(verdict.when in right for verdict, right in verdicts)
            tops = " | ".join(f"{fmean(any(rank[:n]) for rank in ranks):.0%}" for n in (1, 3))
            luck = fmean(map(chance, cases))
            accuracy.append(f"| {name} | {condition} | {len(cases)} | {blamed} | {tops} | {luck:.0%} |")
            bands = ([hit for sure, hit in given if sure >= least] for least in (0, *THRESHOLDS))
            cells = (
                f"{sum(band)}/{len(band)} on {len(band) / len(cases):.0%}" if band else "none"
                for band in bands
            )
            mean = fmean([sure for sure, _ in given] or [0])
            coverage.append(f"| {name} | {condition} | {mean:.2f} | {' | '.join(cells)} |")
    print("\n".join([*accuracy, "", *coverage]))


def false_blame(sets):
    """How often a sound run is blamed when nothing says how it went."""
    sound = {"written sound runs": [(s.run(), ()) for s in scenarios("sound_runs")]}
    for name, examples in sets.items():
        if programs := {id(e.similar): e.similar for e in examples if e.similar}.values():
            runs = [(run, tuple(r for r in passed if r is not run)) for passed in programs for run in passed]
            sound |= {name.removesuffix(", contrast"): [(run, ()) for run, _ in runs], name: runs}
    print("\n| Sound runs | Runs | Blamed | From 0.5 |\n|---|---|---|---|")
    for name, runs in sound.items():
        unknown = {"outcome": Outcome.UNKNOWN, "symptom": None, "expected": None}
        verdicts = [analyse(replace(run, **unknown), similar).verdict("") for run, similar in runs]
        blamed = [verdict.confidence for verdict in verdicts if verdict.when is not None]
        print(f"| {name} | {len(runs)} | {len(blamed)} | {sum(sure >= 0.5 for sure in blamed)} |")


def fit(sets):
    """The constants under which the first suspects' hits and misses are likeliest."""
    observed = []
    for examples in sets.values():
        for _, cases in conditions(examples):
            for example in cases:
                found = analyse(example.run, example.similar)
                if found.conclusive:
                    observed.append((found.scores, found.case.plain, found.suspects[0].when in example.right))

    def loss(calibration):
        firsts = ((confidences(scores, plain, calibration)[0], hit) for scores, plain, hit in observed)
        return -sum(math.log(sure if hit else 1 - sure) for sure, hit in firsts)

    # The written runs share an author with the rules, so they may not take `unseen` below 0.2.
    grid = itertools.product(
        (0.7, 0.85, 1.0, 1.15), (0.2, 0.35, 0.5), (0.5, 1.0, 1.5, 2.0), (0, 0.3, 0.6, 1.0)
    )
    print(min(itertools.starmap(Calibration, grid), key=loss))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--replays", type=Path, help="a --work folder of benchmarks.replay")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    sets = labelled(options.paths) | {"written runs": written("calibration_faults")}
    if options.fit:
        fit(sets)
    else:
        sets |= {
            "terse runs, tuning": written("terse_faults"),
            "terse runs, held out": written("held_out_faults"),
        }
        sets |= traced(unseen_apps.FAULTS, "unseen apps")
        sets |= replayed(options.replays) if options.replays else {}
        report(sets)
        false_blame(sets)


if __name__ == "__main__":
    main()
