"""A browser's visit to the provider. Nothing is stored: all of it derives from the cookie.

So a stranger can fill no collection, another browser can't finish the visit, and since signing in
replaces the cookie, this one can't finish it twice.
"""

import hmac
import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from callboard.common import limits
from callboard.common.errors import Unauthorized
from callboard.common.ids import digest

_TERMS = re.compile(r"[0-9a-f]{32}\.[0-9]{1,12}\.([0-9a-f]{2})*")


@dataclass(frozen=True)
class Visit:
    browser: str  # its cookie's secret
    terms: str  # `RANDOM.DEADLINE.PATH`, with the path in hex

    @property
    def state(self) -> str:
        return f"{self.terms}.{self._derived('state')}"

    @property
    def nonce(self) -> str:
        return self._derived("nonce")

    @property
    def verifier(self) -> str:
        return self._derived("verifier")

    @property
    def wanted(self) -> str:
        """The page to which signing in leads."""
        return bytes.fromhex(self.terms.split(".")[2]).decode(errors="replace")

    def _derived(self, purpose: str) -> str:
        return hmac.new(
            self.browser.encode(), f"{purpose}/{self.terms}".encode(), "sha256"
        ).hexdigest()


def begin(browser: str, wanted: str, *, now: datetime) -> Visit:
    deadline = int(now.timestamp()) + limits.SIGN_ON_SECONDS
    path = wanted.encode() if len(wanted.encode()) <= limits.SIGN_ON_PATH_LENGTH else b""
    return Visit(browser, f"{secrets.token_hex(16)}.{deadline}.{path.hex()}")


def resume(browser: str, state: str, *, now: datetime) -> Visit:
    visit = Visit(browser, state.rpartition(".")[0])
    is_its_own = browser and hmac.compare_digest(digest(visit.state), digest(state))
    if not is_its_own or not _TERMS.fullmatch(visit.terms):
        raise Unauthorized("this sign-in was begun in another browser, or is over; try again")
    if int(visit.terms.split(".")[1]) <= now.timestamp():
        raise Unauthorized("this sign-in took too long; try again")
    return visit
