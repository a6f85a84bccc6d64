"""What a process can really have: the machine's share, within every cgroup above it."""

import contextlib
import functools
import math
import os
from pathlib import Path

import psutil

from callboard.common import limits
from workers.sandbox import trees

Folders = dict[str, Path]  # a process's cgroups, as `cgroups.own_folders` gives them

_FULL_BELOW_BYTES = 1 * limits.MIB
_FULL_BELOW_INODES = 16
_NEARLY_FULL = 15 / 16
_MOST_PROCESSES = 2**22  # that Linux can number


def free_disk_bytes(folder: Path) -> int:
    """A job's every file counts as a block, so this much can't use up the inodes either."""
    disk = os.statvfs(folder)
    space = disk.f_bavail * disk.f_frsize
    return min(space, disk.f_favail * trees.BLOCK_BYTES) if disk.f_files else space


def disk_is_low(folder: Path, least_bytes: int = _FULL_BELOW_BYTES) -> bool:
    """By default, whether it is as good as full."""
    disk = os.statvfs(folder)
    out_of_inodes = disk.f_files > 0 and disk.f_favail < _FULL_BELOW_INODES
    return out_of_inodes or disk.f_bavail * disk.f_frsize < least_bytes


def free_memory_bytes(folders: Folders) -> int:
    """Cached files count as free: the kernel drops them before it kills."""
    free: int = psutil.virtual_memory().available
    for folder in _upwards(folders, "memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            free = min(free, int(limit[0]) - held_memory_bytes(folder))
    return max(0, free)


def held_memory_bytes(cgroup: Path) -> int:
    used = _words(cgroup / "memory.current") or _words(cgroup / "memory.usage_in_bytes") or ["0"]
    counts = _counts(cgroup / "memory.stat")
    cached = ("active_file", "inactive_file")
    return int(used[0]) - sum(counts.get(f"total_{key}", counts.get(key, 0)) for key in cached)


def free_processes(folders: Folders) -> int:
    free = _MOST_PROCESSES
    for folder in _upwards(folders, "pids"):
        if (limit := _words(folder / "pids.max")) and limit[0].isdigit():
            free = min(free, int(limit[0]) - sum(map(int, _words(folder / "pids.current"))))
    return max(0, free)


def memory_kills(folders: Folders) -> int:
    """How many processes the kernel has killed for memory in this cgroup, or else anywhere."""
    files = [Path("/proc/vmstat")]
    if folder := cgroup_of(folders, "memory"):
        files = [folder / "memory.events", folder / "memory.oom_control", *files]
    return next((counts["oom_kill"] for counts in map(_counts, files) if "oom_kill" in counts), 0)


def killed_together(folders: Folders) -> list[Path]:
    """The cgroups above a process that one kill for memory ends whole, as Kubernetes arranges."""
    return [it for it in _upwards(folders, "memory") if _words(it / "memory.oom.group") == ["1"]]


def is_nearly_full(cgroup: Path) -> bool:
    limit = _words(cgroup / "memory.max")
    is_limited = limit and limit[0].isdigit()
    return bool(is_limited) and held_memory_bytes(cgroup) > _NEARLY_FULL * int(limit[0])


def cpus(folders: Folders, cores: int) -> int:
    """How many of the cores it could keep busy. A quota of less than one counts as one."""
    for folder in _upwards(folders, "cpu"):
        quota = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if quota and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def cgroup_of(folders: Folders, controller: str) -> Path | None:
    return folders.get(controller) or folders.get("")


def _upwards(folders: Folders, controller: str) -> tuple[Path, ...]:
    own = cgroup_of(folders, controller)
    return _up_to_mount(own) if own else ()


@functools.lru_cache(maxsize=256)  # a running stage asks twenty times a second
def _up_to_mount(folder: Path) -> tuple[Path, ...]:
    is_top = folder.is_mount() or folder == folder.parent
    return (folder,) if is_top else (folder, *_up_to_mount(folder.parent))


def _counts(file: Path) -> dict[str, int]:
    words = _words(file)
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _words(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return file.read_text().split()
    return []
