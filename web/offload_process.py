"""The other end of `web.offload`: takes pickled calls from stdin, and answers each on stdout."""

import os
import pickle
import sys
import tempfile
import traceback

from callboard.common.errors import CallboardError, Unavailable
from callboard.processes.die_with_parent import die_with
from callboard.settings import Settings, logs
from callboard.store import Store
from callboard.store.outages import is_outage, log_outage


def main(parent: str, temporary_folder: str) -> None:
    die_with(int(parent))
    tempfile.tempdir = temporary_folder  # Python would pass over one that is full
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints is not a reply
    settings = Settings.from_env()
    logs.configure("web", settings)
    store = Store.connect(settings)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        replies.write(_answer(store))
        replies.flush()


def _answer(store: Store) -> bytes:
    call = pickle.load(sys.stdin.buffer)
    try:
        return pickle.dumps((call(store), None))
    except Exception as error:
        return pickle.dumps((None, _portable(error)))


def _portable(error: Exception) -> Exception:
    """Not every exception survives pickling, and no traceback does."""
    if is_outage(error):
        log_outage(error)
        return Unavailable("MongoDB can't be reached")
    if isinstance(error, CallboardError):
        return error
    trace = "".join(traceback.format_exception(error))
    return OSError(error.errno, trace) if isinstance(error, OSError) else RuntimeError(trace)


if __name__ == "__main__":
    main(*sys.argv[1:])
