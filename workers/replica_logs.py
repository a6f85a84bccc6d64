"""Sends what a replica prints to the API. A replica never waits for that."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from callboard.common import limits
from callboard.common.errors import CallboardError, Unavailable
from callboard.protocol.replica_reports import Order, SentReplicaLog

log = logging.getLogger(__name__)

Send = Callable[[SentReplicaLog], None]

_PAUSE_SECONDS = 0.5
_FLUSH_SECONDS = 2  # that the news of a crash waits for its traceback
_TRIES_AFTER_END = 1200  # ten minutes of an outage
_NOTE_CHARACTERS = 100


class ReplicaLog:
    """Of the lines that come between two pieces, only the newest fit: a crash is printed last."""

    def __init__(self, order: Order, send: Send) -> None:
        self._place = order["model"], order["id"], order["version"]
        self._send = send
        self._lines: deque[str] = deque()
        self._size = self._dropped = 0
        self._closed = False
        self._changed = threading.Condition()
        self._sender = threading.Thread(target=self._keep_sending, name="replica-log", daemon=True)
        self._sender.start()

    def add(self, line: str) -> None:
        """`line` ends with its line break."""
        with self._changed:
            self._lines.append(line)
            self._size += len(line)
            while self._size > limits.REPLICA_LOG_PIECE_CHARACTERS - _NOTE_CHARACTERS:
                self._size -= len(self._lines.popleft())
                self._dropped += 1
            self._changed.notify()

    def note(self, text: str) -> None:
        self.add(f"[callboard: {text}]\n")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._sender.join(_FLUSH_SECONDS)

    def _keep_sending(self) -> None:
        (model, replica, version), number = self._place, 0
        while text := self._take():
            with suppress(OSError, ValueError):  # the worker's own log has it too
                sys.stderr.write(text)
            self._deliver(
                SentReplicaLog(
                    model=model, replica=replica, version=version, number=number, text=text
                )
            )
            number += 1

    def _take(self) -> str:
        """Waits for lines. Empty at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines or self._closed)
            self._changed.wait_for(lambda: self._closed, _PAUSE_SECONDS)
            gap = f"[callboard: {self._dropped} lines were left out]\n" if self._dropped else ""
            text = gap + "".join(self._lines)
            self._lines.clear()
            self._size = self._dropped = 0
        return text

    def _deliver(self, piece: SentReplicaLog) -> None:
        tries_left = _TRIES_AFTER_END
        while tries_left:
            try:
                return self._send(piece)
            except Unavailable:
                tries_left -= self._closed
                time.sleep(_PAUSE_SECONDS)
            except CallboardError as error:
                log.debug("output.refused", extra={"replica": piece["replica"], "error": error})
                return None
        return None
