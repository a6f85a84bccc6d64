"""A student's files in a workspace of their own, so that one run leaves nothing for the next."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callboard.common import archives, limits
from callboard.common.errors import TooLarge
from workers.sandbox import Sandbox, Workspace, trees


def check_size(workspace: Workspace) -> None:
    """Raises `TooLarge`. Holes and hard links take no disk until they are copied, so they count."""
    size = 0
    for count, entry in enumerate(trees.walk(workspace.path), 1):
        size += entry.info.st_size
        if count > limits.COPIED_FILES or size > limits.COPIED_BYTES or entry.too_deep:
            raise TooLarge(
                f"the student's folder holds more than {limits.spell_bytes(limits.COPIED_BYTES)} "
                f"or {limits.COPIED_FILES} files"
            )


@contextmanager
def fresh_copy(sandbox: Sandbox, original: Workspace) -> Iterator[Workspace]:
    """With a copy of its /job, and what it has read-only. Nothing may be running in `original`."""
    with sandbox.workspace() as workspace:
        workspace.working_directory = original.working_directory
        for bind in original.binds:
            if not bind.writable:
                workspace.bind(bind.source, str(bind.at))
        with (
            trees.opened(original.path, None, stat.S_IFDIR) as source,
            trees.opened(workspace.path, None, stat.S_IFDIR) as target,
        ):
            _copy_folder(source, target)
        yield workspace


def provide(source: Path, paths: Iterable[str], workspace: Workspace) -> None:
    """Copy the autograder's files and folders to /job, over whatever the student has there."""
    for path in paths:
        top = source / path
        for file in archives.files_in(top).values() if top.is_dir() else [top]:
            target = _cleared(workspace.path, file.relative_to(source))
            shutil.copyfile(file, target)
            target.chmod(_open_mode(file.stat()))


def _cleared(folder: Path, relative: Path) -> Path:
    """Where to write a file, with nothing in its place and no link on the way."""
    for name in relative.parent.parts:
        folder /= name
        if not _is_folder(folder):
            folder.unlink(missing_ok=True)
            folder.mkdir()
        folder.chmod(0o777)
    target = folder / relative.name
    trees.remove(target) if _is_folder(target) else target.unlink(missing_ok=True)
    return target


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _copy_folder(source: int, target: int) -> None:
    """By open folders, since a student's paths may be too long to name. Links stay links."""
    for name in os.listdir(source):
        info = os.lstat(name, dir_fd=source)
        with suppress(PermissionError):  # a container's root may keep an ordinary worker out
            if stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            elif stat.S_ISREG(info.st_mode):
                _copy_file(name, info, source, target)
            elif stat.S_ISDIR(info.st_mode):
                os.mkdir(name, dir_fd=target)
                with (
                    trees.opened(name, source, stat.S_IFDIR) as inner_source,
                    trees.opened(name, target, stat.S_IFDIR) as inner_target,
                ):
                    os.fchmod(inner_target, 0o777)
                    _copy_folder(inner_source, inner_target)


def _copy_file(name: str, info: os.stat_result, source: int, target: int) -> None:
    with (
        trees.opened(name, source, stat.S_IFREG) as original,
        os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=target), "wb") as copy,
    ):
        while os.sendfile(copy.fileno(), original, None, limits.GIB):
            pass
        os.fchmod(copy.fileno(), _open_mode(info))
        os.utime(copy.fileno(), ns=(info.st_mtime_ns, info.st_mtime_ns))  # for make


def _open_mode(info: os.stat_result) -> int:
    """An image may run as any user. The workspace's own folder keeps this machine's users out."""
    return 0o777 if info.st_mode & stat.S_IXUSR else 0o666
