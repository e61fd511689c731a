"""The requests, made once by the load generator and kept on disk, and the clients that send them."""

import http.client
import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.collector import GRPC_TRACES, PROTOBUF
from tests.support.needs import SHARED

SPANS_PER_REQUEST = 512


def add_load_options(parser):
    parser.add_argument("--load", type=Path, default=SHARED / "bench" / "load.py", help="the load generator")
    parser.add_argument("--keep-load", type=Path, metavar="FOLDER", help="keep the requests for the next run")


class Load:
    """`generator` is a Python file whose `batch(seed)` gives an OTLP request of 512 spans."""

    def __init__(self, generator, folder, requests):
        if not generator.is_file():
            raise SystemExit(f"there is no load generator at {generator}; name one with --load")
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        missing = [number for number in range(requests) if not (folder / str(number)).exists()]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_generate, generator.resolve(), folder), missing, chunksize=8))

    def bodies(self, numbers):
        return ((self._folder / str(number)).read_bytes() for number in numbers)

    def first_span(self, number):
        request = ExportTraceServiceRequest.FromString(next(self.bodies([number])))
        return request.resource_spans[0].scope_spans[0].spans[0]


def _generate(generator, folder, number):
    if str(generator.parent) not in sys.path:
        sys.path.insert(0, str(generator.parent))
    draft = folder / f"{number}.new"
    draft.write_bytes(importlib.import_module(generator.stem).batch(number))
    draft.replace(folder / str(number))


@dataclass
class Sent:
    spans: int
    seconds: float
    longest_request: float

    @property
    def rate(self):
        return self.spans / self.seconds


def send(client, bodies):
    """One request at a time. A request's time includes any retry that the receiver asks for."""
    times, started = [], time.perf_counter()
    with client as post:
        for body in bodies:
            before = time.perf_counter()
            while not post(body):
                if time.perf_counter() - before > 300:
                    raise SystemExit("the receiver has asked for a retry for five minutes")
                time.sleep(0.5)
            times.append(time.perf_counter() - before)
    return Sent(len(times) * SPANS_PER_REQUEST, time.perf_counter() - started, max(times))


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
