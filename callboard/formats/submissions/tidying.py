"""Putting a submission's files where the autograder looks for them."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from callboard.common import archives, limits
from callboard.common.archives import Bounds
from callboard.common.errors import Invalid
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX
from callboard.formats.submissions.records import BOUNDS

Files = dict[str, Path]

# It matches every run of numbers, so that none is searched again from its middle.
_COPY_NUMBER = re.compile(r"(?:-\d+| ?\(\d+\))+(?P<last>(?=(?:\.tar)?\.[^./]*$|$))?")


class Tidier:
    """Tidies one submission, and keeps `notes` of what it changed."""

    def __init__(self, expected: Collection[str], usual: Collection[str], scratch: Path) -> None:
        """`expected` are the names that the autograder asks for, `usual` those of classmates."""
        self._expected = set(expected)
        self._usual = usual
        self._folded = {name.casefold(): name for name in expected}
        self._scratch = scratch
        self._unpacked = 0
        self._room = dataclasses.replace(BOUNDS, skip_links=True)
        self.notes: list[str] = []

    def tidy(self, files: Files) -> Files:
        tidied = self._only_file_named(self._opened(files, 0))
        if len(files) == 1 and not any(name in tidied for name in self._expected):
            as_it_came = self._only_file_named(files)  # an archive may be just what is asked for
            return as_it_came if as_it_came != files else tidied
        return tidied

    def _opened(self, files: Files, depth: int) -> Files:
        files = self._renamed(self._unwrapped(files))
        if depth == limits.NESTED_ARCHIVES:
            return files
        tree = _Tree(files)
        for name in [name for name in files if "/" not in name and ARCHIVE_SUFFIX.search(name)]:
            if self._expected and tree.files.keys() >= self._expected:
                break
            if name in self._expected:
                continue
            try:
                inner = self._unpack(files[name], name)
            except Invalid as error:
                if len(files) == 1:
                    raise
                self.notes.append(f"not unpacked: {error}")
                continue
            inner = self._opened(inner, depth + 1)
            if len(files) == 1:
                return inner
            tree.add(inner)  # beside other files it may be data that the program opens, so it stays
        return tree.files

    def _unpack(self, path: Path, name: str) -> Files:
        self._unpacked += 1
        folder = self._scratch / f"archive-{self._unpacked}"
        with archives.open_archive(path, self._room, name) as archive:
            # Every archive in the submission draws on one allowance.
            size = sum(entry.size for entry in archive.files.values())
            count = len(archive.files) + len(archive.folders)
            room = (self._room.max_bytes - size, self._room.max_entries - count)
            self._room = Bounds(*room, skip_links=True)
            archive.unpack(folder)
        return archives.files_in(folder)

    def _unwrapped(self, files: Files) -> Files:
        root = self._root(files)
        tree = _Tree({n[len(root) :]: path for n, path in files.items() if n.startswith(root)})
        tree.add({name: path for name, path in files.items() if not name.startswith(root)})
        return tree.files

    def _root(self, files: Files) -> str:
        """The shallowest folder with the most expected files, or else what wraps everything."""
        found = Counter(
            root
            for name in map(without_copy_number, files if self._expected else ())
            for root in ("", *(f"{folder}/" for folder in _folders_of(name)))
            if name[len(root) :].casefold() in self._folded
        )
        if found:
            return min(found, key=lambda root: (-found[root], root.count("/"), root))
        root = ""
        while len(tops := {name[len(root) :].partition("/")[:2] for name in files}) == 1:
            ((top, slash),) = tops
            if not slash or top == "src" or f"{root}{top}/__init__.py" in files:
                break
            root += f"{top}/"
        return root

    def _renamed(self, files: Files) -> Files:
        """Canvas calls a second upload `Main-1.java`, and a browser `Main (1).java`."""
        taken, new_names = set(files), {}
        for name in sorted(files, key=lambda name: (len(name), name), reverse=True):
            wanted = self._known_as(without_copy_number(name))
            if wanted and wanted not in taken and name not in self._expected:
                taken ^= {name, wanted}
                new_names[name] = wanted
        return self._moved(files, new_names)

    def _known_as(self, name: str) -> str | None:
        if name in self._expected:
            return name
        for spelling in (name, name.casefold()):
            if spelling in self._folded or spelling in self._usual:
                return self._folded.get(spelling, spelling)
        return None

    def _only_file_named(self, files: Files) -> Files:
        """`ada.py` is the `main.py` that is asked for, if it is all there is."""
        if len(files) == len(self._expected) == 1:
            (name,), (wanted,) = files, self._expected
            if name != wanted and PurePosixPath(name).suffix == PurePosixPath(wanted).suffix:
                return self._moved(files, {name: wanted})
        return files

    def _moved(self, files: Files, new_names: dict[str, str]) -> Files:
        self.notes += [f"renamed {old} to {new}" for old, new in new_names.items()]
        return {new_names.get(name, name): path for name, path in files.items()}


def without_copy_number(name: str) -> str:
    return _COPY_NUMBER.sub(lambda run: run[0] if run["last"] is None else "", name)


class _Tree:
    """Files from several places. Who took a name first, for a file or a folder, keeps it."""

    def __init__(self, files: Files) -> None:
        self.files: Files = {}
        self._folders: set[str] = set()
        self._keep(files)

    def add(self, files: Files) -> None:
        self._keep({name: path for name, path in files.items() if self._is_free(name)})

    def _is_free(self, name: str) -> bool:
        is_taken = name in self.files or name in self._folders
        return not is_taken and self.files.keys().isdisjoint(_folders_of(name))

    def _keep(self, files: Files) -> None:
        self.files |= files
        self._folders.update(folder for name in files for folder in _folders_of(name))


def _folders_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name
