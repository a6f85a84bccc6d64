"""What one student or group handed in, before it is matched with the roster."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime

from callboard.common import limits
from callboard.common.text import one_line
from callboard.formats.gradebooks.rosters import Lms, Student

# A top-level name, and the files under it: their names there ("" for itself) and in the download.
Tops = dict[str, dict[str, str]]


@dataclass
class Handin:
    source: str  # what the download calls it
    students: list[Student]  # who the download says that they are
    files: dict[str, str] = field(default_factory=dict)  # name in the submission: in the download
    lms: Lms | None = None  # whose id the student's is
    late: bool = False
    submitted_at: datetime | None = None  # with no zone, if the download names none
    is_tidy: bool = False  # already as an autograder saw it
    notes: list[str] = field(default_factory=list)  # for staff
    problem: str = ""  # why it can't be graded

    def add(self, name: str, files: dict[str, str]) -> None:
        """Takes in a top-level file or folder, under the name that its student gave it."""
        for inner, stored in files.items():
            path = "/".join(filter(None, (name, inner)))
            # Two uploads of one name, or a name such as `..`, keep the name that the LMS gave.
            is_usable = path not in self.files and path.partition("/")[0].strip(".")
            self.files[path if is_usable else stored.rpartition("/")[2]] = stored


def named_student(*words: str) -> Student:
    """From an id, a name and an address in a download. macOS writes `é` as two characters."""
    composed = (unicodedata.normalize("NFC", word)[: limits.NAME_LENGTH] for word in words)
    id, *rest = (word if word.isprintable() else one_line(word) or "?" for word in composed)
    return Student(id or "?", *rest)
