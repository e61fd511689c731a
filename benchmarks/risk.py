"""How well risk tells failed from passed real runs, by five folds by task: python benchmarks/risk.py"""

import gzip
import json
import statistics
from pathlib import Path

import numpy as np

from failtrace_attributor.risk.terms import terms_of
from failtrace_attributor.risk.training import Example, cross_validate, validation_of
from failtrace_collector.files import read

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "real"
SEEDS = range(5)

print("| Runs | Failed, passed | AUROC | 95% interval | Length alone |\n|---|---|---|---|---|")
for name in ("tau-airline", "tau2", "sentinel-organic", "agenthallu"):
    examples, lengths = [], []
    with gzip.open(DATA / f"{name}.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            visible = {key: row[key] for key in ("question", "system_prompt", "history") if key in row}
            (run,) = read(json.dumps(visible).encode()).runs
            examples.append(Example(terms_of(run), not row["is_correct"], row["question_ID"]))
            lengths.append(len(run.steps))
    splits = [cross_validate(examples, seed) for seed in SEEDS]
    auroc, low, high = (statistics.mean(getattr(s, key) for s in splits) for key in ("auroc", "low", "high"))
    length = validation_of(np.array(lengths, float), np.array([each.failed for each in examples]))
    cells = (name, f"{length.failed}, {length.passed}", f"{auroc:.2f}", f"{low:.2f} to {high:.2f}")
    print(f"| {' | '.join(cells)} | {length.auroc:.2f} |")
