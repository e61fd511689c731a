"""Where spans go, and one attempt at sending them there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from failtrace.core.errors import BadInput, TryLater

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
_DEFAULT_GRPC_ENDPOINT = "http://127.0.0.1:4317"
_TIMEOUT_SECONDS = 30
_RETRIED_BY_GRPC = {"CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "DATA_LOSS"}


class TooLarge(BadInput):
    """The collector may take the same spans in smaller batches."""


class Transport(Protocol):
    url: str

    def send(self, request: bytes) -> None:
        """Raises OSError if nobody answers, TryLater if the collector is busy, BadInput if it refuses."""


def transport_from(env: Mapping[str, str], endpoint: str | None = None) -> Transport:
    def standard(name: str) -> str:
        return env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    headers = {}
    if token := env.get("FAILTRACE_INGEST_TOKEN"):
        headers["authorization"] = f"Bearer {token.strip()}"
    if url := endpoint or env.get("FAILTRACE_ENDPOINT"):
        # The standard headers are left out here: they may hold the key to another backend.
        if url.startswith(("grpc://", "grpcs://")):
            return Grpc(url, headers)
        return Http(_with_path(url), headers)
    headers |= key_values(standard("HEADERS"), lower=True)
    certificate = standard("CERTIFICATE") or None
    if standard("PROTOCOL") == "grpc":
        url = standard("ENDPOINT") or _DEFAULT_GRPC_ENDPOINT
        scheme = "" if "://" in url else "http://" if standard("INSECURE").lower() == "true" else "https://"
        return Grpc(scheme + url, headers, certificate)
    url = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _with_path(
        standard("ENDPOINT") or DEFAULT_ENDPOINT
    )
    return Http(url, headers, certificate)


def key_values(text: str, lower: bool = False) -> dict[str, str]:
    """Reads the `a=1,b=2` lists of the standard variables."""
    pairs = (item.split("=", 1) for item in text.split(",") if "=" in item)
    return {(key.lower() if lower else key).strip(): unquote(value.strip()) for key, value in pairs}


def _with_path(base: str) -> str:
    base = base if "://" in base else f"http://{base}"
    return base.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"


@dataclass
class Http:
    url: str
    headers: dict[str, str]
    certificate: str | None = None
    _opener: Any = field(default=None, repr=False)

    def send(self, request: bytes) -> None:
        import http.client
        import urllib.error
        import urllib.request

        try:
            self._opener = self._opener or self._open()
            headers = {**self.headers, "content-type": "application/x-protobuf"}
            message = urllib.request.Request(self.url, request, headers)
            with self._opener.open(message, timeout=_TIMEOUT_SECONDS) as response:
                response.read()
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (429, 502, 503, 504):
                raise TryLater(f"HTTP {error.code}") from None
            hint = "; check FAILTRACE_INGEST_TOKEN" if error.code in (401, 403) else ""
            raise (TooLarge if error.code == 413 else BadInput)(f"HTTP {error.code}{hint}") from None
        except urllib.error.URLError as error:
            raise OSError(error.reason) from None
        except (ValueError, http.client.InvalidURL):
            raise BadInput("the address or a header is malformed") from None
        except http.client.HTTPException as error:
            raise OSError(f"no HTTP answer: {type(error).__name__}") from None

    def _open(self) -> Any:
        import ssl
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
            handlers.append(web.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate)))
        if address.hostname not in ("127.0.0.1", "localhost", "::1"):
            handlers.append(web.ProxyHandler())
        opener = web.OpenerDirector()
        for handler in handlers:
            opener.add_handler(handler)
        return opener


@dataclass
class Grpc:
    url: str
    headers: dict[str, str]
    certificate: str | None = None

    def send(self, request: bytes) -> None:
        # Loaded only in a program whose user chose gRPC. A channel per batch survives a fork.
        grpc = import_module("grpc")
        address = urlsplit(self.url)
        if address.scheme in ("https", "grpcs"):
            roots = None
            if self.certificate:
                with open(self.certificate, "rb") as file:
                    roots = file.read()
            channel = grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials(roots))
        else:
            channel = grpc.insecure_channel(address.netloc)
        with channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            try:
                export(request, timeout=_TIMEOUT_SECONDS, metadata=tuple(self.headers.items()))
            except grpc.RpcError as error:
                code = error.code().name
                busy = any(key == "grpc-status-details-bin" for key, _ in error.trailing_metadata() or ())
                if code in _RETRIED_BY_GRPC or (code == "UNAVAILABLE" and busy):
                    raise TryLater(code) from None
                if code == "UNAVAILABLE":
                    raise OSError(code) from None
                raise (TooLarge if code == "RESOURCE_EXHAUSTED" else BadInput)(code) from None
