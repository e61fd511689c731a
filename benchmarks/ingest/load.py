"""The requests, made once and kept on disk, and the clients that send them."""

import http.client
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.ingest import traffic
from tests.support.collector import GRPC_TRACES, PROTOBUF


def add_load_options(parser):
    parser.add_argument("--keep-load", type=Path, metavar="FOLDER", help="keep the requests for the next run")


class Request(NamedTuple):
    body: bytes
    spans: int


class Load:
    """A folder with a file for each request, named for its number and its count of spans."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._files = {int(path.name.split(".")[0]): path for path in folder.glob("*.*.otlp")}

    def __len__(self):
        return len(self._files)

    @classmethod
    def generated(cls, generate, folder, requests):
        folder /= generate.__name__
        missing = set(range(requests)) - cls(folder)._files.keys()
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_generate, generate, folder), missing, chunksize=8))
        return cls(folder)

    @classmethod
    def real(cls, folder):
        if not (folder / "real").exists():
            (draft := folder / "real.new").mkdir(parents=True, exist_ok=True)
            for number, request in enumerate(traffic.real_runs()):
                _save(request, draft, number)
            draft.rename(folder / "real")
        return cls(folder / "real")

    def requests(self, numbers):
        for path in map(self._files.get, numbers):
            yield Request(path.read_bytes(), int(path.name.split(".")[1]))

    def first_span(self, number):
        request = ExportTraceServiceRequest.FromString(self._files[number].read_bytes())
        return request.resource_spans[0].scope_spans[0].spans[0]


def _generate(generate, folder, number):
    _save(generate(number), folder, number)


def _save(request, folder, number):
    spans = sum(len(scope.spans) for resource in request.resource_spans for scope in resource.scope_spans)
    (draft := folder / f"{number}.new").write_bytes(request.SerializeToString())
    draft.replace(folder / f"{number}.{spans}.otlp")


@dataclass
class Sent:
    spans: int
    seconds: float
    longest_request: float

    @property
    def rate(self):
        return self.spans / self.seconds


def send(client, requests):
    """One request at a time. A request's time includes any retry that the receiver asks for."""
    times, total, started = [], 0, time.perf_counter()
    with client as post:
        for body, spans in requests:
            total += spans
            before = time.perf_counter()
            while not post(body):
                if time.perf_counter() - before > 300:
                    raise SystemExit("the receiver has asked for a retry for five minutes")
                time.sleep(0.5)
            times.append(time.perf_counter() - before)
    return Sent(total, time.perf_counter() - started, max(times))


@contextmanager
def over_http(url, **headers):
    def post(body):
        connection.request("POST", "/v1/traces", body, {"Content-Type": PROTOBUF, **headers})
        reply = connection.getresponse()
        text = reply.read()
        if reply.status not in (200, 429, 503):
            raise SystemExit(f"{url} answered {reply.status}: {text[:200]!r}")
        return reply.status == 200

    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        yield post


@contextmanager
def over_grpc(address, method=GRPC_TRACES):
    def post(body):
        try:
            channel.unary_unary(method)(body, timeout=120, wait_for_ready=True)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            return False
        return True

    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield post
