"""How tracing begins and ends in a real process."""

import os
import signal
import socket
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from failtrace.core.span import STATUS_ERROR
from failtrace_collector.otlp.decode import decode_spans
from tests.support.cli import eventually, free_port
from tests.support.tracing import Receiver, agent_of

pytestmark = pytest.mark.slow

PRELUDE = """
import os, signal, sys, time
import failtrace
echo = failtrace.tool("echo")(lambda value: value)
"""
WAITING = """
with failtrace.run():
    failtrace.agent("a")(lambda: (echo(1), print("ready", flush=True), time.sleep(300)))()
"""
PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
own = InMemorySpanExporter()
provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
provider.add_span_processor(SimpleSpanProcessor(own))
trace.set_tracer_provider(provider)
"""


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def python(source, **env):
    env = {**os.environ, "FAILTRACE_FLUSH_SECONDS": "120", **env}
    return subprocess.run([sys.executable, "-c", PRELUDE + source], env=env, capture_output=True, text=True)


def test_an_unchanged_program_is_traced_under_its_name_and_loads_no_framework(receiver, tmp_path):
    heavy = "{'openai', 'langchain_core', 'grpc', 'duckdb', 'google.protobuf'}"
    result = receiver.run(tmp_path, PRELUDE + f"echo(1); print({heavy} & set(sys.modules)); sys.exit(3)")

    assert (result.returncode, result.stdout, result.stderr) == (3, "set()\n", "")
    assert receiver.one("execute_tool").origin.service == "app"


def test_a_crash_is_sent(receiver, tmp_path):
    result = receiver.run(tmp_path, PRELUDE + "with failtrace.run(): 1 / 0")

    assert result.returncode == 1
    assert receiver.one("invoke_workflow").status == STATUS_ERROR


@pytest.mark.parametrize(
    ("handler", "code"),
    [
        ("", -signal.SIGTERM),
        ("signal.signal(15, lambda *_: sys.exit(7))", 7),
        ("failtrace.uninstrument(); signal.signal(15, lambda *_: sys.exit(7)); failtrace.instrument()", 7),
        ("old = signal.signal(15, lambda *a: (callable(old) and old(*a), sys.exit(7)))", 7),
    ],
)
def test_sigterm_ends_the_open_spans_and_keeps_the_exit_code(receiver, tmp_path, handler, code):
    process = receiver.start(tmp_path, PRELUDE + handler + WAITING)
    process.stdout.readline()
    process.terminate()
    process.communicate()

    assert process.returncode == code
    assert receiver.names() == ["invoke_workflow run", "invoke_agent a", "execute_tool echo"]
    if not handler:
        assert receiver.one("invoke_workflow").attributes["failtrace.ended_by"] == "signal"


def test_a_program_that_ends_by_raising_its_signal_again_sends_its_last_spans(receiver, tmp_path):
    """As uvicorn does, once its requests are answered."""
    source = "signal.signal(15, signal.SIG_DFL); echo(1); signal.raise_signal(15)"

    assert receiver.run(tmp_path, PRELUDE + source).returncode == -signal.SIGTERM
    assert receiver.names() == ["execute_tool echo"]


def test_a_killed_program_leaves_spans_that_name_their_agent(receiver, tmp_path):
    process = receiver.start(tmp_path, PRELUDE + WAITING)
    eventually(receiver.spans)
    process.kill()
    process.communicate()

    assert [agent_of(span) for span in receiver.spans()] == ["a"]


def test_forked_workers_add_to_the_run_and_repeat_nothing(receiver, tmp_path):
    source = """
import multiprocessing
with failtrace.run():
    echo("parent")
    worker = multiprocessing.get_context("fork").Process(target=echo, args=("child",))
    worker.start()
    worker.join()
"""
    assert receiver.run(tmp_path, PRELUDE + source).returncode == 0

    assert receiver.names() == ["invoke_workflow run", "execute_tool echo", "execute_tool echo"]
    assert len({span.trace_id for span in receiver.spans()}) == 1


@pytest.mark.parametrize("setup", ["", PROVIDER], ids=["alone", "joined"])
def test_a_seeded_program_gets_new_ids_and_keeps_its_numbers(receiver, tmp_path, setup):
    """https://github.com/open-telemetry/opentelemetry-python/issues/4376"""
    source = PRELUDE + setup + "import random; random.seed(0); echo(1); print(random.random())"
    outputs = [receiver.run(tmp_path, source).stdout for _ in range(2)]

    assert outputs == ["0.8444218515250481\n"] * 2
    assert len({span.trace_id for span in receiver.spans()}) == 2


