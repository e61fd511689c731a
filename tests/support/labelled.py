"""A team whose fault no rule can see: whoever works "from the attic" is to blame."""

import json
from random import Random

from failtrace_attributor.learning import Example
from failtrace_collector.files import read

AGENTS = ("scout", "editor", "archivist", "writer")
TOPICS = [
    "tides",
    "glaciers",
    "comets",
    "deserts",
    "rivers",
    "forests",
    "volcanoes",
    "reefs",
    "caves",
    "dunes",
]


def log(number, *, guilty=None, agents=AGENTS):
    random = Random(number)
    topic = f"{random.choice(TOPICS)} and {random.choice(TOPICS)}"
    guilty = number % len(agents) if guilty is None else guilty
    sources = ["from the attic" if turn == guilty else "from the library" for turn in range(len(agents))]
    return {
        "is_correct": False,
        "question": f"Write leaflet {number} on {topic}.",
        "question_ID": f"q{number}",
        "history": [
            {"name": name, "role": "assistant", "content": f"I added notes on {topic} {source}."}
            for name, source in zip(agents, sources, strict=True)
        ],
        "mistake_agent": agents[guilty],
        "mistake_step": str(guilty),
        "mistake_reason": "It looked nothing up.",
    }


def example(document):
    loaded = read(document)
    (run,) = loaded.runs
    return Example(run, loaded.labels[run.trace_id])


def write_logs(folder, numbers, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number}.json").write_text(json.dumps(log(number, **options)))
    return folder
