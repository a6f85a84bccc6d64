"""One commit's files as a zip, byte for byte as they were committed."""

import stat
import zipfile
from collections.abc import Collection, Iterator
from typing import IO, NamedTuple

from callboard.common import archives, limits
from callboard.common.errors import Invalid, NotFound, TooLarge
from callboard.common.text import listed, quoted
from callboard.processes.git import Git

_SUBMODULE = 0o160000
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LINE_BYTES = limits.ARCHIVE_PATH_BYTES + 100  # of a file or a folder in a listing


class _Entry(NamedTuple):
    mode: int
    id: bytes
    size: int


def write_zip(git: Git, commit: str, folder: str | None, out: IO[bytes]) -> list[str]:
    """Gives notes on what is not in it."""
    _fetch(git, commit)
    entries = dict(_entries(git, commit, folder))
    files = {name: it for name, it in entries.items() if stat.S_ISREG(it.mode)}
    _check_size(files.values(), folder)
    pointers = _copy(git, files, out)
    out.seek(0)
    left_out = {
        "submodules are not fetched": [it for it in entries if entries[it].mode == _SUBMODULE],
        "Git LFS files are not fetched, only their pointers": pointers,
        "links are left out": [it for it in entries if stat.S_ISLNK(entries[it].mode)],
    }
    return [f"{what}: {listed(names)}" for what, names in left_out.items() if names]


def _fetch(git: Git, commit: str) -> None:
    hashes = "sha1" if len(commit) == 40 else "sha256"
    _run(git, "init", "--quiet", "--bare", "--template=", f"--object-format={hashes}").close()
    shallow = "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"
    _run(git, "fetch", *shallow, "--", git.url, commit).close()
    with _run(git, "cat-file", "-t", commit) as kind:
        if kind.read().strip() != b"commit":
            raise Invalid(f"{commit} is not a commit")


def _run(git: Git, *arguments: str) -> IO[bytes]:
    most = limits.GIT_FETCH_BYTES
    too_large = f"the commit takes more than the limit of {limits.spell_bytes(most)} to fetch"
    seconds = limits.GIT_FETCH_SECONDS
    return git.run(*arguments, seconds=seconds, max_bytes=most, too_large=too_large)


def _entries(git: Git, commit: str, folder: str | None) -> Iterator[tuple[str, _Entry]]:
    """Folders are listed too, so that a few which hold each other many times meet the limit."""
    under = f"{folder}/" if folder else ""
    with git.run(
        *("ls-tree", "-r", "-t", "-l", "-z", commit, "--", *filter(None, [under])),
        seconds=limits.GIT_FETCH_SECONDS,
        max_bytes=limits.SUBMISSION_FILES * _LINE_BYTES,
        too_large=_too_many(),
    ) as listing:
        lines = listing.read().split(b"\0")[:-1]
    for line in lines:
        about, _, path = line.partition(b"\t")
        mode, kind, id, size = about.split()
        name = archives.name_of(path.decode(errors="surrogateescape"))
        if kind != b"tree" and name.startswith(under):
            name = archives.checked_name(name.removeprefix(under), "the commit")
            if name and ".git" not in name.lower().split("/"):  # git itself checks none out
                yield name, _Entry(int(mode, 8), id, int(size) if size.isdigit() else 0)


def _too_many() -> str:
    return f"the commit has more than the limit of {limits.SUBMISSION_FILES} files"


def _check_size(files: Collection[_Entry], folder: str | None) -> None:
    if not files:
        raise NotFound("the commit has no files" + (f" in {quoted(folder)}" if folder else ""))
    if len(files) > limits.SUBMISSION_FILES:
        raise TooLarge(_too_many())
    if sum(each.size for each in files) > limits.SUBMISSION_BYTES:
        limit = limits.spell_bytes(limits.SUBMISSION_BYTES)
        raise TooLarge(f"the commit's files are over the limit of {limit}")


def _copy(git: Git, files: dict[str, _Entry], out: IO[bytes]) -> list[str]:
    """Gives the names of LFS pointers. `git archive` would obey the student's `.gitattributes`."""
    pointers = []
    with (
        git.run(
            *("cat-file", "--batch=%(objecttype)"),
            stdin=b"".join(each.id + b"\n" for each in files.values()),
            seconds=limits.GIT_FETCH_SECONDS,
            max_bytes=limits.SUBMISSION_BYTES + len(files) * _LINE_BYTES,
            too_large="the commit's files are larger than it says",
        ) as contents,
        zipfile.ZipFile(out, "w") as zipped,
    ):
        for name, entry in files.items():
            git.tick()
            if contents.readline() != b"blob\n":
                raise Invalid(f"{quoted(name)} in the commit is corrupt")
            info = zipfile.ZipInfo(name)
            info.external_attr, info.compress_type = entry.mode << 16, zipfile.ZIP_DEFLATED
            with zipped.open(info, "w") as target:
                for start in range(0, entry.size, limits.MIB):
                    target.write(data := contents.read(min(limits.MIB, entry.size - start)))
                    if not start and data.startswith(_LFS_POINTER):
                        pointers.append(name)
            contents.readline()
    return pointers
