"""Requests to one server's API, within limits on size and time."""

import json
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin, urlsplit

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.text import one_line, printable
from failtrace_collector import http_client
from failtrace_collector.files import decoding

TIMEOUT_SECONDS = 60
_ATTEMPTS = 6
_LONGEST_WAIT_SECONDS = 120
_REDIRECTS = (301, 302, 303, 307, 308)


class Response(NamedTuple):
    status: int
    body: bytes
    is_page: bool
    """It is HTML, which many servers answer on every route that they do not know."""


class Api:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        """The address without its password."""
        self.has_password = bool(parts.username)
        self.headers = dict(headers)
        self.login_hint = ""
        """What to do about a 401 or 403."""

    def get(self, path: str, **query: Any) -> Any:
        """None if the server has no such route or record."""
        given = {key: value for key, value in query.items() if value is not None}
        return self.call("GET", f"{path}?{urlencode(given, doseq=True)}" if given else path)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        response = self.send(method, path, body)
        if response.status in (404, 405, 410) or (response.is_page and response.status == 200):
            return None
        if response.status >= 300:
            raise self.refusal(response)
        try:
            value = json.loads(response.body or b"{}")
            decoding.check_depth(value)
        except (ValueError, RecursionError):
            raise FailtraceError(
                f"{self.name} did not answer in JSON; is this the address of its API?"
            ) from None
        return value

    def write(self, path: str, body: Any) -> None:
        if self.call("POST", path, body) is None:
            raise FailtraceError(
                f"the verdict was not written: {self.name} has no such trace, or no route {path}"
            )

    def refusal(self, response: Response) -> FailtraceError:
        reason = (
            "" if response.is_page else printable(one_line(response.body[:2000].decode(errors="replace")))
        )
        hint = f"; {self.login_hint}" if response.status in (401, 403) else ""
        return FailtraceError(f"{self.name} answered {response.status}{': ' if reason else ''}{reason}{hint}")

    def send(self, method: str, path: str, body: Any = None) -> Response:
        """Waits out rate limits, and follows redirects on the same server only."""
        url, data = self._url + path, None if body is None else json.dumps(body).encode()
        headers = {"Accept": "application/json", **({"Content-Type": "application/json"} if data else {})}
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                with http_client.request(
                    method, url, data, headers | self.headers, timeout=TIMEOUT_SECONDS, use_proxy=True
                ) as reply:
                    wait = reply.retry_after or 2.0 ** (attempt - 1)
                    if reply.status in _REDIRECTS and attempt < _ATTEMPTS:
                        url, wait = self._redirected(url, reply.headers.get("Location", "")), 0
                    elif reply.status != 429 or attempt == _ATTEMPTS or wait > _LONGEST_WAIT_SECONDS:
                        return Response(reply.status, _body(reply), reply.media_type == "text/html")
                time.sleep(wait)
        except http_client.Unreachable as error:
            raise FailtraceError(f"cannot read from {self.name}: {error}") from None
        except BadInput as error:
            raise BadInput(f"the reply of {self.name}: {error}") from None
        raise AssertionError("the last attempt returns")

    def _redirected(self, url: str, location: str) -> str:
        origin, target = urlsplit(url), urlsplit(urljoin(url, location))
        if (origin.scheme, _host(origin.netloc)) != (target.scheme, _host(target.netloc)):
            raise FailtraceError(
                f"{self.name} redirects to another server,"
                f" {target.scheme}://{one_line(_host(target.netloc), 80)}; give that address if you trust it"
            )
        return target._replace(netloc=origin.netloc).geturl()


def _host(netloc: str) -> str:
    return netloc.rpartition("@")[2]


def _body(reply: http_client.Reply) -> bytes:
    deadline, body = time.monotonic() + TIMEOUT_SECONDS, bytearray()
    for chunk in reply.chunks():
        body += chunk
        decoding.check_size(len(body))
        if time.monotonic() > deadline:
            raise http_client.Unreachable(f"the reply took more than {TIMEOUT_SECONDS} seconds")
    return bytes(body)
