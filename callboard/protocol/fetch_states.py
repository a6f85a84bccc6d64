"""How far a hand-in from git has come."""

from enum import StrEnum


class FetchState(StrEnum):
    ASKED = "asked"  # its commit is still to be looked up
    FIXED = "fixed"  # its files are still to be fetched
    TAKEN = "taken"  # it is a submission
    SKIPPED = "skipped"  # a tip at a deadline that was not needed
    REFUSED = "refused"  # there is no such repository or commit, or it is too large
    FAILED = "failed"  # the host stayed out of reach


PENDING = (FetchState.ASKED, FetchState.FIXED)
