"""A store behind a collector's HTTP API."""

import http.client
import json
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from failtrace.core.errors import BadInput, FailtraceError, TryLater
from failtrace.core.span import Batch
from failtrace.core.text import one_line
from failtrace_collector.client.location import without_secrets
from failtrace_collector.otlp.wire import TooLarge
from failtrace_collector.server.calls import API, store_call
from failtrace_collector.server.errors import error_of

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 300
_RECORDS_PER_REQUEST = 4096


class Unreachable(TryLater):
    """Nothing answered, or the answer broke off."""


class Remote:
    """Connects directly, so that neither a proxy in the environment nor a redirect gets traces or token."""

    def __init__(self, url: str, token: str | None, certificate: str | None = None) -> None:
        self._shown = without_secrets(url)
        try:
            self._url = urlsplit(url)
            self._port = self._url.port
            valid = bool((self._url.hostname or "").encode("idna")) and " " not in url and url.isprintable()
        except ValueError:
            valid = False
        if not valid:
            raise BadInput(f"{self._shown} is not a collector's URL; one looks like http://127.0.0.1:4318")
        self._headers = {"Content-Type": "application/json"}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise BadInput("FAILTRACE_TOKEN must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self._tls = _tls_context(certificate) if self._url.scheme == "https" else None

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        if name == "add":
            return self._add(*arguments, **keywords)
        if name == "backup":
            return self._backup(*arguments, **keywords)
        return self._call(name, *arguments, **keywords)

    def close(self) -> None:
        """Each call has a connection of its own, so nothing is open."""

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        call = store_call(name)
        body = json.dumps(call.write_arguments(*arguments, **keywords)).encode()
        with self._request("POST", name, body) as reply:
            return call.read_result(self._document(reply))

    def _add(self, batch: Batch) -> int:
        records = len(batch.spans) + len(batch.logs)
        if records <= _RECORDS_PER_REQUEST:
            try:
                return int(self._call("add", batch))
            except TooLarge:
                if records <= 1:
                    raise
        # Log records go first, so that a trace which settles in between already has its content.
        logs = min(records // 2, len(batch.logs))
        spans = records // 2 - logs
        first = Batch(batch.spans[:spans], batch.logs[:logs])
        return self._add(first) + self._add(Batch(batch.spans[spans:], batch.logs[logs:]))

    def _backup(self, target: Path) -> None:
        if target.exists():
            raise BadInput(f"{target} already exists; a backup needs a new file")
        try:
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as folder:
                draft = Path(folder, "backup.duckdb")
                draft.touch(0o600)
                with draft.open("wb") as file:
                    file.writelines(self._download("backup"))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)
        except OSError as error:
            raise FailtraceError(f"cannot write {target}: {error.strerror}") from None

    def _download(self, name: str) -> Iterator[bytes]:
        with self._request("GET", name, patience=None) as reply:
            while piece := reply.read(2**20):
                yield piece

    @contextmanager
    def _request(
        self, method: str, name: str, body: bytes | None = None, patience: float | None = _REPLY_SECONDS
    ) -> Iterator[http.client.HTTPResponse]:
        host = self._url.hostname or ""
        connection = (
            http.client.HTTPSConnection(host, self._port, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, self._port, timeout=_CONNECT_SECONDS)
        )
        try:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(patience)
                connection.request(method, f"{self._url.path.rstrip('/')}{API}/{name}", body, self._headers)
                reply = connection.getresponse()
                if reply.status != http.HTTPStatus.OK:
                    raise self._refusal(reply)
                yield reply
        except ssl.SSLCertVerificationError as error:
            raise FailtraceError(
                f"the certificate of {self._shown} is not trusted ({error.verify_message}); "
                "name its authority in SSL_CERT_FILE"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            cause = one_line(getattr(error, "strerror", None) or str(error))
            raise Unreachable(
                f"no collector answers at {self._shown} ({cause}); start `failtrace serve`, or correct --db"
            ) from None

    def _refusal(self, reply: http.client.HTTPResponse) -> FailtraceError:
        if reply.status in (502, 504):
            return Unreachable(f"a proxy cannot reach the collector at {self._shown}")
        match self._document(reply):
            case {"message": str(message)}:
                return error_of(reply.status, message)
        return self._stranger(reply)

    def _document(self, reply: http.client.HTTPResponse) -> Any:
        try:
            return json.loads(reply.read())
        except ValueError:
            raise self._stranger(reply) from None

    def _stranger(self, reply: http.client.HTTPResponse) -> FailtraceError:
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
