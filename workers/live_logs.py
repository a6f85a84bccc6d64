"""Sends running jobs' output to the API, but only once someone follows it."""

import codecs
import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast

from callboard.client.jobs import ClaimedJob
from callboard.common import limits
from callboard.common.errors import CallboardError, Unavailable
from callboard.protocol.worker_messages import SentOutput
from workers.api import Api
from workers.sandbox.output import OnOutput

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.2
_SLOWER_EVERY = 1000  # pieces, so that a job that prints for hours does not use them all up


class _Stream:
    """The unsent part of a stream's start. Past the limit, output costs nothing here."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._room = limits.LIVE_LOG_CHARACTERS
        self._unsent = bytearray()

    def add(self, chunk: bytes) -> None:
        if self._room:
            text = self._decoder.decode(chunk)[: self._room]
            self._room -= len(text)
            self._unsent += text.encode()

    def take(self) -> str:
        taken, self._unsent = self._unsent, bytearray()
        return taken.decode()


class _LiveLog:
    def __init__(self, api: Api, job: ClaimedJob) -> None:
        self.ended = threading.Event()
        self._api = api
        self._job = job
        self._followed = False
        self._lock = threading.Lock()
        self._streams = {"stdout": _Stream(), "stderr": _Stream()}

    def add(self, stream: str, chunk: bytes) -> None:
        with self._lock:
            self._streams[stream].add(chunk)

    def follow(self) -> None:
        if not self._followed:
            self._followed = True
            threading.Thread(target=self._keep_sending, name="live-log", daemon=True).start()

    def _keep_sending(self) -> None:
        """What is unsent at the job's end is in its report."""
        number = 0
        texts: dict[str, str] = {}
        while number < limits.LIVE_LOG_PIECES:
            try:
                if texts := texts or self._take():
                    piece = {"lease": self._job["lease"], "number": number, **texts}
                    self._api.send_output(self._job["id"], cast(SentOutput, piece))
                    number, texts = number + 1, {}
            except Unavailable:
                pass  # it may have been stored, so the very same piece goes again
            except CallboardError as error:
                log.debug("output.refused", extra={"job": self._job["id"], "error": error})
                return
            if self.ended.wait(_PAUSE_SECONDS * 2 ** (number // _SLOWER_EVERY)):
                return

    def _take(self) -> dict[str, str]:
        with self._lock:
            texts = {name: stream.take() for name, stream in self._streams.items()}
        return texts if any(texts.values()) else {}


class LiveLogs:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._by_lease: dict[str, _LiveLog] = {}

    @contextmanager
    def of(self, job: ClaimedJob) -> Iterator[OnOutput]:
        live = self._by_lease[job["lease"]] = _LiveLog(self._api, job)
        try:
            yield live.add
        finally:
            live.ended.set()
            del self._by_lease[job["lease"]]

    def follow(self, leases: Iterable[str]) -> None:
        for lease in leases:
            if live := self._by_lease.get(lease):
                live.follow()
