"""How often `--verify` proves the guilty step, with no judge.

    python -m benchmarks.replay.verify [PROGRAM...] [--cases N] [--passing N] [--seed N]
                                       [--histories none others twin] [--work FOLDER]

The programs really run and are really replayed; their models are scripted. With --work, a second
start goes on where the first one stopped.
"""

import argparse
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.replay.cases import Recorder
from benchmarks.replay.faults import FAULTS, Model
from benchmarks.replay.harness import program, remembered, replayer_for, share, table
from benchmarks.replay.programs import PROGRAMS
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_attributor.replay.step_inputs import is_authored
from failtrace_attributor.replay.verification import Verifier
from tests.support.model_server import ModelServer

HISTORIES = {"none": "None", "others": "On other tasks", "twin": "Also one on the same task"}
TRIALS = 1
"""The scripted models always answer alike, so more trials would only repeat the first."""


def verified(recorder, case, similar):
    """The verifier gets the run and the passing runs. Only the scripted model is told of the fault."""
    run, recorder.model.fault = recorder.store.run(case["run"]), case["fault"]
    os.environ.update(TASK=run.task, EXPECTED=run.expected)
    default = find_method("auto")(run, Context(similar_runs=similar))
    replayer = replayer_for(recorder.command, recorder.store, run.trace_id, max_model_calls=50)
    verifier = Verifier(replayer, default, similar, TRIALS)
    verifier.search()
    verdict = verifier.verdict()
    return {
        "default": default.when,
        "when": verdict.when,
        "verified": verdict.verified,
        "replays": replayer.replays,
    }


def measure(name, options, folder):
    model = Model()
    with ModelServer(model) as server, program("programs", name, folder) as (command, store):
        os.environ.update(server.env)
        recorder = Recorder(name, command, model, store)
        sizes = options.seed, options.cases, options.passing
        recorded = remembered(folder / "cases.json", lambda: recorder.record(*sizes))
        passing = [store.run(key) for key in recorded["passing"]]
        for number, case in enumerate(recorded["cases"]):
            known = {"none": [], "others": passing, "twin": [store.run(case["twin"]), *passing]}
            results = {
                history: remembered(
                    folder / f"{number}-{history}.json", partial(verified, recorder, case, known[history])
                )
                for history in options.histories
            }
            authored = sum(map(is_authored, store.run(case["run"]).steps))
            yield results | {"kind": case["fault"]["kind"], "truth": case["when"], "authored": authored}


def is_proven(case, history):
    return case[history]["verified"] and case[history]["when"] == case["truth"]


def report(cases, histories):
    print(f"A random agent step is right in {statistics.mean(1 / case['authored'] for case in cases):.0%}.\n")
    table(
        [
            "Passing runs in the store",
            "Default is right",
            "Right step proven",
            "Wrong step proven",
            "Median replays",
        ],
        [
            [
                HISTORIES[history],
                share(case[history]["default"] == case["truth"] for case in cases),
                share(is_proven(case, history) for case in cases),
                sum(case[history]["verified"] and not is_proven(case, history) for case in cases),
                f"{statistics.median(case[history]['replays'] for case in cases):g}",
            ]
            for history in histories
        ],
    )
    groups = {kind: [case for case in cases if case["kind"] == kind] for kind in FAULTS}
    table(
        ["Kind", "Cases", *(f"Proven: {history}" for history in histories)],
        [
            [kind, len(group), *(sum(is_proven(case, history) for case in group) for history in histories)]
            for kind, group in groups.items()
            if group
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--cases", type=int, default=8, help="for each program")
    parser.add_argument("--passing", type=int, default=8, help="runs of each program")
    parser.add_argument("--histories", nargs="+", choices=HISTORIES, default=["others", "none"])
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--work", type=Path, help="keeps the runs and the results")
    options = parser.parse_args()
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.programs or PROGRAMS:
            print(f"{name} ...", file=sys.stderr)
            folder = (options.work or Path(scratch)) / f"{name}-{options.seed}-{options.cases}"
            cases += measure(name, options, folder)
    report(cases, options.histories)


if __name__ == "__main__":
    main()
