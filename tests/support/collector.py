"""The real `failtrace serve` on free loopback ports, and ways to send it spans.

with Collector(tmp_path / "db") as collector:
    trace_id = collector.send(failed_run(1))
    verdict = collector.await_verdict(trace_id)
"""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from failtrace.core.errors import NotFound
from failtrace.core.span import STATUS_ERROR, Batch, Origin, Span
from failtrace_collector.client.connect import connect
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from tests.support.cli import eventually

PROTOBUF, JSON = "application/x-protobuf", "application/json"
GRPC_TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


def request(url, method="GET", body=None, headers=None, tls=None):
    target = urlsplit(url)
    connection = (
        http.client.HTTPSConnection(target.netloc, timeout=120, context=tls)
        if target.scheme == "https"
        else http.client.HTTPConnection(target.netloc, timeout=120)
    )
    with closing(connection):
        connection.request(
            method, url.removeprefix(f"{target.scheme}://{target.netloc}"), body, headers or {}
        )
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def export_over_grpc(address, body, method=GRPC_TRACES, credentials=None, **options):
    channel = grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address)
    with channel:
        return channel.unary_unary(method)(body, timeout=120, **options)


class Service:
    """A failtrace command that says `Ready` and runs until it is stopped. `launcher` precedes it."""

    def __init__(self, *arguments, env=None, launcher=()):
        self._command = [*launcher, sys.executable, "-m", "failtrace", *map(str, arguments)]
        self._env = {**os.environ, **(env or {})}
        self._output = tempfile.NamedTemporaryFile("ab", suffix=".log")  # noqa: SIM115

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self, wait=True):
        """May be called again after `stop` or `kill`."""
        self._output.truncate(0)
        self.process = subprocess.Popen(
            self._command, env=self._env, stdout=self._output, stderr=self._output
        )
        if wait:
            self.await_ready()
        return self

    def await_ready(self):
        eventually(lambda: "Ready" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(120)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return Path(self._output.name).read_text()


@contextmanager
def all_running(services):
    """They start side by side."""
    with ExitStack() as running:
        for service in services:
            running.callback(service.start(wait=False).stop)
        for service in services:
            service.await_ready()
        yield services


class Collector(Service):
    """`options` go to `serve`, and win over the defaults here. Each start takes new ports."""

    def __init__(self, db, *options, **how):
        self.db = str(db)
        defaults = ("--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--settle", "0.3")
        super().__init__("serve", "--db", self.db, *defaults, *options, **how)

    def await_ready(self):
        super().await_ready()
        self.url = re.search(r"OTLP/HTTP\s+(\S+)", self.log)[1]
        self.grpc = re.search(r"OTLP/gRPC\s+(\S+)", self.log)[1]

    def store(self):
        """The store as commands reach it. For a file, that needs no token."""
        return connect(self.db)

    def get(self, path, headers=None):
        return request(self.url + path, headers=headers)

    def post(self, path, body, content_type=PROTOBUF, headers=None):
        return request(self.url + path, "POST", body, {"Content-Type": content_type, **(headers or {})})

    def send(self, spans, headers=None):
        """Post a list of spans or a `Batch` over OTLP/HTTP, and return the first span's trace id."""
        batch = spans if isinstance(spans, Batch) else Batch(list(spans))
        if batch.logs:
            reply = self.post("/v1/logs", encode_logs(batch.logs).SerializeToString(), headers=headers)
            assert (reply.status, reply.body) == (200, b""), reply
        reply = self.post("/v1/traces", protobuf(batch.spans), headers=headers)
        assert (reply.status, reply.body) == (200, b""), reply
        return batch.spans[0].trace_id

    def await_run(self, trace_id):
        return self._await(lambda store: store.run(trace_id))

    def await_verdict(self, trace_id):
        return self._await(lambda store: store.verdict(trace_id))

    def _await(self, read):
        def probe():
            assert self.process.poll() is None, self.log
            try:
                return read(store)
            except NotFound:
                return None

        with self.store() as store:
            return eventually(probe)


def protobuf(spans):
    return encode_spans(spans).SerializeToString()


def failed_run(number, said="The price is 450 USD."):
    """Five spans, root first: a clerk looks a price up and misreports it, and a cashier crashes on that."""
    trace_id, origin = f"{number:032x}", Origin({"service.name": "shop"})

    def span(position, parent, name, start, end, attributes, **rest):
        return Span(
            trace_id,
            f"{position:016x}",
            f"{parent:016x}" if parent else "",
            name,
            (1_700_000_000 + number % 10**6 * 100 + start) * 10**9,
            (1_700_000_000 + number % 10**6 * 100 + end) * 10**9,
            {
                f"gen_ai.{key}": value
                for key, value in {"operation.name": name.split()[0], **attributes}.items()
            },
            origin,
            **rest,
        )

    def message(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}], ensure_ascii=False)

    task = message("user", "What do 3 lamps cost?")
    crash = {"status": STATUS_ERROR, "status_message": "ValueError: 450 is not a listed price"}
    lookup = {"tool.name": "price", "tool.call.arguments": '{"item": "lamp"}', "tool.call.result": "200 USD"}
    return [
        span(
            1, 0, "invoke_workflow quote", 0, 9, {"workflow.name": "quote", "input.messages": task}, **crash
        ),
        span(2, 1, "invoke_agent clerk", 1, 6, {"agent.name": "clerk"}),
        span(3, 2, "execute_tool price", 2, 3, lookup),
        span(
            4, 2, "chat model", 4, 5, {"input.messages": task, "output.messages": message("assistant", said)}
        ),
        span(5, 1, "invoke_agent cashier", 7, 8, {"agent.name": "cashier"}, **crash),
    ]
