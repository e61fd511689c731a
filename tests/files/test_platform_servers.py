"""Real Phoenix and MLflow servers on loopback, filled and read back with their own SDKs."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
import urllib3

from failtrace.core.run import Outcome
from failtrace_collector.assembly import assemble
from failtrace_collector.files import read
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.pull import open_source
from tests.support.captures import capture
from tests.support.cli import eventually, free_port
from tests.support.logs import command, told
from tests.support.needs import python_of

pytestmark = pytest.mark.slow

OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# Phoenix's gRPC receiver listens on every interface, and has no setting against that.
PHOENIX = """
from unittest.mock import AsyncMock
from phoenix.server import grpc_server, main
grpc_server.GrpcServer.__aenter__ = AsyncMock()
main.main()
"""


@contextmanager
def serving(environment, arguments, folder, port, **variables):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [python_of(environment), *arguments],
            env={**os.environ, **OFFLINE, **variables},
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        try:
            return urllib3.request("GET", f"http://127.0.0.1:{port}/", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    try:
        eventually(is_up, 900)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def with_sdk(environment, program, *arguments):
    python = [python_of(environment), "-c", program, *map(str, arguments)]
    done = subprocess.run(python, env={**os.environ, **OFFLINE}, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    """A server that holds two captured runs in the project `shop`."""
    folder, port = tmp_path_factory.mktemp("phoenix"), free_port()
    address = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(folder)}
    batches = [capture(name) for name in ("langgraph-openinference-a", "openai-agents-b")]
    spans = [span for batch in batches for span in batch.spans]
    for span in spans:
        span.origin.resource["openinference.project.name"] = "shop"
    with serving("phoenix", ["-c", PHOENIX, "serve"], folder, port, **address) as url:
        body, headers = encode_spans(spans).SerializeToString(), {"Content-Type": "application/x-protobuf"}
        assert urllib3.request("POST", f"{url}/v1/traces", body=body, headers=headers).status == 200
        listed = f"{url}/v1/projects/shop/spans?limit=1000"
        eventually(lambda: urllib3.request("GET", listed).data.count(b'"span_kind"') == len(spans))
        yield url, [run for batch in batches for run in assemble(batch)]


def test_what_phoenix_holds_reads_as_the_spans_that_it_was_sent(phoenix):
    url, runs = phoenix
    for run in runs:
        assert list(map(told, assemble(open_source(url).trace(run.trace_id)))) == [told(run)]
    imported = command("import", "--from", url, "--project", "shop", "--json")
    assert set(json.loads(imported.stdout)["trace_ids"]) == {run.trace_id for run in runs}
    assert "has no project 'shed'" in command("import", "--from", url, "--project", "shed", expect=1).stderr


def test_the_data_frames_of_phoenixs_client_read_as_those_spans_too(phoenix, tmp_path):
    url, runs = phoenix
    program = """
import json, sys
from phoenix.client import Client
client = Client(base_url=sys.argv[1])
frame = client.spans.get_spans_dataframe(project_identifier="shop")
frame.to_csv(sys.argv[2] + "/spans.csv")
frame.to_json(sys.argv[2] + "/spans.jsonl", orient="records", lines=True)
# Parquet takes one type for each field, and the metadata has several.
frame["attributes.metadata"] = frame["attributes.metadata"].map(json.dumps, na_action="ignore")
frame.to_parquet(sys.argv[2] + "/spans.parquet")
spans = client.spans.get_spans(project_identifier="shop", limit=1000)
json.dump(spans, open(sys.argv[2] + "/spans.json", "w"))
print(len(frame))
"""
    with_sdk("phoenix", program, url, tmp_path)
    for suffix in ("csv", "jsonl", "parquet", "json"):
        found = {run.trace_id: told(run) for run in read(tmp_path / f"spans.{suffix}").runs}
        assert found == {run.trace_id: told(run) for run in runs}, suffix


def test_an_annotation_fails_a_run_in_phoenix_and_the_verdict_joins_it(phoenix):
    url, (run, *_) = phoenix
    result = {"label": "incorrect", "explanation": "too dear"}
    annotation = {"span_id": run.root_span_id, "name": "review", "annotator_kind": "HUMAN", "result": result}
    urllib3.request("POST", f"{url}/v1/span_annotations?sync=true", json={"data": [annotation]})
    for _ in range(2):
        verdict = json.loads(
            command("attribute", run.trace_id, "--from", url, "--json", "--write-back").stdout
        )
    listed = urllib3.request("GET", f"{url}/v1/projects/shop/span_annotations?span_ids={verdict['span_id']}")
    written = [one["result"]["label"] for one in listed.json()["data"] if one["name"] == "failtrace"]
    assert written == [verdict["who"]]
    (pulled,) = assemble(open_source(url).trace(run.trace_id))
    assert (pulled.outcome, pulled.symptom.text) == (
        Outcome.FAILED,
        "the score review is incorrect: too dear",
    )


MLFLOW_APP = """
import json, sys, mlflow
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment("tickets")
call = {"id": "c1", "type": "function", "function": {"name": "fare", "arguments": '{"to": "Oslo"}'}}

