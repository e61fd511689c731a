"""Runs with a planted fault and no real model: written scripts, traced programs and the OTLP captures."""

import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import failtrace
from benchmarks.real_runs import DATA, Case
from failtrace.app.labelled import file_sets
from failtrace.core.run import Outcome
from failtrace_collector.client.connect import connect
from failtrace_collector.client.spool import collect
from tests.support.scripts import as_traced, faults, scenarios

SCRIPTED = "scripted"


def written(*names: str) -> list[Case]:
    found = (scenario for name in names for scenario in scenarios(name))
    return [Case(as_traced(s, s.expected), SCRIPTED, frozenset(faults(s.script)), s.name) for s in found]


def captures() -> list[Case]:
    (cases,) = file_sets([DATA / "captures"], lambda warning: None).values()
    return [
        Case(case.run, SCRIPTED, frozenset(cause.when for cause in case.label.causes), name)
        for name, case in cases.items()
    ]


def traced(app, planted: dict, passing: int = 20) -> list[Case]:
    """Run the program over OTLP, once with each fault. `planted` gives each one's agent, kind and tool."""
    random = Random(app.__name__)
    plan = [None] * passing + list(planted)
    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder, "runs.duckdb"))
        with collect(location) as collection:
            failtrace.instrument(endpoint=collection.endpoint)
            for fault in plan:
                with suppress(ConnectionError, RuntimeError, ValueError):  # Some faults end in a crash.
                    app(random, fault)
            failtrace.uninstrument()
        with connect(location) as store:
            runs = sorted(map(store.run, store.assemble(collection.trace_ids)), key=lambda run: run.start_ns)
    passed, cases = tuple(runs[:passing]), []
    assert not any(run.outcome is Outcome.FAILED for run in passed)
    for (fault, place), run in zip(planted.items(), runs[passing:], strict=True):
        when = next(step.index for step in run.steps if (step.agent, step.kind, step.tool) == place)
        cases.append(Case(run, SCRIPTED, frozenset([when]), fault, similar=passed))
    return cases
