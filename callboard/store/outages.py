"""Telling MongoDB's absence, which passes, from a mistake of ours."""

from pymongo.errors import BulkWriteError, ConnectionFailure, OperationFailure, WriteConcernError

# CursorNotFound, QueryPlanKilled and CursorKilled: a read that was under way on the last primary.
_BROKEN_READS = {43, 175, 237}


def is_outage(error: BaseException) -> bool:
    """Whether MongoDB is down, or changing its primary. A write may have been made all the same."""
    if isinstance(error, ConnectionFailure | WriteConcernError):
        return True
    if isinstance(error, BulkWriteError) and error.details.get("writeConcernErrors"):
        return True
    return isinstance(error, OperationFailure) and (
        error.code in _BROKEN_READS or error.has_error_label("RetryableWriteError")
    )
