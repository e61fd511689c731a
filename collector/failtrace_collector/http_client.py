"""The collector's one HTTP client.

It never retries or follows a redirect, so a request reaches only the address that the user gave, at most
once. Each request has its own connection: on a stale one, nobody could tell whether the request arrived.
Errors never quote the URL, which may be a secret.
"""

import http.client
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, make_headers, parse_url

from failtrace.core.errors import TryLater
from failtrace.core.text import one_line

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_LONGEST_WAIT_SECONDS = 3600


class Unreachable(TryLater):
    """Nothing answered, or the reply broke off. The message is only the cause."""


class UntrustedCertificate(Unreachable):
    pass


class NotHttp(Unreachable):
    """Something answered, in another protocol."""


class Reply:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response
        self.status = response.status
        self.reason = response.reason or ""
        self.headers = response.headers

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def retry_after(self) -> float:
        """The seconds that the server asks us to wait, or 0."""
        try:
            return min(urllib3.Retry().get_retry_after(self._response) or 0, _LONGEST_WAIT_SECONDS)
        except (exceptions.InvalidHeader, ValueError, OverflowError):
            return 0

    def read(self, at_most: int | None = None) -> bytes:
        with _translated_errors():
            return self._response.read(at_most)

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives, so that the caller can bound its size and time."""
        with _translated_errors():
            while chunk := self._response.read1(2**20):
                yield chunk


@contextmanager
def request(
    method: str,
    url: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    timeout: float | None,
    connect_timeout: float | None = None,
    tls: ssl.SSLContext | None = None,
    use_proxy: bool = False,
) -> Iterator[Reply]:
    """Raises `Unreachable`; a reply of any status is returned. `user:password@` becomes basic authentication.

    With `use_proxy`, the environment's proxy is used for hosts other than this machine.
    """
    with _translated_errors():
        address = parse_url(url)
        sent = urllib3.HTTPHeaderDict({"User-Agent": "failtrace", **make_headers(basic_auth=_login(address))})
        sent.update(headers or {})
        pool = _pool(address, tls, use_proxy)
        response = pool.urlopen(
            method,
            address._replace(auth=None).url,
            body=body,
            headers=sent,
            retries=False,
            redirect=False,
            preload_content=False,
            timeout=urllib3.Timeout(connect=connect_timeout or timeout, read=timeout),
        )
    with pool, closing(response):
        yield Reply(response)


def is_web_address(url: str) -> bool:
    try:
        address = parse_url(url)
        has_host = bool((address.host or "").encode("idna")) and address.port != 0
    except ValueError:
        return False
    return has_host and address.scheme in ("http", "https") and url.isprintable() and " " not in url


def _login(address: Url) -> str | None:
    return ":".join(map(unquote, address.auth.partition(":")[::2])) if address.auth else None


def _pool(address: Url, tls: ssl.SSLContext | None, use_proxy: bool) -> urllib3.PoolManager:
    options = {"ssl_context": tls, "assert_hostname": None if not tls or tls.check_hostname else False}
    is_proxied = use_proxy and address.host not in _LOOPBACK and not proxy_bypass(address.host or "")
    if is_proxied and (proxy := getproxies().get(address.scheme or "")):
        login = make_headers(proxy_basic_auth=_login(parse_url(proxy)))
        return urllib3.ProxyManager(proxy, 1, None, login, **options)  # type: ignore[arg-type]
    return urllib3.PoolManager(1, None, **options)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.HTTPError, OSError, ValueError) as error:
        # urllib3 wraps the first error, in a message that names the host.
        wrapped = (error.__cause__, *reversed(error.args))
        cause = next((each for each in wrapped if isinstance(each, Exception)), error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise UntrustedCertificate(cause.verify_message, 0) from None
        if isinstance(cause, http.client.BadStatusLine) and not isinstance(cause, OSError):
            raise NotHttp("it does not answer in HTTP", 0) from None
        if isinstance(cause, TimeoutError):
            raise Unreachable("timed out", 0) from None
        raise Unreachable(one_line(getattr(cause, "strerror", None) or type(cause).__name__), 0) from None
