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


class Departure(StrEnum):
    """How an incarnation ended."""

    EXPIRED = "expired"
    RESTARTED = "restarted"
    DISCONNECTED = "disconnected"
    SIGNED_OFF = "signed_off"
