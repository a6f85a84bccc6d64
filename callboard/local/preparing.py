"""Readying the database for a process that must stay free of pymongo.

A supervisor should stay small, and gunicorn's master must not import what gevent has yet to patch.
"""

import logging
from pathlib import Path

from callboard.clock import utcnow
from callboard.errors import Unavailable
from callboard.settings import Settings

log = logging.getLogger(__name__)


def prepare_database(settings: Settings, courses: Path | None) -> None:
    """Check that the database can be used, and apply a courses file, in a passing process."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("fork")) as apart:
        apart.submit(_prepare, settings, courses).result()


def _prepare(settings: Settings, courses: Path | None) -> None:
    from pymongo.errors import PyMongoError

    from callboard.access import courses_file
    from callboard.store import Store, schema

    listed = courses_file.read(courses) if courses else None
    store = Store.connect(settings)
    try:
        schema.prepare(store)
        if listed is not None:
            applied = courses_file.apply(store, listed, now=utcnow())
            log.info("courses.applied", extra=applied._asdict())
    except PyMongoError as error:
        cause = str(error).split(" (configured timeouts")[0].split(", full error")[0]
        raise Unavailable(f"can't use MongoDB at CALLBOARD_MONGODB_URL: {cause}") from None
    finally:
        store.close()
