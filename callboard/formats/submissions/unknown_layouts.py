"""Telling a plain folder from a download that would be misread as one, and graded as zeros."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from callboard.common.errors import Invalid
from callboard.common.text import listed, quoted
from callboard.formats.autograders.spec import Autograder
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Roster
from callboard.formats.submissions.handins import Handin
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX
from callboard.formats.submissions.matching import Fit, Match
from callboard.formats.submissions.tidying import without_copy_number

_FILE_NAME = re.compile(r"(?<![\w*?.-])\w[\w-]*\.\w+")
_DOCUMENTS = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".txt", ".md", ".html", ".png", ".jpg"}


def refuse_unknown_layout(
    what: str, matches: list[Match], roster: Roster | None, autograder: Autograder
) -> None:
    handins = [it.handin for it in matches if it.handin]
    if any(it.lms or it.is_tidy for it in handins):
        return
    if roster and any(it.fit is Fit.MATCHED and not it.note for it in matches):
        return  # named by their ids, so a plain folder
    sign = _flattened(matches, autograder) or _misplaced(matches, roster, autograder.files)
    if sign:
        raise Invalid(
            f"{what} is in a layout that Callboard doesn't know, with entries such as "
            f"{quoted(handins[0].source)}: {sign}. Nothing was graded. Give each student's "
            "files a folder, named by their id on the roster"
        )


def _flattened(matches: list[Match], autograder: Autograder) -> str:
    """The sign, if any, of everyone's files in one folder, with more put into their names.

    A report beside each student's code is none: its own zero takes nothing from the code's score.
    """
    expected = autograder.files
    work = [
        (it.handin, it.fit) for it in matches if it.handin and not _is_report(it.handin, expected)
    ]
    loose = [handin for handin, _ in work if _is_loose(handin)]

    def are_many(count: int) -> bool:
        return count > 1 and 2 * count >= len(work)

    if expected:
        if are_many(lacking := sum(not _may_hold(it, expected) for it in loose)):
            return f"{lacking} of them can't be {listed(expected)}"
    else:
        for name in _files_in_commands(autograder):
            endings = tuple(f"{mark}{name}" for mark in "-_ ")
            if are_many(sum(any(file.endswith(endings) for file in it.files) for it in loose)):
                return f"their names have more before {quoted(name)}, which the autograder runs"
    counted = sum(fit is Fit.MATCHED for _, fit in work)
    passed_over = sum(fit is Fit.DUPLICATE and _is_loose(handin) for handin, fit in work)
    # With `files`, a duplicate that fits them is another version, unless a report took its place.
    if are_many(passed_over) and (not expected or counted < _count(matches, Fit.MATCHED) / 2):
        return "each student's files would be graded apart"
    return ""


def _misplaced(matches: list[Match], roster: Roster | None, expected: Collection[str]) -> str:
    """The sign, if any, of entries that are not students' at all."""
    handins = [it.handin for it in matches if it.handin]
    if roster and any(it.fit is Fit.MATCHED for it in matches):
        return ""
    if roster:
        lookup = Lookup(roster)
        inner = {part for it in handins for name in it.files for part in name.split("/")[:-1]}
        if sum(bool(lookup.by_id(folder)) for folder in inner) > 1:
            return "the students' folders lie deeper inside them"
    are_odd = len(handins) > 1 and (roster or all(_is_compound(it.source) for it in handins))
    if are_odd and expected and not any(_may_hold(it, expected) for it in handins):
        return f"none of them holds {listed(expected)}"
    return ""


def _count(matches: list[Match], fit: Fit) -> int:
    return sum(it.fit is fit for it in matches)


def _files_in_commands(autograder: Autograder) -> list[str]:
    commands = [word for stage in autograder.stages for word in stage.get("entrypoint", [])]
    commands += [test.run for test in autograder.tests]
    return sorted({name for command in commands for name in _FILE_NAME.findall(command)})


def _is_report(handin: Handin, expected: Collection[str]) -> bool:
    return _suffixes(handin.files) <= _DOCUMENTS - _suffixes(expected)


def _suffixes(names: Collection[str]) -> set[str]:
    return {PurePosixPath(name).suffix.casefold() for name in names}


def _is_loose(handin: Handin) -> bool:
    name = handin.source
    return name in handin.files and _is_compound(name) and not ARCHIVE_SUFFIX.search(name)


def _is_compound(name: str) -> bool:
    """More than an id, or a first and last name."""
    return len(re.split(r"[-_\s(]+", name)) > 2


def _may_hold(handin: Handin, expected: Collection[str]) -> bool:
    """Whether tidying could find an expected file in it."""
    wanted = [PurePosixPath(name.casefold()) for name in expected]
    given = [PurePosixPath(without_copy_number(name).casefold()) for name in handin.files]
    if len(given) == len(wanted) == 1 and given[0].suffix == wanted[0].suffix:
        return True
    names = {path.name for path in wanted}
    return any(path.name in names or ARCHIVE_SUFFIX.search(path.name) for path in given)
