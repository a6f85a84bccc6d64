"""Every refusal that Callboard explains to its caller.

`code` is stable and travels in `/api/v2` replies, so the client raises the same class as the
server did. The message is one line that names the cause.
"""

from typing import ClassVar


class CallboardError(Exception):
    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500
    by_code: ClassVar[dict[str, type["CallboardError"]]] = {}

    def __init_subclass__(cls) -> None:
        CallboardError.by_code.setdefault(cls.code, cls)


class Invalid(CallboardError):
    """The request or file is malformed."""

    code = "invalid"
    status = 400


class PredictionFailed(CallboardError):
    """The model raised an error on this input, or crashed on it."""

    code = "prediction_failed"
    status = 422


class Unauthorized(CallboardError):
    """The token is missing or unknown."""

    code = "unauthorized"
    status = 401


class Dropped(Unauthorized):
    """Signing in again would not help."""


class WorkerRemoved(Unauthorized):
    """The credential is that of a machine which an operator has removed."""

    code = "worker_removed"


class Forbidden(CallboardError):
    """The token is known, but does not reach this."""

    code = "forbidden"
    status = 403


class WrongWorker(Forbidden):
    """One machine's credential was used for another's id, job or file."""

    code = "wrong_worker"


class NotFound(CallboardError):
    code = "not_found"
    status = 404


class Removed(NotFound):
    """It was stored once, and retention has removed it."""

    code = "removed"
    status = 410


class Conflict(CallboardError):
    """The record's present state rules the request out."""

    code = "conflict"
    status = 409


class DuplicateWorker(Conflict):
    """A live worker already has this id."""

    code = "duplicate_worker"


class StaleIncarnation(Conflict):
    """The caller's registration has ended; it must register again."""

    code = "stale_incarnation"


class LeaseLost(Conflict):
    """The job is no longer held under this lease."""

    code = "lease_lost"


class NotAccepted(Conflict):
    """The assignment is not open to this student, or their quota is used up."""

    code = "not_accepted"


class FilesMissing(Conflict):
    """An upload lacks files that the assignment asks for. It can be sent again, `anyway`."""

    code = "files_missing"


class DeployFailed(Conflict):
    """A deploy that was waited for did not end as `DEPLOYED`."""

    code = "deploy_failed"


class NotServing(Conflict):
    """The model, or that version of it, is not deployed."""

    code = "not_serving"


class TooLarge(CallboardError):
    """A stated size limit was passed."""

    code = "too_large"
    status = 413


class Overloaded(CallboardError):
    """Too much is already waiting; try again shortly."""

    code = "overloaded"
    status = 429


class RateLimited(Overloaded):
    """The token has used up its rate."""

    code = "rate_limited"

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class Unavailable(CallboardError):
    """A server that the call needs can't be reached."""

    code = "unavailable"
    status = 503


class TimedOut(CallboardError):
    """The deadline passed before the answer came."""

    code = "timed_out"
    status = 504
