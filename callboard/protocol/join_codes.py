"""The code in a join line: an invitation's secret, and the fingerprint of the server's authority.

The fingerprint is of the authority, not of the server's certificate, so it outlasts renewals.
"""

import re
from typing import NamedTuple, Self

from callboard.common.errors import Invalid
from callboard.common.ids import digest

_CODE = re.compile(r"(cb_[-\w]{32})(?:\.([0-9a-f]{64}))?", re.ASCII)


class JoinCode(NamedTuple):
    secret: str
    fingerprint: str | None  # None for a server that a public authority vouches for

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _CODE.fullmatch(text)):
            raise Invalid("that is not a join code; copy the whole line from `worker invite`")
        return cls(found[1], found[2])

    def __str__(self) -> str:
        return f"{self.secret}.{self.fingerprint}" if self.fingerprint else self.secret


def fingerprint_of(authority: str | None) -> str | None:
    """`authority` is PEM text, as the server sends it."""
    return digest(authority) if authority else None
