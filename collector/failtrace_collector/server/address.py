"""Where to listen."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from typing import Self

from failtrace.core.errors import BadInput, FailtraceError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Address:
    host: str = LOOPBACK
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """`HOST:PORT` or `[IPv6]:PORT`; a port alone is on loopback."""
        host, _, port = text.strip().rpartition(":")
        if "/" in host or not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
            raise BadInput(f"{text!r} is not HOST:PORT, such as 127.0.0.1:4318")
        return cls(host.strip("[]") or LOOPBACK, int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def resolved(self) -> "Address":
        """With a numeric host, so that the address which is checked is the one which is bound."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise BadInput(
                f"cannot listen on {self}: no such host; give an address of this machine"
            ) from None
        ipv4_first = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return Address(str(ipv4_first[4][0]), self.port)

    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.resolved().host).is_loopback

    def from_here(self) -> "Address":
        """The address at which a process on this machine connects to it."""
        return Address({"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host), self.port)

    def listen(self, option: str) -> socket.socket:
        """`option` is the flag that a user would change if this fails."""
        try:
            return socket.create_server((self.host, self.port), family=self.family, backlog=1024)
        except OSError as error:
            cause = {
                errno.EADDRINUSE: "the port is already in use; stop what listens there, or",
                errno.EADDRNOTAVAIL: "this machine has no such address;",
                errno.EACCES: "the port needs privileges;",
            }.get(error.errno or 0, f"{error.strerror};")
            raise FailtraceError(f"cannot listen on {self}: {cause} choose another with {option}") from None
