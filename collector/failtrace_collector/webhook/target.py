"""Posts to a webhook. Its URL is a secret, so no message, error or repr holds any part of it."""

import base64
import http.client
import json
import ssl
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from failtrace.core.errors import TryLater

TIMEOUT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 3600
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """Trace text goes only where the user said."""


class Target:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "failtrace"}
        if parts.username is not None:
            pair = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self._opener = build_opener(
            _NoRedirects, ProxyHandler({} if parts.hostname in _THIS_MACHINE else None)
        )

    def post(self, document: Any) -> None:
        """Raises `TryLater`, with the wait that the receiver asked for, if any."""
        request = Request(self._url, json.dumps(document).encode(), self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as refusal:
            with refusal:
                asked = refusal.headers.get("Retry-After", "").strip()
            wait = min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() and len(asked) < 10 else 0
            raise TryLater(f"it answered HTTP {refusal.code}", wait) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise TryLater(_cause(error.reason if isinstance(error, URLError) else error), 0) from None


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        return False
    plain = url.isascii() and url.isprintable() and not set(url) & set(" <>|")
    return plain and has_host and parts.scheme in ("http", "https")


def _cause(error: object) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted; name its authority in SSL_CERT_FILE"
    if isinstance(error, TimeoutError):
        return f"it did not answer in {TIMEOUT_SECONDS} s"
    return f"it cannot be reached ({getattr(error, 'strerror', None) or type(error).__name__})"
