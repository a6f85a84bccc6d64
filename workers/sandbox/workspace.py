"""The folders that a job's stages share, and the only safe way to read them afterwards."""

import contextlib
import errno
import fcntl
import logging
import math
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.common.ids import random_id
from callboard.common.text import quoted
from workers.sandbox import trees
from workers.sandbox.endings import GraderFault, HostFault

JOB = PurePosixPath("/job")
_PREFIX = "job-"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bind:
    source: Path
    at: PurePosixPath
    writable: bool


class Workspace:
    def __init__(self, home: Path) -> None:
        self.id = home.name
        self.binds: list[Bind] = []
        self.working_directory: str | None = None  # default: /job, or an image's own
        self.inherited_fds: list[int] = []  # open in each stage on "host", under these numbers
        self.last_image: str | None = None  # of the last container that could write here
        self._home = home
        self.path = self.add_folder(str(JOB))

    def add_folder(self, at: str) -> Path:
        """A new empty folder that stages can write to at `at`. It goes with the workspace."""
        folder = self._home / str(len(self.binds))
        folder.mkdir()
        self.bind(folder, at, writable=True)
        return folder

    def bind(self, host_path: Path, at: str, *, writable: bool = False) -> None:
        """Show a file or folder of this host at `at`.

        The job is another user: what it may only read must be readable by all, and what it may
        write becomes its own.
        """
        new = Bind(Path(host_path).resolve(strict=True), PurePosixPath(at), writable)
        if not new.at.is_absolute() or ".." in new.at.parts or not new.at.name:
            raise Invalid(f"{quoted(str(at))} must be an absolute path below /")
        binds = sorted([*self.binds, new], key=lambda bind: bind.at)
        # One stage could swap such a path for a link, which the next stage's mount would follow.
        for outer in (bind for bind in binds if bind.writable):
            for inner in binds:
                if outer.source in inner.source.parents or outer.at in inner.at.parent.parents:
                    raise Invalid(
                        f"{inner.at} can't be bound inside {outer.at}, which the job can change; "
                        "give it a folder of its own with add_folder"
                    )
        self.binds = binds

    def read(self, relative: str, max_bytes: int) -> bytes | None:
        """A regular file's bytes, or None if there is none. Raises `TooLarge`.

        The path is below /job, or else absolute as the job saw it. No link is followed.
        """
        with self._open(relative, stat.S_IFREG) as fd:
            if fd is None:
                return None
            if os.fstat(fd).st_size > max_bytes:
                raise TooLarge(f"{quoted(relative)} is larger than {limits.spell_bytes(max_bytes)}")
            with os.fdopen(fd, "rb", closefd=False) as file:
                return file.read(max_bytes)

    def files(self) -> list[str]:
        """The regular files at any depth below /job, as paths that `read` takes."""
        with self._open(".", stat.S_IFDIR) as fd:
            return sorted(
                str(PurePosixPath(*entry.parents, entry.name))
                for entry in (() if fd is None else trees.walk(".", fd))
                if stat.S_ISREG(entry.info.st_mode)
            )

    @property
    def writable_folders(self) -> set[Path]:
        return {bind.source for bind in self.binds if bind.writable and bind.source.is_dir()}

    def disk_bytes(self, enough: float = math.inf) -> float:
        """What the writable folders take. Counting stops once it is more than `enough`."""
        total = 0
        for folder in self.writable_folders:
            for entry in trees.walk(folder):
                total += trees.disk_bytes(entry.info)
                if entry.too_deep or total > enough:
                    return math.inf
        return total

    def check_still_there(self) -> None:
        """No job can remove what is mounted for it, so whoever did is on the host."""
        for bind in self.binds:
            if not bind.source.exists():
                raise HostFault(f"the worker's folder for {bind.at} was removed")

    def prepare_for_stage(self) -> None:
        """Let any user in, whatever the last stage did, and see that every bind has room."""
        self.check_still_there()
        for folder in self.writable_folders:
            folder.chmod(0o777)
        sources = {bind.at: bind.source for bind in self.binds}
        for at, source in sources.items():
            if at.parent not in sources:
                continue
            spot = sources[at.parent] / at.name
            if spot.is_symlink() or (spot.exists() and spot.is_dir() != source.is_dir()):
                raise GraderFault(f"one of the job's own files is in the way of {at}")

    @contextlib.contextmanager
    def _open(self, path: str, kind: int) -> Iterator[int | None]:
        inside = JOB / path
        holders = [bind for bind in self.binds if inside.is_relative_to(bind.at)]
        with contextlib.ExitStack() as stack:
            fd = None
            if holders and ".." not in inside.parts and "\0" not in path:
                *folders, last = (
                    str(holders[-1].source),
                    *inside.relative_to(holders[-1].at).parts,
                )
                try:
                    for name in folders:
                        fd = stack.enter_context(trees.opened(name, fd, stat.S_IFDIR))
                    fd = stack.enter_context(trees.opened(last, fd, kind))
                except OSError as error:
                    if error.errno not in {*trees.OUT_OF_REACH, errno.ENAMETOOLONG}:
                        raise
                    fd = None
            yield fd


@contextlib.contextmanager
def temporary(directory: Path) -> Iterator[Workspace]:
    """A workspace, locked while it lives so that no clean-up takes it for a leftover."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    home = directory / f"{_PREFIX}{random_id()}"
    with contextlib.ExitStack() as stack:
        with _locked(directory, fcntl.LOCK_SH):
            home.mkdir(mode=0o700)
            stack.enter_context(_locked(home, fcntl.LOCK_EX))
        stack.callback(_remove, home)
        yield Workspace(home)


def in_use(directory: Path, workspace_id: str) -> bool:
    try:
        with (
            _locked(directory, fcntl.LOCK_EX),
            _locked(directory / workspace_id, fcntl.LOCK_SH | fcntl.LOCK_NB),
        ):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


def remove_abandoned(directory: Path) -> None:
    for home in directory.glob(_PREFIX + "[0-9a-f]" * len(random_id())):
        if not in_use(directory, home.name):
            _remove(home)


def _remove(home: Path) -> None:
    try:
        trees.remove(home)
    except FileNotFoundError:
        pass
    except OSError as error:
        _log.warning("can't remove %s: %s", home, error)


@contextlib.contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)
