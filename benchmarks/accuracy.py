"""The key-free methods on real and scripted runs, and the fit of their table of weights.

    python -m benchmarks.accuracy [--fit | --ablate]

Each real run is ranked by weights that were fitted without its system. `--fit` fits to every system and
rewrites the shipped table. `--ablate` shows what each rule is worth on runs that it was not written for.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from statistics import fmean

from benchmarks import contrast_apps, unseen_apps
from benchmarks.real_runs import LABELLED_BY_PEOPLE, LABELLED_BY_SCRIPT, SETS, Case, real_set
from benchmarks.scripted_runs import SCRIPTED, captures, traced, written
from failtrace.core.outcome import without_expected
from failtrace.core.run import Outcome, StepKind
from failtrace.core.verdict import Certainty, Verdict
from failtrace_attributor.evidence import Analysis, analyse
from failtrace_attributor.evidence.graph import Role
from failtrace_attributor.evidence.ranking import WEIGHTS_FILE
from failtrace_attributor.learning.ranker import Candidates, Dataset, RankingExample
from failtrace_attributor.scoring import Rate
from tests.support.scripts import HELD_OUT, TUNED_ON

FITTED_ON = {
    "Who&When AG": 60,
    "Who&When HC": 35,
    "agentrx-magentic": 25,
    "tau-retail": 30,
    "agenthallu": 60,
    "tracewake": 60,
    "tau-airline": 15,
    "tau2": 5,
    "sentinel-organic": 15,
    "written": 200,
    "programs, contrast": 30,
}
"""How many runs each set counts as. Systems count about alike, and labels by script count little."""
PENALTY = 3.0
FINDING_SCALE = 2.0
"""Findings are rare, so they are fitted at this many times their size, which penalises them less."""
SIMILAR_RUNS = 20

Scored = list[tuple[Case, Analysis]]


def all_sets() -> dict[str, list[Case]]:
    sets = {name: real_set(name) for name in SETS}
    sets |= {"captures": captures(), "written": written(*TUNED_ON), "written, held out": written(*HELD_OUT)}
    for name, module in (("programs", contrast_apps), ("programs, held out", unseen_apps)):
        cases = [case for app, planted in module.FAULTS.items() for case in traced(app, planted)]
        sets |= {name: [replace(case, similar=()) for case in cases], f"{name}, contrast": cases}
    return sets


def analysed(cases: Iterable[Case]) -> Scored:
    return [(case, analyse(case.run, case.similar)) for case in cases]


def scale(feature: str) -> float:
    return FINDING_SCALE if feature.startswith(("rule:", "findings:")) else 1.0


class Scorer:
    """Gives verdicts with weights that never saw the run's system."""

    def __init__(self, labelled: Mapping[str, Scored]) -> None:
        self._labelled = labelled
        self.weights, self._verdict = cache(self._fit), cache(self._reweighed)

    def _fit(self, left_out: str = "") -> dict[str, float]:
        examples = []
        for name, worth in FITTED_ON.items():
            for case, analysis in self._labelled[name]:
                features = analysis.features
                right = frozenset(at for at, index in enumerate(features) if index in case.right)
                if right and case.system != left_out:
                    rows = [{n: value * scale(n) for n, value in row.items()} for row in features.values()]
                    candidates = Candidates(rows, [0.0] * len(rows))
                    examples.append(RankingExample(candidates, right, worth / len(self._labelled[name])))
        fitted = Dataset(examples).fit(PENALTY).weights
        return {name: round(weight * scale(name), 2) for name, weight in fitted.items()}

    def _reweighed(self, analysis: Analysis, system: str) -> Verdict:
        weights = self.weights("" if system == SCRIPTED else system)
        return Analysis(analysis.case, analysis.findings, weights).verdict("")

    def verdicts(self, scored: Scored) -> list[Verdict]:
        return [self._verdict(analysis, case.system) for case, analysis in scored]

    def hits(self, scored: Scored, among: int = 1) -> list[bool]:
        return [
            any(suspect.when in case.right for suspect in verdict.suspects[:among])
            for (case, _), verdict in zip(scored, self.verdicts(scored), strict=True)
        ]

    def firm(self, scored: Scored) -> list[bool]:
        """For each firm verdict, whether it is right."""
        pairs = zip(scored, self.verdicts(scored), strict=True)
        return [v.when in case.right for (case, _), v in pairs if v.certainty is Certainty.FIRM]


def chance(case: Case, analysis: Analysis, draws: int) -> float:
    """That so many different agent steps, drawn at random, hold a right one."""
    nodes = (node for node in analysis.case.nodes if node.role is not Role.GIVEN)
    steps = [node.step.index for node in nodes if node.step.kind is not StepKind.TOOL_RESULT]
    wrong, missed = len(set(steps) - case.right), 1.0
    for drawn in range(min(draws, len(steps))):
        missed *= max(wrong - drawn, 0) / (len(steps) - drawn)
    return 1 - missed


def best_constant(scored: Scored) -> float:
    return max(Counter(index for case, _ in scored for index in case.right).values()) / len(scored)


def percent(hits: Iterable[bool]) -> str:
    rate = Rate.of(hits)
    return f"{100 * rate.value:.0f} ({100 * rate.low:.0f}-{100 * rate.high:.0f})"


