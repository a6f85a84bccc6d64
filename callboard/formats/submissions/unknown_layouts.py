"""Telling a plain folder from a download that would be misread as one, and graded as zeros."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from callboard.common.errors import Invalid
from callboard.common.text import listed, quoted
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Roster
from callboard.formats.submissions.handins import Handin
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX
from callboard.formats.submissions.matching import Fit, Match
from callboard.formats.submissions.tidying import without_copy_number

_DATE_BEFORE_A_NAME = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d.*[-_ ][^\W\d_]\w*\.\w+$")


def refuse_unknown_layout(
    what: str, matches: list[Match], roster: Roster | None, expected: Collection[str]
) -> None:
    handins = [it.handin for it in matches if it.handin]
    if any(it.lms or it.is_tidy for it in handins):
        return
    if roster and any(it.fit is Fit.MATCHED and not it.note for it in matches):
        return  # named by their ids, so a plain folder
    if sign := _flattened(handins, matches, expected) or _misplaced(matches, roster, expected):
        raise Invalid(
            f"{what} is in a layout that Callboard doesn't know, with entries such as "
            f"{quoted(handins[0].source)}: {sign}. Nothing was graded. Give each student's "
            "files a folder, named by their id on the roster"
        )


def _flattened(handins: list[Handin], matches: list[Match], expected: Collection[str]) -> str:
    """The sign, if any, of everyone's files in one folder, with more put into their names."""
    loose = [it for it in handins if it.source in it.files and _is_compound(it.source)]
    loose = [it for it in loose if not ARCHIVE_SUFFIX.search(it.source)]

    def are_many(count: int) -> bool:
        return count > 1 and 2 * count >= len(handins)

    if expected:
        lacking = sum(not _may_hold(it, expected) for it in loose)
        return f"{lacking} of them can't be {listed(expected)}" if are_many(lacking) else ""
    if are_many(sum(bool(_DATE_BEFORE_A_NAME.search(it.source)) for it in loose)):
        return "their names have a date before the file's own name"
    if are_many(len(loose)) and are_many(sum(it.fit is Fit.DUPLICATE for it in matches)):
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
