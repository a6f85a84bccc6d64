"""Who handed in which files, as each LMS and plain folders lay them out."""

import re
import statistics
from collections.abc import Collection, Iterator

from callboard.common.archives import Archive
from callboard.common.errors import Invalid
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms, Roster
from callboard.formats.submissions import attempts, classroom
from callboard.formats.submissions.gradescope_index import INDEX, read_index
from callboard.formats.submissions.handins import Handin, Tops, named_student

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)

_LITTER = re.compile(r"\..*|Thumbs\.db|desktop\.ini")
_MOODLE = re.compile(r"(.*?)(?:_(\d+))?_assignsubmission_(?:file|onlinetext)_?(.*)", re.DOTALL)
_CANVAS_IDS = re.compile(r"(?=(_LATE)?_(\d+)_(?:(\d+)_(.+)|((?:text|link)\.html))$)", re.DOTALL)
_CANVAS_ANONYMOUS = re.compile(r"(LATE_)?anon_([^\W_]+)_\d+_(.+)", re.DOTALL)
_WITH_ATTEMPTS = {
    Lms.BLACKBOARD: attempts.blackboard_parts,
    Lms.BRIGHTSPACE: attempts.brightspace_parts,
    Lms.AUTOLAB: attempts.autolab_parts,
}
_BRIGHTSPACE_INDEX = "index.html"


def find_handins(download: Archive, roster: Roster | None, *, wrapped: bool) -> list[Handin]:
    """The roster settles names that can be read in two ways.

    `wrapped` says that a lone folder at the top is the class's, and not one student's.
    """
    tops = _tops(download, "")
    found = _in_lms_layout(download, tops, roster)
    if found is None and len(tops) == 1 and "" not in next(iter(tops.values())):
        inner = _tops(download, f"{next(iter(tops))}/")
        found = _in_lms_layout(download, inner, roster)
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


def _in_lms_layout(download: Archive, tops: Tops, roster: Roster | None) -> list[Handin] | None:
    if "" in tops.get(INDEX, {}):
        return list(_gradescope(download, tops))
    if any(map(_MOODLE.fullmatch, tops)):
        return _moodle(tops)
    lookup = Lookup(roster) if roster else None
    for lms, parts_of in _WITH_ATTEMPTS.items():
        own = {top: files for top, files in tops.items() if top != _BRIGHTSPACE_INDEX}
        if (parts := parts_of(own, lookup)) and 2 * len(parts) >= len(own):
            return [*attempts.newest_attempts(parts, own, lms), *_strays(own, parts)]
    members = roster.members if roster else []
    if lookup and any(member.github for member in members):
        clones = classroom.repositories(tops, lookup)
        if clones and 2 * len(clones) >= len(tops):
            return [*clones.values(), *_strays(tops, clones)]
    lms_ids = {member.lms_id for member in members}
    like_canvas = [top for top in tops if "" in tops[top] and _is_canvas_name(top)]
    return _canvas(tops, like_canvas, lms_ids) if 2 * len(like_canvas) > len(tops) else None


def _strays(tops: Tops, taken: Collection[str]) -> Iterator[Handin]:
    """What staff added to a download."""
    return _plain({top: files for top, files in tops.items() if top not in taken})


def _plain(tops: Tops) -> Iterator[Handin]:
    """A folder or an archive is a submission. So are `ada.c` and `ada.h`, together."""
    loose: dict[str, Handin] = {}
    for top, files in sorted(tops.items()):
        if "" not in files:
            yield Handin(top, [named_student(top)], files)
        elif ARCHIVE_SUFFIX.search(top):
            yield Handin(top, [named_student(ARCHIVE_SUFFIX.sub("", top))], {top: files[""]})
        else:
            stem = top.rpartition(".")[0] or top
            loose.setdefault(stem, Handin(top, [named_student(stem)])).files[top] = files[""]
    yield from loose.values()


def _moodle(tops: Tops) -> list[Handin]:
    handins: dict[str, Handin] = {}
    for top, files in tops.items():
        if found := _MOODLE.fullmatch(top):
            name, participant, file_name = found.groups()
            # For group work the number is the group's. The default group has none.
            source = f"{name}_{participant}" if participant else name
            new = Handin(source, [named_student(participant or name, name)], lms=Lms.MOODLE)
            handins.setdefault(participant or name, new).add(file_name, files)
    return [*handins.values(), *_strays(tops, set(filter(_MOODLE.fullmatch, tops)))]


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
            student = named_student(f"anon_{anonymous[2]}")
        else:
            best = min(readings[name], key=doubt)
            late, file_name = best[1], best[4] or best[5]
            student = named_student(best[2], name[: best.start()])
        source = f"{student.name}_{student.id}".lstrip("_")
        handin = handins.setdefault(student.id, Handin(source, [student], lms=Lms.CANVAS))
        handin.late |= bool(late)
        handin.add(file_name, tops[name])
    return [*handins.values(), *_strays(tops, readings)]


def _gradescope(download: Archive, tops: Tops) -> Iterator[Handin]:
    records = read_index(download.chunks(tops[INDEX][""]))
    for top, files in tops.items():
        if "" not in files:
            submitters, when = records.get(top, ([], None))
            students = [
                named_student(sid or email or name, name, email)
                for sid, name, email in filter(any, submitters)
            ]
            yield Handin(
                top, students or [named_student(top)], files, submitted_at=when, is_tidy=True
            )
