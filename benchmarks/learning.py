"""Accuracy of the trained model and of the vote, through `failtrace bench`.

    python -m benchmarks.learning DATA [PART...]

DATA holds who-and-when/, agentrx/tau-retail/ and judge-replies/replies.jsonl. The parts are the keys of
`parts`; by default all run.
"""

import json
import sys
import tempfile
from pathlib import Path

from click.testing import CliRunner

from failtrace.cli import main as failtrace

SHORT = {"Algorithm-Generated": "AG", "Hand-Crafted": "HC"}
BASELINES_SHOWN = ("constant",)


def parts(data):
    both = data / "who-and-when"
    replies = "--replies", data / "judge-replies/replies.jsonl"
    everything = "--method", "embedding", "--method", "ensemble", *replies
    plain = "--encoder", "none"
    return {
        **{f"{short}-alone": (both / name, *everything, *plain) for name, short in SHORT.items()},
        "together": (both, "--method", "embedding", *plain),
        "embedded": (both / "Algorithm-Generated", "--method", "embedding"),
        "tau-retail": (data / "agentrx/tau-retail", *plain),
    }


def bench(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = ["bench", *arguments, "--folds", 5, "--json", "--db", Path(folder, "empty.duckdb")]
        result = CliRunner().invoke(failtrace, list(map(str, command)), catch_exceptions=False)
    if result.exit_code or "without embeddings" in result.stderr:
        sys.exit(result.stderr)
    return json.loads(result.stdout)["sets"]


def percent(rate):
    return f"{100 * rate['value']:.1f} ({100 * rate['low']:.0f}-{100 * rate['high']:.0f})"


def line(part, name, row):
    scores, training = row["scores"], f", {row['training']}" if row["training"] else ""
    kept = {band["at_least"]: band["step"] for band in scores["by_confidence"]}
    bands = ["" if row["baseline"] else f"{kept[at]['right']} of {kept[at]['cases']}" for at in (0.5, 0.8)]
    cells = [
        part,
        SHORT.get(name, name),
        row["method"] + training,
        *map(percent, map(scores.get, ("step", "agent"))),
    ]
    return f"| {' | '.join([*cells, *bands])} |"


def main(data, *names):
    print(f"| Part | Set | Method | Step | Agent | Right from 0.5 | Right from 0.8 |\n|{'---|' * 7}")
    shown = set()
    for part, arguments in parts(Path(data)).items():
        for scored in bench(*arguments) if part in names or not names else ():
            for row in scored["methods"]:
                fitted = row["training"] not in (None, "untrained")
                wanted = not row["baseline"] or row["method"] in BASELINES_SHOWN or "@" in row["method"]
                key = (part if fitted else "", scored["name"], row["method"], row["training"])
                if wanted and key not in shown:
                    shown.add(key)
                    print(line(key[0], scored["name"], row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
