"""What `auto` scores with few labels, beside what it scores with none.

    python -m benchmarks.few_labels PATH...

For each folder, a model is trained on a random draw of its runs, with no embeddings, and scored on the
runs of the other questions. A figure is the mean of several draws.
"""

import sys
from pathlib import Path
from random import Random
from statistics import fmean

from failtrace.app.labelled import file_sets
from failtrace_attributor.learning import Example, Trainer
from failtrace_attributor.learning.training import questions

LABELS = (3, 10, 25)
DRAWS = 4


def is_right(example, features, model):
    """As `auto` decides, without features the run again for each model."""
    if model and model.trusted and model.knows(example.run):
        verdict = features.verdict(model.steps.probabilities(features.candidates), model.steps.ranker)
    else:
        verdict = features.analysis.verdict("backtrack")
    return example.run.positions.get(verdict.when) in example.right


def row(examples):
    trainer, asked = Trainer(examples), dict(zip(examples, questions(examples), strict=True))
    for count in LABELS:
        pairs = []
        for draw in range(DRAWS):
            labelled = Random(draw).sample(examples, count)
            model, seen = trainer.fit(labelled), {asked[example] for example in labelled}
            pairs += [
                (is_right(example, features, model), is_right(example, features, None))
                for example, features in trainer.features.items()
                if asked[example] not in seen
            ]
        yield " against ".join(f"{100 * fmean(column):.1f}" for column in zip(*pairs, strict=True))


def main(paths):
    print(f"| Set | {' | '.join(f'{count} labels' for count in LABELS)} |\n|{'---|' * (len(LABELS) + 1)}")
    for name, cases in file_sets(list(map(Path, paths)), print).items():
        print(f"| {name} | {' | '.join(row([Example.of(case) for case in cases.values()]))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
