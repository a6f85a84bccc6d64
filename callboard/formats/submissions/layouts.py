"""Who handed in which files, as Canvas, Moodle, Gradescope and plain folders lay them out."""

import re
import statistics
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from callboard.common import limits
from callboard.common.archives import Archive
from callboard.common.errors import Invalid
from callboard.formats.gradebooks.rosters import Lms, Student
from callboard.formats.submissions.gradescope_index import INDEX, read_index

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)

_LITTER = re.compile(r"\..*|Thumbs\.db|desktop\.ini")
_MOODLE = re.compile(r"(.*)_(\d+)_assignsubmission_(?:file|onlinetext)_?(.*)", re.DOTALL)
_CANVAS_IDS = re.compile(r"(?=(_LATE)?_(\d+)_(?:(\d+)_(.+)|((?:text|link)\.html))$)", re.DOTALL)
_CANVAS_ANONYMOUS = re.compile(r"(LATE_)?anon_([^\W_]+)_\d+_(.+)", re.DOTALL)

# A top-level name, and the files under it: their names there ("" for itself) and in the download.
Tops = dict[str, dict[str, str]]


@dataclass
class Handin:
    """What one student or group handed in."""

    source: str  # what the download calls it
    students: list[Student]  # who the download says that they are
    files: dict[str, str] = field(default_factory=dict)  # name in the submission: in the download
    lms: Lms | None = None  # whose id the student's is
    late: bool = False
    submitted_at: datetime | None = None
    is_tidy: bool = False  # already as an autograder saw it


def find_handins(download: Archive, lms_ids: Collection[str], *, wrapped: bool) -> list[Handin]:
    """`lms_ids` are the roster's, which settle Canvas names that can be read in two ways.

    `wrapped` says that a lone folder at the top is the class's, and not one student's.
    """
    tops = _tops(download, "")
    found = _in_lms_layout(download, tops, lms_ids)
    if found is None and len(tops) == 1 and "" not in next(iter(tops.values())):
        inner = _tops(download, f"{next(iter(tops))}/")
        found = _in_lms_layout(download, inner, lms_ids)
        if wrapped:
            tops = inner
    handins = found or list(_plain(tops))
    if not handins:
        raise Invalid(f"{download.what} holds no submissions")
    return sorted(handins, key=lambda handin: handin.source)


def _tops(download: Archive, prefix: str) -> Tops:
    tops: Tops = {}
    for name in [*download.folders, *download.files]:
        top, _, rest = name.removeprefix(prefix).partition("/")
        if name.startswith(prefix) and not _LITTER.fullmatch(top):
            files = tops.setdefault(top, {})
            if name in download.files:
                files[rest] = name
    return tops


def _in_lms_layout(download: Archive, tops: Tops, lms_ids: Collection[str]) -> list[Handin] | None:
    if "" in tops.get(INDEX, {}):
        return list(_gradescope(download, tops))
    if any(map(_MOODLE.fullmatch, tops)):
        return _moodle(tops)
    like_canvas = [top for top in tops if "" in tops[top] and _is_canvas_name(top)]
    return _canvas(tops, like_canvas, lms_ids) if 2 * len(like_canvas) > len(tops) else None


def _plain(tops: Tops) -> Iterator[Handin]:
    """A folder or an archive is a submission. So are `ada.c` and `ada.h`, together."""
    loose: dict[str, Handin] = {}
    for top, files in sorted(tops.items()):
        if "" not in files:
            yield Handin(top, [_student(top)], files)
        elif ARCHIVE_SUFFIX.search(top):
            yield Handin(top, [_student(ARCHIVE_SUFFIX.sub("", top))], {top: files[""]})
        else:
            stem = top.rpartition(".")[0] or top
            loose.setdefault(stem, Handin(top, [_student(stem)])).files[top] = files[""]
    yield from loose.values()


def _moodle(tops: Tops) -> list[Handin]:
    handins: dict[str, Handin] = {}
    for top, files in tops.items():
        if found := _MOODLE.fullmatch(top):
            name, participant, file_name = found.groups()
            new = Handin(f"{name}_{participant}", [_student(participant, name)], lms=Lms.MOODLE)
            handin = handins.setdefault(participant, new)
            for inner, stored in files.items():
                handin.files["/".join(filter(None, (file_name, inner))) or top] = stored
    strays = {top: files for top, files in tops.items() if not _MOODLE.fullmatch(top)}
    return [*handins.values(), *_plain(strays)]


def _is_canvas_name(name: str) -> bool:
    return bool(_CANVAS_ANONYMOUS.fullmatch(name) or _CANVAS_IDS.search(name))


def _canvas(tops: Tops, names: list[str], lms_ids: Collection[str]) -> list[Handin]:
    readings = {name: list(_CANVAS_IDS.finditer(name)) for name in names}
    plain = [len(found[0][3] or "") for found in readings.values() if len(found) == 1]
    usual_digits = statistics.median(plain) if plain else 20

    def doubt(found: re.Match[str]) -> tuple[bool, bool, float]:
        # In `team_7_1001_5002_2024_lab.py`, any two numbers in a row could be user and file.
        return not found[1], found[2] not in lms_ids, abs(len(found[3] or "") - usual_digits)

    handins: dict[str, Handin] = {}
    for name in names:
        if anonymous := _CANVAS_ANONYMOUS.fullmatch(name):
            late, file_name = anonymous[1], anonymous[3]
            student = _student(f"anon_{anonymous[2]}")
        else:
            best = min(readings[name], key=doubt)
            late, file_name = best[1], best[4] or best[5]
            student = _student(best[2], name[: best.start()])
        source = f"{student.name}_{student.id}".lstrip("_")
        handin = handins.setdefault(student.id, Handin(source, [student], lms=Lms.CANVAS))
        handin.late |= bool(late)
        # Two uploads of one name, or a name such as `..`, keep the name that Canvas gave them.
        usable = file_name not in handin.files and file_name.strip(".")
        handin.files[file_name if usable else name] = tops[name][""]
    strays = {top: files for top, files in tops.items() if top not in readings}
    return [*handins.values(), *_plain(strays)]


def _gradescope(download: Archive, tops: Tops) -> Iterator[Handin]:
    records = read_index(download.chunks(tops[INDEX][""]))
    for top, files in tops.items():
        if "" not in files:
            submitters, when = records.get(top, ([], None))
            students = [
                _student(sid or email or name, name, email)
                for sid, name, email in filter(any, submitters)
            ]
            yield Handin(top, students or [_student(top)], files, submitted_at=when, is_tidy=True)


def _student(*words: str) -> Student:
    """macOS writes `é` as two characters."""
    return Student(*(unicodedata.normalize("NFC", word)[: limits.NAME_LENGTH] for word in words))
