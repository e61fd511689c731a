import json

import pytest

import failtrace
from failtrace.core.span import Batch
from failtrace_collector.assembly import assemble
from tests.support.cli import failtrace_json
from tests.support.collector import failed_run
from tests.support.model_server import ModelServer

TASK = "What do 4 nights cost?"
LOG = [
    {"agent_id": agent, "step": step, "action": action, "output": output, "task_context": TASK}
    for step, (agent, action, output) in enumerate(
        [
            ("researcher", "report", "One night costs 150 USD."),
            ("accountant", "calculate", "4 x 150 = 650 USD."),
            ("writer", "answer", "The stay costs 650 USD."),
        ],
        start=1,
    )
]


def test_a_list_a_path_and_the_command_agree(tmp_path):
    (path := tmp_path / "log.json").write_text(json.dumps(LOG))
    verdict = failtrace.predict_failure(LOG, expected="600 USD")
    assert (verdict["who"], verdict["when"]) == ("accountant", 2)
    assert failtrace.predict_failure(str(path), expected="600 USD") == verdict
    assert failtrace_json("attribute", "-", "--expected", "600 USD", stdin=json.dumps(LOG)) == verdict


def test_a_run_is_taken_as_it_is():
    (run,) = assemble(Batch(failed_run(1)))
    assert failtrace.predict_failure(run)["who"] == "clerk"


def test_a_named_model_is_asked():
    with ModelServer(lambda request: "Agent Name: writer\nStep Number: 3\nReason: unchecked") as judge:
        verdict = failtrace.predict_failure(LOG, method="llm", model="m", judge_url=judge.url)
    assert (verdict["who"], verdict["when"], verdict["model"]) == ("writer", 3, "m")


def test_a_judge_method_with_no_judge_does_not_fall_back():
    verdict = failtrace.predict_failure(LOG, method="llm")
    assert (verdict["status"], verdict["who"]) == ("error", None)


@pytest.mark.parametrize(
    ("log", "method"), [([], "auto"), (3, "auto"), ("absent.json", "auto"), (LOG, "tarot")]
)
def test_bad_input_raises(log, method):
    with pytest.raises(failtrace.FailtraceError):
        failtrace.predict_failure(log, method)
