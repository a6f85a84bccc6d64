"""This machine's NVIDIA devices, and which replica has each."""

import logging
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from callboard.protocol.worker_messages import Gpu

log = logging.getLogger(__name__)

VISIBLE = "CUDA_VISIBLE_DEVICES"

_CARD = re.compile(r"GPU (?P<index>\d+): (?P<name>.+) \(UUID: (?P<id>\S+)\)")
_SLICE = re.compile(r"\s+(?P<name>MIG \S+) +Device +\d+: \(UUID: (?P<id>\S+)\)")
_LIST_SECONDS = 30
_LOOK_UP_SECONDS = 0.1


def find() -> list[Gpu]:
    """Those that this process may use. A card that is split by MIG counts as its slices."""
    try:
        listed = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=_LIST_SECONDS
        )
    except FileNotFoundError:
        return []
    except (OSError, subprocess.TimeoutExpired) as error:
        log.warning("gpus.unusable", extra={"why": error})
        return []
    if listed.returncode:  # it still lists the cards that work
        log.warning("gpus.unusable", extra={"why": (listed.stdout + listed.stderr).strip()})
    return list(_devices(listed.stdout, os.environ.get(VISIBLE)))


def _devices(listing: str, visible: str | None) -> Iterator[Gpu]:
    """`visible` names them as CUDA does: by index, or by the start of an id."""
    names = [name for each in (visible or "").split(",") if (name := each.strip())]
    starts = tuple(name for name in names if not name.isdecimal())
    for lines in re.split(r"\n(?=\S)", listing):
        if card := _CARD.match(lines):
            is_offered = visible is None or card["index"] in names or card["id"].startswith(starts)
            slices = [(it["id"], f"{card['name']} {it['name']}") for it in _SLICE.finditer(lines)]
            for device_id, name in slices or [(card["id"], card["name"])]:
                if is_offered or device_id.startswith(starts):
                    yield Gpu(id=device_id, name=name)


class Gpus:
    """The server books how many a replica gets, and this says which."""

    def __init__(self, devices: Sequence[Gpu] = ()) -> None:
        self.devices = list(devices)
        self._free = list(devices)
        self._changed = threading.Condition()

    @contextmanager
    def held(self, count: int, given_up: threading.Event) -> Iterator[list[Gpu]]:
        """Waits for them, since the server may have written off a replica that is still ending.

        It gives none once `given_up` is set.
        """
        with self._changed:
            while len(self._free) < count and not given_up.is_set():
                self._changed.wait(_LOOK_UP_SECONDS)
            taken = [] if given_up.is_set() else self._free[:count]
            del self._free[: len(taken)]
        try:
            yield taken
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()
