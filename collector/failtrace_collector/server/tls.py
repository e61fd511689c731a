"""One certificate and key for both ports."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from failtrace.core.errors import BadInput

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Tls:
    context: ssl.SSLContext
    chain: str
    """The certificates alone, even where their file also holds the key."""
    key: bytes = field(repr=False)

    @classmethod
    def load(cls, certificate: Path, key: Path) -> Self:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(certificate, key, password="")
            chain = "\n".join(_CERTIFICATE.findall(certificate.read_text("latin-1")))
            return cls(context, chain + "\n", key.read_bytes())
        except OSError as error:
            cause = "" if isinstance(error, ssl.SSLError) else f" ({error.strerror})"
            raise BadInput(
                f"cannot use {certificate} and {key}{cause}: "
                "--tls-cert and --tls-key take a PEM certificate and its unencrypted key"
            ) from None
