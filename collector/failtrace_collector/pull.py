"""Reads one trace from a Jaeger or Tempo that the user runs."""

import base64
import re
import time
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from failtrace.core.errors import BadInput, FailtraceError, NotFound
from failtrace.core.span import Batch
from failtrace.core.text import one_line
from failtrace_collector.files import NotATrace, decoding, read

TIMEOUT_SECONDS = 60

# Jaeger and older Tempos answer the first, and newer Tempos the second.
_ROUTES = ("/api/traces/", "/api/v2/traces/")
_TRACE_ID = re.compile("[0-9a-f]{1,32}")


def pull(url: str, trace_id: str) -> Batch:
    """`url` is the base of the query API. A user and password in it are sent as basic authentication."""
    return pull_with_page(url, trace_id)[0]


def pull_with_page(url: str, trace_id: str) -> tuple[Batch, str | None]:
    """Also the address of the server's page, if it is a Jaeger. Tempo has none."""
    if not _TRACE_ID.fullmatch(trace_id.lower()):
        raise BadInput(f"{one_line(trace_id, 60)!r} is no trace id; give all of its hex digits")
    trace_id = trace_id.lower().zfill(32)
    base, headers = _address(url)
    problem: FailtraceError | None = None
    for route in _ROUTES:
        body = _get(base, route + trace_id, headers)
        if body is None:
            continue
        try:
            batch = read(body, name=f"the reply of {base}").batch
        except NotATrace:
            continue  # such as the page that Jaeger serves for every route that it does not know
        except BadInput as error:
            problem = problem or error
            continue
        if spans := [span for span in batch.spans if span.trace_id == trace_id]:
            return Batch(spans), base if b'"operationName":' in body else None
    raise problem or NotFound(
        f"{base} has no trace {trace_id}; give the whole id, and the address of the query API"
        " (Jaeger's is on port 16686, Tempo's on 3200)"
    )


def _address(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its secrets, and the headers to send."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise BadInput("the address to pull from must be like http://localhost:16686")
    headers = {"Accept": "application/json"}
    if parts.username:
        secret = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(secret.encode()).decode()}"
    path = re.sub(r"(?:/api(?:/v2)?(?:/traces)?|/search|/trace/\w+)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", headers


def _get(base: str, path: str, headers: dict[str, str]) -> bytes | None:
    try:
        request = Request(base + path, headers=headers)
        with build_opener(_SameServerOnly).open(request, timeout=TIMEOUT_SECONDS) as reply:
            return _body(reply)
    except HTTPError as error:
        error.close()
        if error.code == 404:
            return None
        hint = "; put user:password@ in the URL" if error.code in (401, 403) else ""
        raise FailtraceError(f"{base} answered {error.code} {one_line(error.reason, 80)}{hint}") from None
    except BadInput as error:
        raise BadInput(f"the reply of {base}: {error}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise FailtraceError(f"cannot read from {base}: {one_line(str(cause))}") from None


def _body(reply: HTTPResponse) -> bytes:
    decoding.check_size(reply.length or 0)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    body = bytearray()
    while chunk := reply.read1(2**20):
        body += chunk
        decoding.check_size(len(body))
        if time.monotonic() > deadline:
            raise TimeoutError(f"the reply took more than {TIMEOUT_SECONDS} seconds")
    return bytes(body)


class _SameServerOnly(HTTPRedirectHandler):
    def redirect_request(
        self, req: Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> Request | None:
        origin, target = urlsplit(req.full_url), urlsplit(newurl)
        fp.close()  # Left open, its body would be read without a limit.
        if (origin.scheme, origin.netloc) != (target.scheme, target.netloc):
            raise FailtraceError(
                f"{origin.scheme}://{origin.netloc} redirects to another server,"
                f" {target.scheme}://{one_line(target.netloc, 80)}; give that address if you trust it"
            )
        return super().redirect_request(req, fp, code, msg, headers, newurl)
