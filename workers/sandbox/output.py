"""What a job prints: kept in bounded memory, and passed on as it comes."""

import logging
from collections.abc import Callable

from callboard.common import limits
from callboard.common.text import cut_mark

OnOutput = Callable[[str, bytes], None]

_log = logging.getLogger(__name__)
_MARK_BYTES = len(cut_mark(10**20))


class Ends:
    """The start and the end of a stream: verdicts are printed last."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._keep = (max_bytes - _MARK_BYTES) // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = self._keep - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -(self._max_bytes - self._keep)]

    def text(self) -> str:
        lost = self._total - len(self._head) - len(self._tail)
        # Invalid bytes grow when they are replaced, so the cut comes after decoding.
        data = (self._head + self._tail).decode(errors="replace").encode()
        if not lost and len(data) <= self._max_bytes:
            return data.decode()
        head = data[: self._keep].decode(errors="ignore")
        tail = data[-self._keep :].decode(errors="ignore")
        return head + cut_mark(self._total - _source_bytes(head + tail)) + tail


def _source_bytes(text: str) -> int:
    return len(text.encode()) - 2 * text.count("\N{REPLACEMENT CHARACTER}")


class Output:
    def __init__(self, listener: OnOutput | None) -> None:
        self._listener = listener
        self._streams = {"stdout": Ends(limits.LOG_BYTES), "stderr": Ends(limits.LOG_BYTES)}

    def add(self, stream: str, chunk: bytes) -> None:
        self._streams[stream].add(chunk)
        if self._listener is None:
            return
        try:
            self._listener(stream, chunk)
        except Exception:
            # Live logs are a convenience, and must not cost the result.
            _log.exception("passing on a job's output failed")
            self._listener = None

    def text(self, stream: str) -> str:
        return self._streams[stream].text()