def table(heads: str, rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {heads} |\n|{'---|' * (heads.count('|') + 1)}")
    for row in rows:
        print(
            f"| {' | '.join(f'{100 * c:.0f}' if isinstance(c, float) else str(c) for c in row)} |", flush=True
        )


def accuracy_rows(scorer: Scorer, labelled: Mapping[str, Scored]) -> Iterable[Sequence[object]]:
    means = []
    for name, scored in labelled.items():
        first, three, firm = scorer.hits(scored), scorer.hits(scored, 3), scorer.firm(scored)
        one, any_three = (fmean(chance(*pair, draws) for pair in scored) for draws in (1, 3))
        blind = analysed(replace(case, run=without_expected(case.run)) for case, _ in scored)
        rest = [fmean(scorer.hits(blind)), one, best_constant(scored), fmean(three), any_three]
        yield name, len(scored), percent(first), *rest, f"{sum(firm)} of {len(firm)}"
        means.append([fmean(first), *rest])
        if name == LABELLED_BY_PEOPLE[-1]:
            yield (
                "**Mean of these six**",
                "",
                *(f"**{100 * fmean(c):.1f}**" for c in zip(*means, strict=True)),
                "",
            )


def passing_rows(scorer: Scorer, sets: Mapping[str, list[Case]]) -> Iterable[Sequence[object]]:
    """Real runs with their outcome and expected answer hidden, as unmarked runs arrive."""
    for name in SETS:
        row: list[object] = []
        for outcome in (Outcome.PASSED, Outcome.FAILED):
            hidden = {"outcome": Outcome.UNKNOWN, "symptom": None, "expected": None}
            cases = [replace(c, run=replace(c.run, **hidden)) for c in sets[name] if c.run.outcome is outcome]
            given = Counter(verdict.certainty for verdict in scorer.verdicts(analysed(cases)))
            row += [len(cases), given[Certainty.FIRM], given[Certainty.LEAD]]
            if not cases and outcome is Outcome.PASSED:
                break
        else:
            yield name, *row


def with_passing_runs(case: Case, cases: Sequence[Case], same_task: bool) -> Case:
    passed = [c for c in cases if c.run.outcome is Outcome.PASSED and c.domain == case.domain]
    others = [c.run for c in passed if c.task != case.task]
    Random(case.task).shuffle(others)
    own = [c.run for c in passed if same_task and c.task == case.task]
    return replace(case, similar=(*own, *others)[:SIMILAR_RUNS])


def contrast_rows(scorer: Scorer, sets: Mapping[str, list[Case]]) -> Iterable[Sequence[object]]:
    for name in LABELLED_BY_SCRIPT[:2]:
        passed = {case.task for case in sets[name] if case.run.outcome is Outcome.PASSED}
        failed = [case for case in sets[name] if case.right]
        for title, cases, same_task in (
            ("other tasks only", failed, False),
            ("with the same task", [case for case in failed if case.task in passed], True),
        ):
            contrasted = analysed(with_passing_runs(case, sets[name], same_task) for case in cases)
            both = (analysed(cases), contrasted)
            yield name, title, len(cases), *(sum(scorer.hits(s, n)) for n in (1, 3) for s in both)


def without(rule: str, analysis: Analysis) -> Analysis:
    kept = [finding for finding in analysis.findings if finding.rule != rule]
    return analysis if kept == analysis.findings else Analysis(analysis.case, kept, {})


def ablation_rows(labelled: Mapping[str, Scored]) -> Iterable[Sequence[object]]:
    """The change in right first suspects, and in right firm verdicts, on the runs where the rule fires."""
    parts = [[*LABELLED_BY_PEOPLE, *LABELLED_BY_SCRIPT], [name for name in labelled if "held out" in name]]
    scorer = Scorer(labelled)
    for rule in sorted({f.rule for scored in labelled.values() for _, a in scored for f in a.findings}):
        row: list[object] = [rule]
        for names in parts:
            pairs = (pair for name in names for pair in labelled[name])
            before = [(case, a) for case, a in pairs if any(f.rule == rule for f in a.findings)]
            after = [(case, without(rule, analysis)) for case, analysis in before]
            row += [len(before), *(sum(n(after)) - sum(n(before)) for n in (scorer.hits, scorer.firm))]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--ablate", action="store_true")
    options = parser.parse_args()
    sets = all_sets()
    labelled = {name: found for name in sets if (found := analysed(c for c in sets[name] if c.right))}
    scorer = Scorer(labelled)
    if options.fit:
        WEIGHTS_FILE.write_text(json.dumps(scorer.weights(), indent=2) + "\n")
    elif options.ablate:
        heads = "Rule left out | Real runs | Right | Firm | Held-out scripts | Right | Firm"
        table(heads, ablation_rows(labelled))
    else:
        heads = (
            "Set | Runs | First suspect | Answer hidden | Random | Best constant | First three | Random three"
        )
        table(f"{heads} | Firm and right", accuracy_rows(scorer, labelled))
        table("Set | Passed | Firm | Lead | Failed | Firm | Lead", passing_rows(scorer, sets))
        heads = "Set | Passing runs | Failed runs | First: alone | Contrast | First three: alone | Contrast"
        table(heads, contrast_rows(scorer, sets))


if __name__ == "__main__":
    main()
