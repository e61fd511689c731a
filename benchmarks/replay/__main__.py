"""How often the blame is right alone, after `train` on injected faults, and after `--verify`.

    python -m benchmarks.replay [PROGRAM...] [--cases N] [--passing N] [--faults N] [--seed N]
                                [--histories none others twin] [--work FOLDER]

The programs really run and are really replayed; their models are scripted. With --work, a second
start goes on where the first one stopped.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from benchmarks.replay.cases import Recorder
from benchmarks.replay.faults import FAULTS, Model
from benchmarks.replay.forking import forking
from benchmarks.replay.programs import PROGRAMS
from failtrace.app.labelled import stored_cases
from failtrace.app.replay.revision import revised
from failtrace_attributor.learning import Example, Trainer
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_attributor.replay.reading import is_authored
from failtrace_attributor.replay.verification import Verifier
from failtrace_attributor.scoring import Rate
from failtrace_collector.store import open_database
from tests.support.model_server import ModelServer

HISTORIES = {"none": "none", "others": "others: on other tasks", "twin": "twin: also one on the same task"}
TRIALS = 1
"""The scripted models always answer alike, so more trials would only repeat the first."""


def remembered(path, work):
    if not path.exists():
        path.with_suffix(".draft").write_text(json.dumps(work()))
        path.with_suffix(".draft").replace(path)
    return json.loads(path.read_text())


def blame(run, similar, model=None):
    return find_method("auto")(run, Context(similar_runs=similar, model=model))


def verified(recorder, case, similar):
    """The verifier gets the run and the passing runs. Only the scripted model is told of the fault."""
    run, recorder.model.fault = recorder.store.run(case["run"]), case["fault"]
    verifier = Verifier(recorder.replayer(run), blame(run, similar), similar, TRIALS)
    verdict = revised(verifier, verifier.verify())
    tried = verdict.verification.tried
    controls = {trial.when: trial.control_trials for trial in tried}
    return {
        "default": verifier.verdict.when,
        "when": verdict.when,
        "verified": verdict.verified,
        "suspects": len(controls),
        "replays": sum(trial.trials for trial in tried) + sum(controls.values()),
    }


def measure(name, options, folder):
    if not (folder / "cases.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # Half a recording would hold some injections twice.
    folder.mkdir(parents=True, exist_ok=True)
    location, model = str(folder / "runs.duckdb"), Model()
    with (
        ModelServer(model) as server,
        forking(name, server) as command,
        closing(open_database(location)) as store,
    ):
        os.environ.update(server.env, OTEL_SERVICE_NAME=name)
        recorder = Recorder(name, command, model, store)
        sizes = options.seed, options.cases, options.passing, options.faults
        recorded = remembered(folder / "cases.json", lambda: recorder.record(*sizes))
        passing = [store.run(key) for key in recorded["passing"]]
        injected = [
            case for case in stored_cases(store).values() if case.run.replay_of in recorded["passing"]
        ]
        examples = [(Example.of(case, passing), case.label.causes[0].why) for case in injected]
        trainer = Trainer([example for example, _ in examples])

        @cache
        def trained(without):
            return trainer.fit([example for example, why in examples if why != f"injected: {without}"])

        for number, case in enumerate(recorded["cases"]):
            run, kind = store.run(case["run"]), case["fault"]["kind"]
            known = {"none": [], "others": passing, "twin": [store.run(case["twin"]), *passing]}
            results = {
                history: remembered(
                    folder / f"{number}-{history}.json", partial(verified, recorder, case, known[history])
                )
                for history in options.histories
            }
            authored = [step.index for step in run.steps if is_authored(step)]
            yield results | {
                "program": name,
                "kind": kind,
                "truth": case["when"],
                "silent": not any(step.error for step in run.steps),
                "seen": any(why == f"injected: {kind}" for _, why in examples),
                "default": blame(run, passing).when,
                "trained": blame(run, passing, trained(None)).when,
                "left out": blame(run, passing, trained(kind)).when,
                "injected": len(examples),
                "authored": authored,
            }


def share(hits):
    rate = Rate.of(hits)
    return f"{rate.value:.1%} ({rate.right}/{rate.cases}; {rate.low:.0%} to {rate.high:.0%})"


def table(heading, rows):
    print(
        "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (heading, ["---"] * len(heading), *rows))
    )
    print()


def is_proven(case, history):
    return case[history]["verified"] and case[history]["when"] == case["truth"]


def report(cases, histories):
    injected = sum({case["program"]: case["injected"] for case in cases}.values())
    silent = sum(case["silent"] for case in cases)
    print(
        f"{len(cases)} test cases, {silent} with no error in any step; {injected} injected runs to train on."
    )
    chance = statistics.mean(1 / len(case["authored"]) for case in cases)
    constant = sum(
        max(map(truths.count, truths))
        for truths in ([case["truth"] for case in cases if case["program"] == name] for name in PROGRAMS)
        if truths
    )
    print(f"A random agent step is right in {chance:.1%},", end=" ")
    print(f"each program's best constant in {constant / len(cases):.1%}.\n")
    table(
        [
            "Passing runs in the store",
            "Default",
            "After `--verify`",
            "Right and verified",
            "Innocent verified",
            "Median suspects",
            "Median replays",
        ],
        [
            [
                HISTORIES[history],
                share(case[history]["default"] == case["truth"] for case in cases),
                share(case[history]["when"] == case["truth"] for case in cases),
                sum(is_proven(case, history) for case in cases),
                sum(case[history]["verified"] and not is_proven(case, history) for case in cases),
                *(
                    f"{statistics.median(case[history][key] for case in cases):g}"
                    for key in ("suspects", "replays")
                ),
            ]
            for history in histories
        ],
    )
    table(
        ["After `train`", "Exact step"],
        [
            ["Kinds that it saw", share(case["trained"] == case["truth"] for case in cases if case["seen"])],
            ["The case's kind left out", share(case["left out"] == case["truth"] for case in cases)],
        ],
    )
    for key, names in (("kind", FAULTS), ("program", PROGRAMS)):
        groups = {name: [case for case in cases if case[key] == name] for name in names}
        table(
            [
                key.title(),
                "Cases",
                "Default",
                "Trained",
                "Kind left out",
                *(f"Verified: {history}" for history in histories),
            ],
            [
                [
                    name,
                    len(group),
                    sum(case["default"] == case["truth"] for case in group),
                    *(sum(case[how] == case["truth"] for case in group) for how in ("trained", "left out")),
                    *(sum(is_proven(case, history) for case in group) for history in histories),
                ]
                for name, group in groups.items()
                if group
            ],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--cases", type=int, default=34, help="for each program")
    parser.add_argument("--passing", type=int, default=8, help="runs of each program")
    parser.add_argument("--faults", type=int, default=10, help="to inject into each passing run")
    parser.add_argument("--histories", nargs="+", choices=HISTORIES, default=["others", "none"])
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keeps the runs and the results")
    options = parser.parse_args()
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.programs or PROGRAMS:
            print(f"{name} ...", file=sys.stderr)
            folder = (options.work or Path(scratch)) / f"{name}-{options.seed}-{options.cases}"
            cases += measure(name, options, folder)
    report(cases, options.histories)


if __name__ == "__main__":
    main()
