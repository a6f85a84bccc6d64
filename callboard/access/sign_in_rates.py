"""Limits on attempts to sign in, which all web processes count together.

A whole campus may share one address, so an address's failures never keep out someone who brings
a right secret that is too long to guess. The counts are in MongoDB, since staff sign in to see
that Redis is down.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from pymongo import ReturnDocument

from callboard.common import limits
from callboard.common.errors import Forbidden, Invalid, RateLimited, Unauthorized
from callboard.common.ids import digest
from callboard.store import Store

_OF_ADDRESS = "too many sign-ins have failed from your network"


@contextmanager
def attempt(
    store: Store, address: str, browser: str, *, guessable: bool = False, now: datetime
) -> Iterator[None]:
    """Goes around the check of a secret, whose refusal is a failure. `browser` may be empty."""
    of_address = _Count(store, f"address {address}", now)
    of_browser = _Count(store, f"browser {browser}", now)
    if browser and of_browser.read() >= limits.BROWSER_FAILURES:
        raise of_browser.refusal("too many sign-ins have failed in this browser")
    # A guess is counted before it is tried, so that many at once get no further.
    if guessable and of_address.add(1) > limits.ADDRESS_FAILURES:
        raise of_address.refusal(_OF_ADDRESS)
    try:
        yield
    except (Unauthorized, Forbidden, Invalid) as error:
        if not guessable and of_address.add(1) > limits.ADDRESS_FAILURES:
            raise of_address.refusal(f"{error}. Also, {_OF_ADDRESS}") from None
        if browser:
            of_browser.add(1)
        raise
    if guessable:
        of_address.add(-1)


def count_success(store: Store, enrolment_ids: Sequence[str], *, now: datetime) -> None:
    """Each one stores a session."""
    theirs = _Count(store, f"person {enrolment_ids}", now)
    if theirs.add(1) > limits.PERSON_SIGN_INS:
        raise theirs.refusal("you have signed in too often")


class _Count:
    """Someone's, in the present period."""

    def __init__(self, store: Store, whose: str, now: datetime) -> None:
        period = limits.SIGN_IN_PERIOD_SECONDS
        end = (int(now.timestamp()) // period + 1) * period
        self._counts, self._mine = store.sign_in_counts, {"_id": digest(f"{end}/{whose}")}
        self._ends_at = datetime.fromtimestamp(end, UTC)
        self._wait = math.ceil(end - now.timestamp())

    def read(self) -> int:
        found = self._counts.find_one(self._mine)
        return found["count"] if found else 0

    def add(self, more: int) -> int:
        change = {"$inc": {"count": more}, "$set": {"expires_at": self._ends_at}}
        after = self._counts.find_one_and_update(
            self._mine, change, upsert=True, return_document=ReturnDocument.AFTER
        )
        return after["count"] if after else more

    def refusal(self, why: str) -> RateLimited:
        return RateLimited(f"{why}; try again in {self._wait} s", self._wait)
