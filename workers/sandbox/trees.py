"""Walking folders that a job has written, and may still be writing.

Every step is relative to an open folder and follows no link, so nothing that the job swaps in
leads outside. No permission that it leaves keeps the owner out.
"""

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from callboard.common import limits
from callboard.common.ids import random_id

BLOCK_BYTES = 4096
# What a running job can cause by moving things, or a container by owning them.
OUT_OF_REACH = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EPERM}


@dataclass(frozen=True)
class Entry:
    folder_fd: int  # open until the walk moves on
    parents: tuple[str, ...]
    name: str
    info: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.info.st_mode)

    @property
    def too_deep(self) -> bool:
        """The walk does not enter this folder."""
        return self.is_folder and len(self.parents) >= limits.JOB_FOLDER_DEPTH


@contextlib.contextmanager
def opened(name: str | Path, folder_fd: int | None, kind: int) -> Iterator[int]:
    """A folder (`S_IFDIR`) or regular file (`S_IFREG`), open for reading; never a link."""
    with contextlib.ExitStack() as stack:
        # O_PATH opens nothing yet, so a FIFO can't block and a device does nothing.
        handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder_fd)
        stack.callback(os.close, handle)
        info, same_file = os.fstat(handle), Path(f"/proc/self/fd/{handle}")
        if stat.S_IFMT(info.st_mode) != kind:
            raise FileNotFoundError(errno.ENOENT, "not a plain file or folder", str(name))
        wanted = stat.S_IRWXU if kind == stat.S_IFDIR else stat.S_IRUSR
        if info.st_uid == os.geteuid() != 0 and info.st_mode & wanted != wanted:
            same_file.chmod(info.st_mode | wanted)
            stack.callback(same_file.chmod, info.st_mode)
        fd = os.open(same_file, os.O_RDONLY)
        stack.callback(os.close, fd)
        yield fd


def walk(name: str | Path, fd: int | None = None, parents: tuple[str, ...] = ()) -> Iterator[Entry]:
    """Everything below a folder, each subfolder after its contents."""
    with _skipping_what_is_out_of_reach(), opened(name, fd, stat.S_IFDIR) as folder_fd:
        for child in os.listdir(folder_fd):  # noqa: PTH208
            with _skipping_what_is_out_of_reach():
                entry = Entry(folder_fd, parents, child, os.lstat(child, dir_fd=folder_fd))
                if entry.is_folder and not entry.too_deep:
                    yield from walk(child, folder_fd, (*parents, child))
                yield entry


@contextlib.contextmanager
def _skipping_what_is_out_of_reach() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in OUT_OF_REACH:
            raise


def disk_bytes(info: os.stat_result) -> int:
    """An empty file counts as a block, which bounds the number of files too."""
    return max(BLOCK_BYTES, info.st_blocks * 512 // max(1, info.st_nlink))


def shuts_us_out(top: Path) -> bool:
    """Whether another user's folder can't be emptied, or their file can't be read."""
    return any(
        info.st_uid != os.geteuid()
        and ~info.st_mode & (stat.S_IRWXO if stat.S_ISDIR(info.st_mode) else stat.S_IROTH)
        for info in itertools.chain([top.stat()], (entry.info for entry in walk(top)))
    )


def holds_others_files(top: Path) -> bool:
    return any(entry.info.st_uid != os.geteuid() for entry in walk(top))


def give(top: Path, uid: int) -> None:
    os.chown(top, uid, uid)
    for entry in walk(top):
        os.chown(entry.name, uid, uid, dir_fd=entry.folder_fd, follow_symlinks=False)


def remove(top: Path) -> None:
    """Remove a folder that nothing writes to any more, however deep it is."""
    pending = [top]
    while pending:
        folder = pending.pop()
        for entry in walk(folder):
            if entry.too_deep:
                pending.append(top / random_id())
                # Moving a folder takes the right to write to it.
                with opened(entry.name, entry.folder_fd, stat.S_IFDIR):
                    os.rename(entry.name, pending[-1], src_dir_fd=entry.folder_fd)
            elif entry.is_folder:
                os.rmdir(entry.name, dir_fd=entry.folder_fd)
            else:
                os.unlink(entry.name, dir_fd=entry.folder_fd)
        if folder != top:
            folder.rmdir()
    top.rmdir()