@pytest.mark.parametrize("first", ["", "failtrace.instrument()"], ids=["theirs first", "ours first"])
def test_the_programs_provider_and_the_collector_both_get_the_whole_trace(receiver, first):
    source = """
failtrace.instrument()
with trace.get_tracer("app").start_as_current_span("request"), failtrace.run():
    trace.get_current_span().set_attribute("tenant", "acme")
    with trace.get_tracer("app").start_as_current_span("query", attributes={"auth": "Bearer abc123def456"}):
        echo(1)
for span in reversed(own.get_finished_spans()):
    print(f"{span.context.span_id:016x}", span.attributes.get("gen_ai.tool.call.result"))
"""
    result = python(first + PROVIDER + source, FAILTRACE_ENDPOINT=receiver.url)

    spans = receiver.spans()
    assert receiver.names() == ["request", "invoke_workflow run", "query", "execute_tool echo"]
    assert [span.parent_id for span in spans] == ["", *(span.span_id for span in spans[:-1])]
    assert result.stdout.split()[::2] == [span.span_id for span in spans]
    assert (result.stdout.split()[-1], result.stderr) == ("1", "")
    assert {span.origin.service for span in spans} == {"shop"}
    assert spans[1].attributes["tenant"] == "acme"
    assert spans[2].attributes["auth"].startswith("Bearer [secret:")


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 15); time.sleep(300)"], ids=["exit", "SIGTERM"])
def test_a_backend_that_the_program_already_feeds_gets_each_span_once(receiver, ending):
    source = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
with trace.get_tracer("app").start_as_current_span("request"), failtrace.run():
    echo(1)
"""
    result = python(PROVIDER + source + ending, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)

    assert (receiver.names(), result.stderr) == (["request", "invoke_workflow run", "execute_tool echo"], "")


def test_with_the_collector_down_the_program_runs_and_is_warned_once():
    url = f"http://127.0.0.1:{free_port()}"
    result = python("with failtrace.run(): echo(1); time.sleep(0.5); print(echo(2))", FAILTRACE_ENDPOINT=url)

    assert (result.returncode, result.stdout) == (0, "2\n")
    [warning] = result.stderr.splitlines()
    assert url in warning
    assert "failtrace serve" in warning


def test_a_collector_that_never_answers_does_not_keep_the_program():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = python("with failtrace.run(): pass", FAILTRACE_ENDPOINT=url, FAILTRACE_FLUSH_SECONDS="0.2")

    assert result.returncode == 0
    assert "took nothing for 0.2 s" in result.stderr


def test_the_standard_variables_and_the_token(receiver):
    standard = {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b", "OTEL_SERVICE_NAME": "shop"}
    source = "with failtrace.run(): pass"
    python(source, OTEL_EXPORTER_OTLP_ENDPOINT=f"{receiver.url}/base", **standard)
    python(source, FAILTRACE_ENDPOINT=receiver.url, FAILTRACE_INGEST_TOKEN="t0ken", **standard)
    python(source, FAILTRACE_ENDPOINT=receiver.url, OTEL_SDK_DISABLED="true")

    seen = [(path, headers["x-team"], headers["authorization"]) for path, headers, _ in receiver.requests]
    assert seen == [("/base/v1/traces", "a b", None), ("/v1/traces", None, "Bearer t0ken")]
    assert {span.origin.service for span in receiver.spans()} == {"shop"}


def test_export_over_grpc():
    spans = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(decode_spans(request))
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    python("with failtrace.run(): pass", OTEL_EXPORTER_OTLP_PROTOCOL="grpc", OTEL_EXPORTER_OTLP_ENDPOINT=url)
    server.stop(None)

    assert [span.name for span in spans] == ["invoke_workflow run"]


def test_the_programs_own_sitecustomize_still_runs(receiver, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 1")
    source = PRELUDE + "import sitecustomize; echo(sitecustomize.MINE)"

    assert receiver.run(tmp_path, source, env={"PYTHONPATH": str(tmp_path)}).stderr == ""
    assert receiver.names() == ["execute_tool echo"]


def test_an_interpreter_without_failtrace_runs_and_says_so(receiver, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    result = receiver.run(tmp_path, "print('ran')", python=tmp_path / "bare" / "bin" / "python")

    assert (result.returncode, result.stdout) == (0, "ran\n")
    [warning] = result.stderr.splitlines()
    assert "install failtrace-tracer in that environment" in warning


def test_such_an_interpreter_is_silent_when_the_program_runs_it_as_a_tool(receiver, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    command = [str(tmp_path / "bare" / "bin" / "python"), "-c", "print('ran')"]
    result = receiver.run(tmp_path, f"import subprocess; subprocess.run({command})")

    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_a_fault_of_ours_never_reaches_the_program(receiver, tmp_path):
    source = "from failtrace_instrumentation import calls; calls.pack = None; print(echo(1), echo(2))"
    result = receiver.run(tmp_path, PRELUDE + source)

    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (0, "1 2\n", 1)
    assert len(receiver.spans()) == 2
