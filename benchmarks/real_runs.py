"""The public sets of real runs, as the methods may see them: with no label and no name of a file or set."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from failtrace.core.run import Run
from failtrace_collector.files import read

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

SETS = {
    # name: (path, system)
    "Who&When AG": ("who-and-when/Algorithm-Generated", "CaptainAgent"),
    "Who&When HC": ("who-and-when/Hand-Crafted", "Magentic-One"),
    "agentrx-magentic": ("real/agentrx-magentic.jsonl.gz", "Magentic-One"),
    "tau-retail": ("agentrx/tau-retail", "tau"),
    "agenthallu": ("real/agenthallu.jsonl.gz", "agenthallu"),
    "tracewake": ("real/tracewake.jsonl.gz", "coding"),
    "tau-airline": ("real/tau-airline.jsonl.gz", "tau"),
    "tau2": ("real/tau2.jsonl.gz", "tau"),
    "sentinel-organic": ("real/sentinel-organic.jsonl.gz", "sentinel"),
    "retail-passes": ("real/agentrx-retail-passes.jsonl.gz", "tau"),
}
LABELLED_BY_PEOPLE = list(SETS)[:6]
LABELLED_BY_SCRIPT = list(SETS)[6:9]
_VISIBLE = ("question", "system_prompt", "history", "ground_truth")


@dataclass(frozen=True)
class Case:
    run: Run
    system: str
    """Sets of one system are left out of fitting together."""
    right: frozenset[int] = frozenset()
    """The labelled step; for a scripted run, any of its planted faults."""
    task: str = ""
    domain: str = ""
    similar: tuple[Run, ...] = ()
    """Passing runs, for contrast."""


def _rows(path: Path) -> Iterator[dict]:
    if path.is_dir():
        yield from (json.loads(file.read_bytes()) for file in sorted(path.glob("*.json")))
    else:
        with gzip.open(path) as lines:
            yield from map(json.loads, lines)


def real_set(name: str) -> list[Case]:
    path, system = SETS[name]
    cases = []
    for row in _rows(DATA / path):
        # A set that states no outcomes holds only failed runs.
        visible = {key: row[key] for key in _VISIBLE if key in row} | {
            "is_correct": bool(row.get("is_correct"))
        }
        (run,) = read(json.dumps(visible).encode()).runs
        right = frozenset() if row.get("mistake_step") is None else frozenset([int(row["mistake_step"])])
        # agenthallu holds runs of seven frameworks, and one of them is also the system of two other sets.
        own_system = "Magentic-One" if row.get("system") == "Magentic-One" else system
        cases.append(Case(run, own_system, right, row["question_ID"], row.get("system", "")))
    return cases
