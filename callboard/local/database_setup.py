"""Readying the database for a process that must stay free of pymongo.

A supervisor should stay small, and gunicorn's master must not import what gevent has yet to patch.
"""

import logging
import os
from pathlib import Path

from callboard.common.clock import utcnow
from callboard.processes.die_with_parent import die_with
from callboard.settings import Settings

log = logging.getLogger(__name__)


def prepare_database(settings: Settings, courses: Path | None) -> None:
    """Check and upgrade the database, and apply a courses file, in a passing process."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # Left behind by a kill, it would keep `up`'s port and the lock of its folder for ever.
    with ProcessPoolExecutor(1, get_context("fork"), die_with, (os.getpid(),)) as apart:
        apart.submit(_prepare, settings, courses).result()


def _prepare(settings: Settings, courses: Path | None) -> None:
    from callboard.access import courses_file
    from callboard.store import Store, schema

    listed = courses_file.read(courses) if courses else None
    with Store.opened(settings) as store:
        schema.prepare(store)
        if listed is not None:
            applied = courses_file.apply(store, listed, now=utcnow())
            log.info("courses.applied", extra=applied._asdict())
