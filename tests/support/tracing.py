"""An OTLP/HTTP receiver that keeps what it gets, and ways to trace a test or a program into it."""

import json
import logging
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import failtrace
from failtrace.core.replay import PLAN_VARIABLE, Plan, recording
from failtrace.core.span import Batch
from failtrace_collector.assembly import assemble
from failtrace_collector.otlp.decode import decode_spans
from failtrace_instrumentation import guard, tracer
from failtrace_instrumentation.launch import traced_environment


class Receiver:
    """`status(body)` may refuse a request with an HTTP status."""

    def __init__(self, status=lambda body: 200):
        self.received = []
        self.requests = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((self.path, self.headers, len(body)))
                if (code := status(body)) == 200:
                    receiver.received += decode_spans(ExportTraceServiceRequest.FromString(body))
                self.send_response(code)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def spans(self, prefix=""):
        """Those whose name starts so, in the order in which they began."""
        if tracer.active:
            tracer.active.exporter.flush()
        return sorted((s for s in self.received if s.name.startswith(prefix)), key=lambda s: s.start_ns)

    def one(self, prefix):
        [span] = self.spans(prefix)
        return span

    def names(self):
        return [span.name for span in self.spans()]

    def parent(self, span):
        return next(other for other in self.spans() if other.span_id == span.parent_id)

    def batch(self):
        return Batch(self.spans())

    def start(self, folder, source, env=None, plan=None, python=sys.executable):
        """Start `source` as an unchanged program, the way `failtrace run` does."""
        script = folder / "app.py"
        script.write_text(textwrap.dedent(source))
        environment = traced_environment({**os.environ, **(env or {})}, self.url, plan)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([python, script], env=environment, text=True, **pipes)

    def run(self, folder, source, **options):
        process = self.start(folder, source, **options)
        output = process.communicate(timeout=300)
        return subprocess.CompletedProcess(process.args, process.returncode, *output)


@contextmanager
def tracing(env=None, status=lambda body: 200, **options):
    """Trace this process into a receiver. A fault that the guard hides from a program fails the test."""
    faults = []
    with (
        Receiver(status) as receiver,
        mock.patch.dict(os.environ, {"FAILTRACE_FLUSH_SECONDS": "120", **(env or {})}),
        mock.patch.object(guard, "report_fault", lambda where, error: faults.append(error)),
    ):
        failtrace.instrument(endpoint=receiver.url, **options)
        try:
            yield receiver
        finally:
            if (replay := tracer.active and tracer.active.replay) and replay.watchdog:
                replay.watchdog.cancel()
                logging.disable(logging.NOTSET)
            failtrace.uninstrument()
    if faults:
        raise faults[0]


def replayed(traced, program, folder):
    """What `program` returns when its calls are answered from the spans of `traced`."""
    Plan(traced.spans()[0].trace_id, recording(traced.batch())).write(folder / "plan.json")
    with tracing({PLAN_VARIABLE: str(folder / "plan.json")}):
        return program()


def run_of(traced):
    [run] = assemble(traced.batch())
    return run


def steps_of(traced):
    return run_of(traced).steps


def complaints(caplog):
    """Logged warnings, but for those of HTTP clients that an earlier test left to the garbage collector."""
    logged = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    return [text for text in logged if "AsyncClient.aclose" not in text]


def agent_of(span):
    return span.attributes.get("gen_ai.agent.name")


def said(span):
    """The text of a span's output, if it has one."""
    messages = json.loads(span.attributes.get("gen_ai.output.messages", "[]"))
    return next((part["content"] for m in messages for part in m["parts"] if part["type"] == "text"), None)
