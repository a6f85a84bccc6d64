"""Telling MongoDB's absence, which passes, from a mistake of ours."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pymongo.errors import BulkWriteError, ConnectionFailure, OperationFailure, WriteConcernError

log = logging.getLogger(__name__)

# A server that is not, or no longer, the primary. The driver leaves these raw in a write's reply.
_NOT_PRIMARY = {91, 189, 10107, 11600, 11602, 13435, 13436}
# CursorNotFound, QueryPlanKilled and CursorKilled: a read that was under way on the last primary.
_BROKEN_READS = {43, 175, 237}


def is_outage(error: BaseException) -> bool:
    """Whether MongoDB is down, or changing its primary. A write may have been made all the same."""
    if isinstance(error, ConnectionFailure | WriteConcernError):
        return True
    if not isinstance(error, OperationFailure):
        return False
    codes = {error.code}
    if isinstance(error, BulkWriteError):
        if error.details.get("writeConcernErrors"):
            return True
        codes = {each["code"] for each in error.details["writeErrors"]}
    passing = codes & (_NOT_PRIMARY | _BROKEN_READS)
    return bool(passing) or error.has_error_label("RetryableWriteError")


def log_outage(error: BaseException) -> None:
    log.warning("server.unreachable", extra={"server": "MongoDB", "error": error})


@contextmanager
def despite_outage() -> Iterator[None]:
    """An outage ends the block, and is only logged. For work that will be tried again."""
    try:
        yield
    except Exception as error:
        if not is_outage(error):
            raise
        log_outage(error)
