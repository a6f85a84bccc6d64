"""A server's certificate and key, which may be replaced while it runs."""

import ssl
from pathlib import Path
from typing import NamedTuple

from callboard.common.errors import Invalid


class KeyPair(NamedTuple):
    """PEM files. One file may hold both."""

    cert: Path
    key: Path

    def changed_at(self) -> list[int | None]:
        return [file.stat().st_mtime_ns if file.exists() else None for file in self]

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.cert, self.key, password="")  # or it would ask for one
        except OSError as error:
            raise Invalid(
                f"{self.cert} and {self.key} are not a PEM certificate and its key, "
                f"without a passphrase: {error.strerror}"
            ) from None
        return context
