"""How well risk tells failed from passed real runs, by five folds by task: python -m benchmarks.risk"""

from statistics import fmean

import numpy as np

from benchmarks.real_runs import real_set
from failtrace.core.run import Outcome
from failtrace_attributor.risk.terms import terms_of
from failtrace_attributor.risk.training import Example, cross_validate, validation_of

SEEDS = range(5)

print("| Runs | Failed, passed | AUROC | 95% interval | Length alone |\n|---|---|---|---|---|")
for name in ("tau-airline", "tau2", "sentinel-organic", "agenthallu"):
    cases = real_set(name)
    examples = [Example(terms_of(case.run), case.run.outcome is Outcome.FAILED, case.task) for case in cases]
    splits = [cross_validate(examples, seed) for seed in SEEDS]
    auroc, low, high = (fmean(getattr(split, key) for split in splits) for key in ("auroc", "low", "high"))
    lengths = np.array([len(case.run.steps) for case in cases], float)
    length = validation_of(lengths, np.array([each.failed for each in examples]))
    cells = (name, f"{length.failed}, {length.passed}", f"{auroc:.2f}", f"{low:.2f} to {high:.2f}")
    print(f"| {' | '.join(cells)} | {length.auroc:.2f} |")
