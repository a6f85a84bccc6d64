"""Follows jobs for all of a web process's streams together.

A job's start or end is passed on at once. But one hand-out moves every job behind it, so positions
are worked out in surveys of all followed jobs, which get a fixed share of the process's time: the
more streams there are, the more positions each one skips.
"""

import logging
import threading
import time
from itertools import islice

from callboard.common import limits
from callboard.common.errors import Overloaded
from callboard.common.messages import JobChanged
from callboard.jobs import positions, progress
from callboard.jobs.progress import Progress
from callboard.protocol.job_states import JobState
from callboard.store import Store
from callboard.store.records.jobs import Job
from web.hub import Hub

log = logging.getLogger(__name__)

_SURVEY_SHARE = 0.03  # of the time
_LONGEST_REST_SECONDS = 10
_RECHECK_SECONDS = 5  # with no notification at all
_POSITIONS_AT_ONCE = 20
_STEP_SECONDS = 0.05  # between two such batches: 400 positions a second
_GATHER_SECONDS = 0.02  # between two looks at jobs that changed


class Follower:
    """One stream's view of its job. It holds only the latest, however slowly it is read."""

    def __init__(self, job_id: str, latest: Progress) -> None:
        self.job_id = job_id
        self.latest = latest
        self._changed = threading.Event()

    def wait(self, seconds: float) -> bool:
        """Whether `latest` may have changed since the last call."""
        changed = self._changed.wait(seconds)
        if changed:
            self._changed.clear()
        return changed

    def tell(self, latest: Progress) -> None:
        self.latest = latest
        self._changed.set()


class Following:
    def __init__(self, store: Store, hub: Hub) -> None:
        self._store = store
        self._hub = hub
        self._lock = threading.Lock()
        self._followers: dict[str, set[Follower]] = {}
        self._count = 0
        self._running = False
        self._wake = threading.Event()
        self._changed: set[str] = set()
        self._queue_moved = False
        self._untold: dict[Follower, Progress] = {}
        self._rested_at = self._recheck_at = self._next_batch_at = 0.0

    def follow(self, job: Job) -> Follower:
        """Start from the job as it was read. The caller must `unfollow`."""
        if self._count >= limits.OPEN_STREAMS:
            raise Overloaded(f"this server process has its limit of {limits.OPEN_STREAMS} streams")
        follower = Follower(job["_id"], Progress.of(job, positions.position(self._store, job)))
        with self._lock:
            self._followers.setdefault(follower.job_id, set()).add(follower)
            self._count += 1
            self._changed.add(follower.job_id)  # it may have, since it was read
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="following", daemon=True).start()
        self._wake.set()
        return follower

    def unfollow(self, follower: Follower) -> None:
        with self._lock:
            self._count -= 1
            self._followers[follower.job_id].remove(follower)
            if not self._followers[follower.job_id]:
                del self._followers[follower.job_id]
                self._wake.set()

    def _hear(self, change: JobChanged | None) -> None:
        with self._lock:
            followed = change is not None and change.job in self._followers
            if change and followed:
                self._changed.add(change.job)
            if followed or not self._queue_moved:
                self._queue_moved = True
                self._wake.set()

    def _run(self) -> None:
        with self._hub.listening(self._hear):
            while True:
                self._wake.clear()
                with self._lock:
                    if not self._followers:
                        self._running = False
                        return
                    changed, self._changed = self._changed, set()
                try:
                    self._step(changed)
                except Exception as error:  # the next survey makes up for it
                    log.warning("streams.delayed", extra={"error": error})
                time.sleep(_GATHER_SECONDS)
                self._wake.wait(max(0, self._due_at() - time.monotonic()))

    def _due_at(self) -> float:
        if self._untold:
            return self._next_batch_at
        return self._rested_at if self._queue_moved else self._recheck_at

    def _step(self, changed: set[str]) -> None:
        if changed:
            self._look(changed, with_positions=False)
        if time.monotonic() < self._due_at():
            return
        if not self._untold:
            self._survey()
        for follower in list(islice(self._untold, _POSITIONS_AT_ONCE)):
            follower.tell(self._untold.pop(follower))
        self._next_batch_at = time.monotonic() + _STEP_SECONDS

    def _survey(self) -> None:
        self._queue_moved = False
        began = time.monotonic()
        try:
            self._look(set(self._followers), with_positions=True)
        finally:
            ended = time.monotonic()
            self._rested_at = ended + min((ended - began) / _SURVEY_SHARE, _LONGEST_REST_SECONDS)
            self._recheck_at = max(self._rested_at, ended + _RECHECK_SECONDS)

    def _look(self, job_ids: set[str], *, with_positions: bool) -> None:
        # Before the read: a follower that comes during it knows better already.
        with self._lock:
            followers = {job_id: list(self._followers.get(job_id, ())) for job_id in job_ids}
        jobs = progress.read(self._store, job_ids)
        places = positions.positions(self._store, jobs) if with_positions else {}
        for job in jobs:
            latest = Progress.of(job, places.get(job["_id"]))
            for follower in followers[job["_id"]]:
                if latest == follower.latest:
                    continue
                if latest.state is not JobState.QUEUED:
                    self._untold.pop(follower, None)
                    follower.tell(latest)
                elif with_positions:
                    self._untold[follower] = latest