@mlflow.trace(span_type="CHAT_MODEL")
def chat(messages):
    said = {"content": "The fare is 93 EUR."} if len(messages) > 1 else {"tool_calls": [call]}
    return {"choices": [{"message": {"role": "assistant", **said}}]}

@mlflow.trace(span_type="TOOL")
def fare(to):
    return "39 EUR"

@mlflow.trace(span_type="AGENT")
def seller(question):
    mlflow.update_current_trace(metadata={"mlflow.trace.session": "visit-7"})
    history = [{"role": "user", "content": question}]
    history.append(chat(history)["choices"][0]["message"])
    history.append({"role": "tool", "tool_call_id": "c1", "content": fare("Oslo")})
    return chat(history)["choices"][0]["message"]["content"]

ids = []
for name, value in (("correctness", False), ("correctness", True), ("fluency", 1)):
    seller("What is the fare to Oslo?")
    ids.append(mlflow.get_last_active_trace_id())
    mlflow.flush_trace_async_logging()
    mlflow.log_feedback(trace_id=ids[-1], name=name, value=value)
open(sys.argv[2], "w").write(mlflow.get_trace(ids[0]).to_json())
print(json.dumps(ids))
"""


def test_mlflow(tmp_path):
    port = free_port()
    arguments = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with serving("mlflow", [*arguments, "--backend-store-uri", "sqlite:///mlflow.db"], tmp_path, port) as url:
        ids = with_sdk("mlflow", MLFLOW_APP, url, tmp_path / "trace.json")
        runs = [run for trace_id in ids for run in assemble(open_source(url).trace(trace_id))]
        assert [run.outcome for run in runs] == [Outcome.FAILED, Outcome.PASSED, Outcome.UNKNOWN]
        assert told(runs[0]) == [
            ("user", "task", "What is the fare to Oslo?"),
            ("seller", "tool_call", 'fare({"to": "Oslo"})'),
            ("seller", "tool_result", "39 EUR"),
            ("seller", "message", "The fare is 93 EUR."),
        ]
        assert (runs[0].conversation, runs[2].metadata["score.fluency"]) == ("visit-7", "1.0")
        assert read(tmp_path / "trace.json").runs == runs[:1]

        newest = command("import", "--from", url, "--project", "tickets", "--limit", "2", "--json")
        assert set(json.loads(newest.stdout)["trace_ids"]) == {run.trace_id for run in runs[1:]}
        assert "has no trace" in command("attribute", "f" * 32, "--from", url, expect=1).stderr

        for _ in range(2):
            command("attribute", runs[0].trace_id, "--from", url, "--write-back")
        info = urllib3.request("GET", f"{url}/api/3.0/mlflow/traces/{ids[0]}").json()["trace"]["trace_info"]
        (written,) = (one for one in info["assessments"] if one["assessment_name"] == "failtrace")
        assert (written["span_id"], written["feedback"]) == (runs[0].steps[3].span_id, {"value": "seller"})
