"""A back end as the user names it: a URL, and headers for it."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line

_SCHEMES = ("http", "https", "grpc", "grpcs", "zipkin+http", "zipkin+https")
_TRACES, _ZIPKIN_SPANS = "/v1/traces", "/api/v2/spans"
_HEADER = re.compile(r"(?:(?P<host>[^/=\s]+)/)?(?P<name>[\w.-]+)(?:=|: )(?P<value>[ -~]+)", re.ASCII)
_RESERVED = re.compile("content-(length|type|encoding)|transfer-encoding|.*-bin", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Destination:
    scheme: str
    host: str
    port: int
    path: str
    """Where spans are posted; empty for gRPC."""
    query: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """No error repeats the URL, which may hold a password."""
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            rest = parts.path + parts.query
            # An @ further on belongs to a password whose slash was not escaped.
            valid = host and port != 0 and re.fullmatch("[!-?A-~]*", host + rest) and not parts.fragment
        except ValueError:
            valid = False
        if not valid or parts.scheme not in _SCHEMES:
            raise BadInput(
                "expected a URL like http://HOST:4318, grpc://HOST:4317 or zipkin+http://HOST:9411, or with"
                " https, grpcs or zipkin+https; percent-encode any user and password"
            )
        path, headers, password = parts.path.rstrip("/"), {}, unquote(parts.password or "")
        if parts.scheme.startswith("grpc"):
            if path or parts.query:
                raise BadInput("a gRPC URL has no path: write grpc://HOST:4317")
            usual_port = 443 if parts.scheme == "grpcs" else 4317
        else:
            ending = _ZIPKIN_SPANS if parts.scheme.startswith("zipkin") else _TRACES
            path = path.removesuffix(ending) + ending
            usual_port = 443 if parts.scheme.endswith("s") else 80
        if parts.username is not None:
            pair = f"{unquote(parts.username)}:{password}".encode(errors="replace")
            headers["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        return cls(parts.scheme, host, port or usual_port, path, parts.query, headers, password)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def name(self) -> str:
        """What logs, metrics and the database call it. A new password does not make a new destination."""
        return f"{self.scheme}://{self.address}{self.path}"

    @property
    def is_zipkin(self) -> bool:
        return self.scheme.startswith("zipkin")

    @property
    def has_tls(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def logs_path(self) -> str:
        return self.path.removesuffix(_TRACES) + "/v1/logs"

    def redacted(self, text: str) -> str:
        """What a server said, fit for a log even if it repeats the credentials."""
        values = [*self.headers.values(), *(value for _, value in parse_qsl(self.query))]
        secrets = {self.password, self.query, *values, *(value.rpartition(" ")[2] for value in values)}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return one_line(text)


def parse_destinations(urls: Sequence[str], headers: Sequence[str]) -> list[Destination]:
    """A header is `NAME=VALUE` for all of them, or `HOST[:PORT]/NAME=VALUE` for some."""
    chosen: dict[str, Destination] = {}
    for destination in map(Destination.parse, urls):
        if chosen.setdefault(destination.name, destination) != destination:
            raise BadInput(f"{destination.name} is named twice, with different credentials")
    for header in headers if chosen else ():
        match = _HEADER.fullmatch(unquote(header).strip())
        if not match or _RESERVED.fullmatch(match["name"]):
            raise BadInput("expected a header like NAME=VALUE or HOST/NAME=VALUE, in printable ASCII")
        host, addition = (match["host"] or "").lower(), {match["name"].lower(): match["value"].strip()}
        meant = [one for one in chosen.values() if host in ("", one.host, one.address)]
        if not meant:
            raise BadInput("a header is for a host that no destination has")
        chosen |= {one.name: replace(one, headers=one.headers | addition) for one in meant}
    return list(chosen.values())
