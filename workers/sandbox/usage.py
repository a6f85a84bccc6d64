"""What a sandbox's processes hold, read from the sandbox's own /proc.

Without a cgroup this is all that is known of memory, so memory that no process maps is missed.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from workers.sandbox import trees

MEMORY_FOLDERS = ("/tmp", "/dev/shm")
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+) kB", re.MULTILINE)


class Sample(NamedTuple):
    hidden_disk_bytes: int  # on the disk, but not to be seen in the workspace
    memory_bytes: int | None = None
    out_of_memory: bool = False


def sample(root: Path, device: int, watched_memory_bytes: int | None) -> Sample:
    deleted = _deleted_bytes(root, device)
    if watched_memory_bytes is None:
        return Sample(deleted)
    used = _memory_bytes(root, exact_above=watched_memory_bytes)
    return Sample(deleted, used, out_of_memory=used > watched_memory_bytes)


def _memory_bytes(root: Path, *, exact_above: int) -> int:
    """The quick sum counts pages shared by a fork twice, so a high one is taken again."""
    folders = [os.statvfs(f"{root}{folder}") for folder in MEMORY_FOLDERS]
    in_files = sum((folder.f_blocks - folder.f_bfree) * folder.f_frsize for folder in folders)
    quick = {process: _sum(process / "status", _RESIDENT) for process in _processes(root)}
    if (total := in_files + sum(quick.values())) <= exact_above:
        return total
    return in_files + sum(
        _sum(process / "smaps_rollup", _PROPORTIONAL) or _sum(process / "status", _RESIDENT)
        for process in quick
    )


def _deleted_bytes(root: Path, device: int) -> int:
    """Files that have no name any more, yet take up the disk because they are open."""
    sizes = {}
    for process in _processes(root):
        with contextlib.suppress(OSError):
            for link in (process / "fd").iterdir():
                info = link.stat()
                if info.st_nlink == 0 and info.st_dev == device:
                    sizes[info.st_ino] = trees.disk_bytes(info)
    return sum(sizes.values())


def _processes(root: Path) -> list[Path]:
    return [path for path in (root / "proc").iterdir() if path.name.isdigit()]


def _sum(file: Path, lines: re.Pattern[bytes]) -> int:
    try:
        return 1024 * sum(map(int, lines.findall(file.read_bytes())))
    except OSError:
        return 0
