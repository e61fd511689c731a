"""How much of a run `focus` sends, and how often the labelled step is in the part that it sends whole.

    python -m benchmarks.focus FOLDER...

Both are read off the prompts that reach a local server. That server is scripted and blames nobody, so
nothing here measures a judge's accuracy.
"""

import re
import sys
from pathlib import Path
from statistics import fmean

from failtrace.app.labelled import file_sets
from failtrace_attributor.judge import Judge, JudgeSettings
from failtrace_attributor.judge.exchange import estimate_tokens
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_attributor.scoring import Rate
from tests.support.model_server import ModelServer


def prompt_of(method, run, judge):
    return find_method(method)(run, Context(judge)).exchanges[0].prompt


def shown_in_full(prompt):
    blocks = dict(re.findall(r"^<step>Step (\d+),(.*?)^</step>$", prompt, re.DOTALL | re.MULTILINE))
    return {int(index) for index, body in blocks.items() if "[... shortened ...]" not in body}


def percent(outcomes):
    rate = Rate.of(outcomes)
    return f"{rate.right}/{rate.cases}, {rate.value:.0%} ({rate.low:.0%}-{rate.high:.0%})"


def measure(cases, judge):
    whole, focused, steps, in_focus, in_start = [], [], [], [], []
    for case in cases:
        whole.append(estimate_tokens(prompt_of("all-at-once", case.run, judge)))
        prompt = prompt_of("focus", case.run, judge)
        shown, labelled = shown_in_full(prompt), case.label.causes[0].when
        focused.append(estimate_tokens(prompt))
        steps.append(len(shown))
        in_focus.append(labelled in shown)
        in_start.append(labelled in {step.index for step in case.run.steps[: len(shown)]})
    return [
        f"{fmean(whole):,.0f}",
        f"{fmean(focused):,.0f} ({sum(focused) / sum(whole):.0%})",
        f"{fmean(steps):.1f} of {fmean(len(case.run.steps) for case in cases):.1f}",
        percent(in_focus),
        percent(in_start),
    ]


def main(paths):
    print("| Set | `all-at-once` tokens | `focus` tokens | Steps in full ", end="")
    print("| Label among them | Label among as many from the start |")
    print("|---|---:|---:|---:|---:|---:|")
    with ModelServer(lambda request: '{"agent": "none"}') as server:
        judge = Judge(JudgeSettings("scripted", server.url, day_budget=None))
        for name, cases in file_sets(paths, lambda warning: print(warning, file=sys.stderr)).items():
            print(f"| {' | '.join([name, *measure(list(cases.values()), judge)])} |")


if __name__ == "__main__":
    main(
        [
            Path(argument)
            for argument in sys.argv[1:] or ["../shared/data/who-and-when", "../shared/data/agentrx"]
        ]
    )
