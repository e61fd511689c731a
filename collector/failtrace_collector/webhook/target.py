"""Posts JSON to a webhook. Its URL is a secret, so no error or repr contains it."""

import json
from typing import Any

from failtrace.core.errors import TryLater
from failtrace_collector.http_client import Unreachable, UntrustedCertificate, request

TIMEOUT_SECONDS = 10
_HEADERS = {"Content-Type": "application/json"}


class Target:
    def __init__(self, url: str) -> None:
        self._url = url

    def post(self, document: Any) -> None:
        """Raises `TryLater` on any failure, with the receiver's Retry-After if it sent one."""
        body = json.dumps(document).encode()
        try:
            with request("POST", self._url, body, _HEADERS, timeout=TIMEOUT_SECONDS, use_proxy=True) as reply:
                if not 200 <= reply.status < 300:
                    raise TryLater(f"it answered HTTP {reply.status}", reply.retry_after)
        except UntrustedCertificate:
            raise TryLater("its certificate is not trusted; name its authority in SSL_CERT_FILE", 0) from None
        except Unreachable as error:
            raise TryLater(f"it cannot be reached ({error})", 0) from None
