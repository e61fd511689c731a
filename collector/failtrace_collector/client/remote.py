"""A store behind a collector's HTTP API."""

import json
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from google.rpc.status_pb2 import Status

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.span import Batch
from failtrace_collector.client.location import without_secrets
from failtrace_collector.drafts import draft_folder
from failtrace_collector.http_client import Reply, Unreachable, UntrustedCertificate, is_web_address, request
from failtrace_collector.otlp.wire import TooLarge, parse_protobuf
from failtrace_collector.server.calls import API, batch_of, read_value, write_value
from failtrace_collector.server.errors import error_of

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 300
_RECORDS_PER_REQUEST = 4096


class Remote:
    """Connects directly, so that neither a proxy in the environment nor a redirect gets traces or token."""

    def __init__(self, url: str, token: str | None, certificate: str | None = None) -> None:
        self._shown = without_secrets(url)
        if not is_web_address(url):
            raise BadInput(f"{self._shown} is not a collector's URL; one looks like http://127.0.0.1:4318")
        self._headers = {}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise BadInput("FAILTRACE_TOKEN must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self._tls = _tls_context(certificate) if url.lower().startswith("https:") else None

    def close(self) -> None:
        """Each call has a connection of its own, so nothing is open."""

    def call(self, name: str, result: Any, arguments: dict[str, Any]) -> Any:
        body = json.dumps({key: write_value(value) for key, value in arguments.items()}).encode()
        with self._request("POST", f"{API}/{name}", body) as reply:
            return read_value(result, self._document(reply))

    def add_otlp(self, traces: bytes, logs: bytes) -> None:
        try:
            for path, body in (("/v1/logs", logs), ("/v1/traces", traces)):
                if body:
                    with self._request("POST", path, body, "application/x-protobuf") as reply:
                        reply.read()
        except TooLarge:
            self.add(batch_of(traces, logs))

    def add(self, batch: Batch) -> int:
        """A batch that is too large for the collector goes in halves."""
        records = len(batch.spans) + len(batch.logs)
        if records <= _RECORDS_PER_REQUEST:
            try:
                return int(self.call("add", int, {"batch": batch}))
            except TooLarge:
                if records <= 1:
                    raise
        # Log records go first, so that a trace which settles in between already has its content.
        logs = min(records // 2, len(batch.logs))
        spans = records // 2 - logs
        first = Batch(batch.spans[:spans], batch.logs[:logs])
        return self.add(first) + self.add(Batch(batch.spans[spans:], batch.logs[logs:]))

    def backup(self, target: Path) -> None:
        if target.exists():
            raise BadInput(f"{target} already exists; a backup needs a new file")
        try:
            with draft_folder(target.parent) as folder:
                draft = folder / "backup.duckdb"
                draft.touch(0o600)
                with draft.open("wb") as file:
                    file.writelines(self._download(f"{API}/backup"))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)
        except OSError as error:
            raise FailtraceError(f"cannot write {target}: {error.strerror}") from None

    def _download(self, path: str) -> Iterator[bytes]:
        with self._request("GET", path, timeout=None) as reply:
            yield from reply.chunks()

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        media_type: str = "application/json",
        timeout: float | None = _REPLY_SECONDS,
    ) -> Iterator[Reply]:
        url, headers = self._shown.rstrip("/") + path, {**self._headers, "Content-Type": media_type}
        try:
            with request(
                method, url, body, headers, timeout=timeout, connect_timeout=_CONNECT_SECONDS, tls=self._tls
            ) as reply:
                if reply.status != HTTPStatus.OK:
                    raise self._refusal(reply)
                yield reply
        except UntrustedCertificate as error:
            raise FailtraceError(
                f"the certificate of {self._shown} is not trusted ({error}); "
                "name its authority in SSL_CERT_FILE"
            ) from None
        except Unreachable as error:
            raise Unreachable(
                f"no collector answers at {self._shown} ({error}); start `failtrace serve`, or correct --db"
            ) from None

    def _refusal(self, reply: Reply) -> FailtraceError:
        if reply.status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT):
            return Unreachable("a proxy cannot reach it")
        if reply.media_type == "application/x-protobuf":
            return error_of(reply.status, parse_protobuf(reply.read(), Status).message)
        match self._document(reply):
            case {"message": str(message)}:
                return error_of(reply.status, message)
        return self._not_a_collector(reply)

    def _document(self, reply: Reply) -> Any:
        try:
            return json.loads(reply.read())
        except ValueError:
            raise self._not_a_collector(reply) from None

    def _not_a_collector(self, reply: Reply) -> FailtraceError:
        return FailtraceError(
            f"{self._shown} is not a failtrace collector (HTTP {reply.status}); correct --db"
        )


def _tls_context(pinned: str | None) -> ssl.SSLContext:
    if pinned is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=pinned)
    return context
