"""The words of Callboard's own API for an LMS and the scores that go to it."""

from enum import StrEnum

SPEC = "https://purl.imsglobal.org/spec"  # how the names of LTI's claims and scopes begin


class Kind(StrEnum):
    CANVAS = "canvas"
    MOODLE = "moodle"
    OTHER = "other"


class Vouched(StrEnum):
    """What an LMS says of someone that they can't have chosen themselves."""

    LOGIN = "login"
    NUMBER = "number"
    EMAIL = "email"


class ScoreState(StrEnum):
    WAITING = "waiting"
    FAILING = "failing"  # it was tried, and will be again
    ARRIVED = "arrived"
