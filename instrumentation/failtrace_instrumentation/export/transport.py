"""Where spans go, and one attempt at sending them there."""

import gzip
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from failtrace.core.errors import BadInput, TryLater
from failtrace_instrumentation.export import replies
from failtrace_instrumentation.guard import warn_once

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
_DEFAULT_GRPC_ENDPOINT = "http://127.0.0.1:4317"
_TIMEOUT_SECONDS = 30
_MAX_REPLY_BYTES = 2**16
_RETRIED_BY_GRPC = {"CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "DATA_LOSS"}


class TooLarge(BadInput):
    """The collector may take the same spans in smaller batches."""


class Transport(Protocol):
    url: str

    def send(self, request: bytes) -> bytes:
        """Returns the collector's reply.

        Raises OSError if nobody answers, TryLater if the collector is busy, BadInput if it refuses.
        """


@dataclass
class Connection:
    """The options that HTTP and gRPC share. The last three are paths of PEM files."""

    headers: dict[str, str]
    compressed: bool = False
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None


def transport_from(env: Mapping[str, str], endpoint: str | None = None) -> Transport:
    def standard(name: str) -> str:
        value = env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}", "")
        return value.strip()

    compression = standard("COMPRESSION").lower()
    if compression not in ("", "none", "gzip"):
        warn_once("compression", f"the compression {compression!r} is not supported, so gzip is used")
    connection = Connection({}, compressed=compression not in ("", "none"))
    if token := env.get("FAILTRACE_INGEST_TOKEN"):
        connection.headers["authorization"] = f"Bearer {token.strip()}"
    if url := endpoint or env.get("FAILTRACE_ENDPOINT"):
        # The standard headers and certificates are left out here: they may be for another backend.
        if url.startswith(("grpc://", "grpcs://")):
            return Grpc(url, connection)
        return Http(_with_path(url), connection)
    if env.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return Nowhere()
    connection.headers |= key_values(standard("HEADERS"), lower=True)
    connection.certificate = standard("CERTIFICATE") or None
    connection.client_certificate = standard("CLIENT_CERTIFICATE") or None
    connection.client_key = standard("CLIENT_KEY") or None
    if standard("PROTOCOL") == "grpc":
        url = standard("ENDPOINT") or _DEFAULT_GRPC_ENDPOINT
        scheme = "" if "://" in url else "http://" if standard("INSECURE").lower() == "true" else "https://"
        return Grpc(scheme + url, connection)
    url = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _with_path(
        standard("ENDPOINT") or DEFAULT_ENDPOINT
    )
    return Http(url, connection)


def key_values(text: str, lower: bool = False) -> dict[str, str]:
    """Reads the `a=1,b=2` lists of the standard variables."""
    pairs = (item.split("=", 1) for item in text.split(",") if "=" in item)
    return {(key.lower() if lower else key).strip(): unquote(value.strip()) for key, value in pairs}


def _with_path(base: str) -> str:
    base = base if "://" in base else f"http://{base}"
    return base.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"


class Nowhere:
    url = ""

    def send(self, request: bytes) -> bytes:
        return b""


@dataclass
class Http:
    url: str
    connection: Connection
    _opener: Any = field(default=None, repr=False)

    def send(self, request: bytes) -> bytes:
        import http.client
        import urllib.error
        import urllib.request

        headers = {**self.connection.headers, "content-type": "application/x-protobuf"}
        if self.connection.compressed:
            request, headers["content-encoding"] = gzip.compress(request, compresslevel=1), "gzip"
        try:
            self._opener = self._opener or self._open()
            message = urllib.request.Request(self.url, request, headers)
            with self._opener.open(message, timeout=_TIMEOUT_SECONDS) as response:
                return bytes(response.read(_MAX_REPLY_BYTES))
        except urllib.error.HTTPError as error:
            with error:
                said = f"HTTP {error.code} {replies.status_message(error.read(_MAX_REPLY_BYTES))}".strip()
            if error.code in (429, 502, 503, 504):
                raise TryLater(said, replies.retry_after(error.headers["Retry-After"])) from None
            hint = "; check FAILTRACE_INGEST_TOKEN" if error.code in (401, 403) else ""
            raise (TooLarge if error.code == 413 else BadInput)(said + hint) from None
        except urllib.error.URLError as error:
            raise OSError(error.reason) from None
        except (ValueError, http.client.InvalidURL):
            raise BadInput("the address or a header is malformed") from None
        except http.client.HTTPException as error:
            raise OSError(f"no HTTP answer: {type(error).__name__}") from None

    def _open(self) -> Any:
        import urllib.request as web

        address = urlsplit(self.url)
        # No redirects are followed: they would carry the token elsewhere.
        handlers = [
            web.HTTPHandler(),
            web.HTTPErrorProcessor(),
            web.HTTPDefaultErrorHandler(),
            web.UnknownHandler(),
        ]
        if address.scheme == "https":
            handlers.append(web.HTTPSHandler(context=self._tls()))
        if address.hostname not in ("127.0.0.1", "localhost", "::1"):
            handlers.append(web.ProxyHandler())
        opener = web.OpenerDirector()
        for handler in handlers:
            opener.add_handler(handler)
        return opener

    def _tls(self) -> Any:
        import ssl

        files = self.connection
        try:
            context = ssl.create_default_context(cafile=files.certificate)
            if files.client_certificate:
                # With no password given, OpenSSL would ask for one on the program's terminal.
                context.load_cert_chain(files.client_certificate, files.client_key, password="")
        except OSError as error:
            paths = filter(None, (files.certificate, files.client_certificate, files.client_key))
            raise OSError(f"cannot load {' or '.join(paths)}: {error}") from None
        return context


@dataclass
class Grpc:
    url: str
    connection: Connection

    def send(self, request: bytes) -> bytes:
        try:
            grpc = import_module("grpc")
        except ImportError:
            raise BadInput("gRPC needs the package grpcio; install it, or use OTLP/HTTP") from None
        # A channel per batch survives a fork.
        with self._channel(grpc) as channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            headers = tuple(self.connection.headers.items())
            try:
                return bytes(export(request, timeout=_TIMEOUT_SECONDS, metadata=headers))
            except grpc.RpcError as error:
                code = error.code().name
                status = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
                delay = replies.retry_delay(status)
                is_throttled = delay is not None and code in ("UNAVAILABLE", "RESOURCE_EXHAUSTED")
                if is_throttled or code in _RETRIED_BY_GRPC:
                    raise TryLater(code, delay or 0.0) from None
                if code == "UNAVAILABLE":
                    raise OSError(code) from None
                raise (TooLarge if code == "RESOURCE_EXHAUSTED" else BadInput)(code) from None

    def _channel(self, grpc: Any) -> Any:
        address, options = urlsplit(self.url), self.connection
        compression = grpc.Compression.Gzip if options.compressed else None
        if address.scheme not in ("https", "grpcs"):
            return grpc.insecure_channel(address.netloc, compression=compression)
        paths = (
            options.certificate,
            options.client_key or options.client_certificate,
            options.client_certificate,
        )
        credentials = grpc.ssl_channel_credentials(
            *(Path(path).read_bytes() if path else None for path in paths)
        )
        return grpc.secure_channel(address.netloc, credentials, compression=compression)
