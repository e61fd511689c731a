"""OTLP receivers on loopback that keep what they get.

`refuse` is asked about each `Export`. It returns None to take it, or else what to answer: over HTTP a status
or (status, headers, body), over gRPC (code, details), and over either a `Lost` or a reply message.
"""

import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service

from failtrace_collector.otlp.decode import decode_logs, decode_spans
from tests.support.cli import eventually
from tests.support.needs import program


class Lost:
    """The request is stored, but the sender does not hear of it."""


@dataclass
class Export:
    path: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def is_logs(self):
        return "logs" in self.path

    @property
    def spans(self):
        return (
            []
            if self.is_logs
            else decode_spans(trace_service.ExportTraceServiceRequest.FromString(self.body))
        )

    @property
    def logs(self):
        return (
            decode_logs(logs_service.ExportLogsServiceRequest.FromString(self.body)) if self.is_logs else []
        )


def certificate_in(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *make.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class _Receiver:
    def __init__(self, refuse=lambda export: None, tls=None):
        self.refuse, self._tls = refuse, tls
        self.attempts, self.taken = [], []

    def __enter__(self):
        return self

    def spans(self, trace_id=None):
        return [span for export in self.taken for span in export.spans if trace_id in (None, span.trace_id)]

    def await_spans(self, count, trace_id=None):
        return eventually(lambda: len(spans := self.spans(trace_id)) >= count and spans)

    def _receive(self, export):
        answer = self.refuse(export)
        if answer is None or answer is Lost or isinstance(answer, Message):
            self.taken.append(export)
        self.attempts.append(export)
        return answer


class HttpReceiver(_Receiver):
    def __init__(self, *arguments, port=0, **options):
        super().__init__(*arguments, **options)
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.receive = self._receive
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self._tls)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.receive(Export(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if answer is Lost:
            return
        if isinstance(answer, Message):
            answer = (200, {"Content-Type": "application/x-protobuf"}, answer.SerializeToString())
        status, headers, body = answer if isinstance(answer, tuple) else (answer or 200, {}, b"")
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class GrpcReceiver(_Receiver):
    """With `takes_logs` off it lacks that service, as Jaeger and Tempo do."""

    def __init__(self, *arguments, port=0, takes_logs=True, largest=4 * 2**20, **options):
        super().__init__(*arguments, **options)
        services = [trace_service.DESCRIPTOR.services_by_name["TraceService"].full_name]
        services += [logs_service.DESCRIPTOR.services_by_name["LogsService"].full_name] * takes_logs
        handlers = [
            grpc.method_handlers_generic_handler(
                name, {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, name))}
            )
            for name in services
        ]
        limits = [("grpc.max_receive_message_length", largest)]
        self._server = grpc.server(ThreadPoolExecutor(2), handlers, options=limits)
        if self._tls:
            certificate, key = (path.read_bytes() for path in self._tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)])
            port = self._server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            port = self._server.add_insecure_port(f"127.0.0.1:{port}")
        self.url = f"grpc{'s' * bool(self._tls)}://127.0.0.1:{port}"
        self._server.start()

    def __exit__(self, *exception):
        self._server.stop(0).wait()

    def _export(self, service, body, context):
        answer = self._receive(Export(service, dict(context.invocation_metadata()), body))
        if answer is Lost:
            answer = (grpc.StatusCode.UNAVAILABLE, "the connection broke")
        if isinstance(answer, tuple):
            context.abort(*answer)
        return answer.SerializeToString() if answer else b""
