"""Small runs written as a script, a step to a line.

    task: What do 4 nights cost?
    finder> hotel_rate({"city": "Lisbon"})     a tool call
    = 120 EUR                                  its result
    ! TimeoutError: no reply                   or its error
    finder: It is 120 EUR.                     a message
    boss -> finder: Look it up.                a hand-off
    writer! KeyError: 'total'                  an agent that crashed

A leading `*` marks the step that is at fault.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from failtrace.core.outcome import decide
from failtrace.core.run import Outcome, Run, Step, StepKind, Symptom, SymptomKind

TUNED_ON = (
    "planted_faults",
    "varied_faults",
    "wordy_faults",
    "broken_runs",
    "team_faults",
    "terse_faults",
    "long_faults",
)
HELD_OUT = ("calibration_faults", "held_out_faults")
_LINE = re.compile(r"(\w+)(?: -> (\w+))?([:>!]) ?(.*)")


def lines_of(script):
    return [line.strip() for line in script.strip().splitlines()]


def faults(script):
    return [index for index, line in enumerate(lines_of(script)) if line.startswith("*")]


def scripted(script, expected=None, symptom=None, outcome=Outcome.FAILED, **rest):
    steps, calls = [], []
    for index, line in enumerate(lines_of(script)):
        line = line.removeprefix("*").replace("\\n", "\n")
        common = {"span_id": f"{index:016x}", "depends_on": (index - 1,) if index else ()}
        if line[0] in "=!":
            call, text = calls.pop(), line[2:]
            common |= {"tool": call.tool, "call_id": call.call_id, "error": text if line[0] == "!" else None}
            steps.append(Step(index, call.agent, StepKind.TOOL_RESULT, text, **common))
            continue
        match = _LINE.match(line)
        agent, recipient, mark, text = *match.groups()[:3], line[match.start(4) :]
        if agent == "task":
            steps.append(Step(index, "user", StepKind.TASK, text, **common))
        elif mark == ">":
            tool = text.partition("(")[0]
            calls.append(
                Step(index, agent, StepKind.TOOL_CALL, text, tool=tool, call_id=str(index), **common)
            )
            steps.append(calls[-1])
        elif mark == "!":
            steps.append(Step(index, agent, StepKind.MESSAGE, "", error=text, **common))
        else:
            kind = StepKind.HANDOFF if recipient else StepKind.MESSAGE
            steps.append(Step(index, agent, kind, text, recipient=recipient, **common))
    last = steps[-1]
    kind = symptom or (
        SymptomKind.ERROR if last.error else SymptomKind.WRONG_ANSWER if expected else SymptomKind.REPORTED
    )
    return Run(
        "0" * 32,
        tuple(steps),
        task=steps[0].content if steps[0].kind is StepKind.TASK else "",
        answer=last.content if last.kind is StepKind.MESSAGE and not last.error else None,
        expected=expected,
        outcome=outcome,
        symptom=Symptom(kind, last.error or "failed", last.index) if outcome is Outcome.FAILED else None,
        **rest,
    )


@dataclass(frozen=True)
class Scenario:
    name: str
    script: str
    category: str | None = None
    expected: str | None = None
    symptom: str | None = None

    def run(self, **changes):
        settings = {"expected": self.expected, "symptom": self.symptom and SymptomKind(self.symptom)}
        return scripted(self.script, **settings | changes)


def as_traced(scenario, expected):
    """The run as a trace shows it, with no word from a person: its outcome is left to the rules."""
    run = scenario.run(expected=expected)
    if not scenario.symptom and run.symptom.kind is not SymptomKind.ERROR:
        run = replace(run, outcome=Outcome.UNKNOWN, symptom=None)
    return decide(run)


def scenarios(name):
    """The scripts in tests/evidence/NAME.txt, each under `## name | category | expected | symptom`."""
    found = []
    for block in (Path(__file__).parents[1] / "evidence" / f"{name}.txt").read_text().split("\n## ")[1:]:
        heading, script = block.split("\n", 1)
        title, *rest = heading.split(" | ")
        found.append(Scenario(title, script, *(None if part == "-" else part for part in rest)))
    return found
