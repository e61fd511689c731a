"""Records one program's passing runs and its test cases."""

import re
from itertools import cycle
from random import Random

from benchmarks.replay.faults import FAULTS, faulty_reply
from benchmarks.replay.harness import record
from benchmarks.replay.models import task_for
from failtrace.core.run import Mark, Outcome
from failtrace_attributor.replay.step_inputs import is_authored

_ATTEMPTS = 4


class Recorder:
    def __init__(self, name, command, model, store):
        self.name, self.command, self.model = name, command, model
        self.store = store

    def record(self, seed, count, sound):
        """The ids of the passing runs, and the test cases. No task serves for both, or twice."""
        random, tasks = Random(f"{self.name} {seed}"), {}
        while len(tasks) < sound + count:
            tasks[task_for(self.name, random)] = None
        tasks = list(tasks)
        passing = [self._sound_run(task)[0] for task in tasks[:sound]]
        kinds = cycle(random.sample(list(FAULTS), len(FAULTS)))
        cases = [self._case(task, kinds, random) for task in tasks[sound:]]
        return {"passing": [run.trace_id for run in passing], "cases": cases}

    def _run(self, fault, task, expected=""):
        self.model.fault, self.model.views = fault, []
        return record(self.command, self.store, TASK=task, EXPECTED=expected)

    def _sound_run(self, task):
        """The expected answer is the amount that the model gives when it has no fault."""
        run = self._run(None, task)
        self.store.mark(run.trace_id, Mark(Outcome.UNKNOWN, re.search(r"[\d.]+ (EUR|USD)", run.answer)[0]))
        return self.store.run(run.trace_id), self.model.views

    def _case(self, task, kinds, random):
        twin, views = self._sound_run(task)
        views.sort(key=lambda view: (view.agent, len(view.results)))
        for kind in kinds:
            for _ in range(_ATTEMPTS):
                faults = [
                    {"kind": kind, "agent": view.agent, "turn": len(view.results), "seed": random.random()}
                    for view in views
                ]
                faults = [
                    fault for fault, view in zip(faults, views, strict=True) if faulty_reply(view, fault)
                ]
                if not faults:
                    break
                run = self._run(fault := random.choice(faults), task, twin.expected)
                if run.outcome is Outcome.FAILED:
                    own = [step for step in run.steps if step.agent == fault["agent"] and is_authored(step)]
                    when = own[fault["turn"]].index
                    return {"run": run.trace_id, "twin": twin.trace_id, "fault": fault, "when": when}
        raise AssertionError("the kinds go round for ever")
