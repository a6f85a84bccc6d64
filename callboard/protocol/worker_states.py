"""The words for what a worker is and where it stands. Worker hosts share them."""

from enum import StrEnum


class Kind(StrEnum):
    CALLBOARD = "callboard"
    BROADWAY_HTTP = "broadway_http"
    BROADWAY_SOCKET = "broadway_socket"


class WorkerStatus(StrEnum):
    """Whether it may be given work. Alive or dead is another axis."""

    ACTIVE = "active"
    DRAINING = "draining"
    COOLING = "cooling"


class Condition(StrEnum):
    """Both axes in one word, as people are shown them."""

    ACTIVE = "active"
    DRAINING = "draining"
    COOLING = "cooling"
    NO_SANDBOX = "no_sandbox"  # its status is active, but no runner works
    DEAD = "dead"
    LEFT = "left"  # it signed off, or was removed


class Departure(StrEnum):
    """How an incarnation ended."""

    EXPIRED = "expired"
    RESTARTED = "restarted"
    DISCONNECTED = "disconnected"
    SIGNED_OFF = "signed_off"
    REMOVED = "removed"


class Event(StrEnum):
    """A line of a worker's history. Each `Departure` is one too."""

    JOINED = "joined"
    COOLED = "cooled"
    RETURNED = "returned"  # from a cooldown
    RECOVERED = "recovered"  # from probation
    CLEARED = "cleared"  # of failures that were the work's
    DRAINING = "draining"
    RESUMED = "resumed"
    CHECK_FAILED = "check_failed"
    CHECK_PASSED = "check_passed"
    FLAGGED = "flagged"
    UNFLAGGED = "unflagged"


# The self-check that stops all work. The others are named after a runner, and withdraw only that.
DISK = "disk"

WHY_GONE = {
    Departure.EXPIRED: "the worker stopped sending heartbeats",
    Departure.RESTARTED: "the worker was restarted",
    Departure.DISCONNECTED: "the worker's connection closed",
    Departure.SIGNED_OFF: "the worker left the fleet",
    Departure.REMOVED: "an operator removed the worker",
}
