"""Who may do what. With no token set, anyone who can connect may do anything, but no foreign web page."""

import base64
import hmac
import ipaddress
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.text import one_line
from failtrace_collector.server.address import Address
from failtrace_collector.server.errors import Refused

COOKIE = "failtrace_session"
SESSION_SECONDS = 12 * 3600


class Right(Enum):
    """What a caller must have been granted."""

    NONE = auto()
    INGEST = auto()
    READ_WRITE = auto()


@dataclass(frozen=True, slots=True)
class Access:
    token: str | None = field(default=None, repr=False)
    ingest_token: str | None = field(default=None, repr=False)
    unprotected: bool = False
    """`--no-auth`: an address beyond loopback may go without tokens."""
    hosts: tuple[str, ...] = ()
    """Names that the collector goes by, besides localhost and numeric addresses."""
    owner_key: str = field(default_factory=secrets.token_urlsafe, repr=False)

    def __post_init__(self) -> None:
        for token in filter(None, (self.token, self.ingest_token)):
            if not (token.isascii() and token.isprintable()) or " " in token:
                raise BadInput("a token must be printable ASCII with no spaces; try `openssl rand -hex 24`")

    @property
    def needs_tokens(self) -> bool:
        return bool(self.token or self.ingest_token)

    def check_address(self, address: Address) -> None:
        if not (self.needs_tokens or self.unprotected or address.is_loopback()):
            raise FailtraceError(
                f"{address} is reachable from other machines, so it needs a token: set FAILTRACE_TOKEN and "
                "FAILTRACE_INGEST_TOKEN, or pass --no-auth"
            )

    def check_source(self, method: str, headers: Mapping[str, str]) -> None:
        """Refuse what a browser sends on behalf of another site."""
        host = headers.get("Host", "").lower()
        # DNS rebinding makes a foreign page same-origin. With tokens that is harmless, for it has none.
        if not self.needs_tokens and not self._is_own_name(_name_in(host)):
            raise Refused(
                HTTPStatus.FORBIDDEN,
                f"the Host {one_line(host, 80)!r} is not this collector's; if it is, start with --allow-host",
            )
        if (origin := headers.get("Origin")) is not None:
            authority = origin.lower().partition("://")[2]
            foreign = not authority or (authority != host and authority not in self.hosts)
        else:
            following_link = method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
            foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not following_link
        if foreign:
            raise Refused(HTTPStatus.FORBIDDEN, "requests from other web pages are refused")

    def check_right(self, right: Right, authorization: str, cookies: str = "") -> None:
        if right is Right.NONE or not self.needs_tokens:
            return
        offered = _token_in(authorization)
        if self.is_token(offered) or _same(offered, self.owner_key) or self._has_session(cookies):
            return
        if _same(offered, self.ingest_token):
            if right is Right.INGEST:
                return
            raise Refused(HTTPStatus.FORBIDDEN, "the ingest token only sends spans; use FAILTRACE_TOKEN")
        variable = (
            "FAILTRACE_INGEST_TOKEN" if right is Right.INGEST and self.ingest_token else "FAILTRACE_TOKEN"
        )
        problem = "the token is wrong" if offered else "a token is needed"
        raise Refused(HTTPStatus.UNAUTHORIZED, f"{problem}: use the collector's {variable} as bearer token")

    def is_token(self, offered: str) -> bool:
        return _same(offered, self.token)

    def new_session(self) -> str:
        """Signed rather than stored, so that it holds on every collector that has the same token."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def _signed(self, expiry: str) -> str:
        key = (self.token or self.owner_key).encode()
        return f"{expiry}.{hmac.new(key, f'session {expiry}'.encode(), 'sha256').hexdigest()}"

    def _has_session(self, cookies: str) -> bool:
        for cookie in cookies.split(";"):
            name, _, session = cookie.strip().partition("=")
            expiry = session.partition(".")[0]
            if name == COOKIE and _same(session, self._signed(expiry)) and int(expiry) > time.time():
                return True
        return False

    def _is_own_name(self, name: str) -> bool:
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return True
        # No browser leaves the Host out.
        return name in ("", "localhost", *map(_name_in, self.hosts))


def _name_in(authority: str) -> str:
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]


def _token_in(authorization: str) -> str:
    """A bearer token, or the password of basic authentication under any user name."""
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else ""


def _same(offered: str, secret: str | None) -> bool:
    return bool(secret) and offered.isascii() and hmac.compare_digest(offered, secret or "")
