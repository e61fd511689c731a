"""The real Jaeger, in memory, with every port on loopback."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.cli import eventually, free_port
from tests.support.needs import program

_LISTENERS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)


@dataclass(frozen=True)
class Jaeger:
    url: str
    """Of the query API."""
    zipkin_url: str
    """Where Zipkin v2 JSON is posted."""

    def get(self, path):
        """The JSON reply, or None if there is none yet."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as reply:
                return json.load(reply)
        except OSError:
            return None

    def post_zipkin(self, spans):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.zipkin_url, json.dumps(spans).encode(), headers)
        urllib.request.urlopen(request, timeout=30).close()

    def trace(self, trace_id, spans):
        """The reply for that trace, once it has that many spans: Jaeger acknowledges before it stores."""

        def stored():
            reply = self.get(f"/api/traces/{trace_id}")
            return reply if reply and len(reply["data"][0]["spans"]) >= spans else None

        return eventually(stored)


def loopback_addresses():
    """A free port for each flag that would else listen on every interface."""
    addresses = {}
    for flag in _LISTENERS:
        while (address := f"127.0.0.1:{free_port()}") in addresses.values():
            pass
        addresses[flag] = address
    return addresses


def tags_of(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


@contextmanager
def running_jaeger(zipkin_port=None):
    """A fixed `zipkin_port` is for a Jaeger that comes up after its sender."""
    addresses = loopback_addresses()
    if zipkin_port:
        addresses["collector.zipkin.host-port"] = f"127.0.0.1:{zipkin_port}"
    flags = [f"--{flag}={address}" for flag, address in addresses.items()]
    process = subprocess.Popen(
        [program("jaeger-all-in-one"), "--log-level=error", *flags],
        env={**os.environ, "JAEGER_DISABLED": "true", "SPAN_STORAGE_TYPE": "memory"},
    )
    jaeger = Jaeger(
        f"http://{addresses['query.http-server.host-port']}",
        f"http://{addresses['collector.zipkin.host-port']}/api/v2/spans",
    )

    def ready():
        assert process.poll() is None, "Jaeger exited"
        # Its v3 routes call its own gRPC port, and answer 503 until they have connected.
        return jaeger.get("/api/services") and jaeger.get("/api/v3/services") is not None

    try:
        eventually(ready)
        yield jaeger
    finally:
        process.kill()
        process.wait()
