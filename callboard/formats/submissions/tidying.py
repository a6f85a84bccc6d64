"""Putting a submission's files where the autograder looks for them."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from callboard.common import archives, limits
from callboard.common.archives import Bounds
from callboard.common.errors import Invalid
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX
from callboard.formats.submissions.records import BOUNDS

Files = dict[str, Path]

_COPY_NUMBER = re.compile(r"(-\d+| ?\(\d+\))+(?=(\.tar)?\.[^./]*$|$)")


class Tidier:
    """Tidies one submission, and keeps `notes` of what it changed."""

    def __init__(self, expected: Collection[str], usual: Collection[str], scratch: Path) -> None:
        """`expected` are the names that the autograder asks for, `usual` those of classmates."""
        self._expected = expected
        self._usual = usual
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
        if depth < limits.NESTED_ARCHIVES:
            for name in [name for name in files if "/" not in name and ARCHIVE_SUFFIX.search(name)]:
                if not self._expected or not all(wanted in files for wanted in self._expected):
                    files = self._with_unpacked(files, name, depth)
        return files

    def _with_unpacked(self, files: Files, name: str, depth: int) -> Files:
        if name in self._expected:
            return files
        self._unpacked += 1
        folder = self._scratch / f"archive-{self._unpacked}"
        try:
            with archives.open_archive(files[name], self._room, name) as archive:
                # Every archive in the submission draws on one allowance.
                size = sum(entry.size for entry in archive.files.values())
                room = (self._room.max_bytes - size, self._room.max_entries - len(archive.files))
                self._room = Bounds(*room, skip_links=True)
                archive.unpack(folder)
        except Invalid as error:
            if len(files) == 1:
                raise
            self.notes.append(f"not unpacked: {error}")
            return files
        inner = self._opened(archives.files_in(folder), depth + 1)
        # Beside other files it may be data that the program opens, so it stays.
        return inner if len(files) == 1 else _joined(files, inner)

    def _unwrapped(self, files: Files) -> Files:
        root = self._root(files)
        inside = {name[len(root) :]: path for name, path in files.items() if name.startswith(root)}
        return _joined(inside, {n: path for n, path in files.items() if not n.startswith(root)})

    def _root(self, files: Files) -> str:
        """The shallowest folder with the most expected files, or else what wraps everything."""
        found = Counter(
            name[: -len(wanted)]
            for name in map(without_copy_number, files)
            for wanted in self._expected
            if f"/{name}".casefold().endswith(f"/{wanted}".casefold())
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
        known = {name: name for name in self._usual}
        known |= {key: name for name in self._expected for key in (name, name.casefold())}
        highest_first = sorted(files, key=lambda name: (len(name), name), reverse=True)
        for name in highest_first:
            plain = without_copy_number(name)
            wanted = known.get(plain) or known.get(plain.casefold())
            if wanted and wanted not in files and name not in self._expected:
                files = self._moved(files, name, wanted)
        return files

    def _only_file_named(self, files: Files) -> Files:
        """`ada.py` is the `main.py` that is asked for, if it is all there is."""
        if len(files) == len(self._expected) == 1:
            (name,), (wanted,) = files, self._expected
            if name != wanted and PurePosixPath(name).suffix == PurePosixPath(wanted).suffix:
                return self._moved(files, name, wanted)
        return files

    def _moved(self, files: Files, old: str, new: str) -> Files:
        self.notes.append(f"renamed {old} to {new}")
        return {new if name == old else name: path for name, path in files.items()}


def without_copy_number(name: str) -> str:
    return _COPY_NUMBER.sub("", name)


def _joined(first: Files, second: Files) -> Files:
    """Both sets of files; where a name is taken, by a file or a folder, `first` keeps it."""
    taken = {str(part) for name in first for part in (name, *PurePosixPath(name).parents)}
    return first | {
        name: path
        for name, path in second.items()
        if name not in taken and not any(str(up) in first for up in PurePosixPath(name).parents)
    }
