"""GitHub Classroom's clones: a repository `<assignment>-<login or team>` for each."""

import re
from collections import Counter

from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms
from callboard.formats.submissions.handins import Handin, Tops, named_student


def repositories(tops: Tops, lookup: Lookup) -> dict[str, Handin]:
    """Both halves of a name may hold hyphens, so the split that fits most of the roster wins."""
    folders = [top for top, files in tops.items() if "" not in files and not lookup.by_id(top)]
    votes = Counter(
        top[: hyphen.end()]
        for top in folders
        for hyphen in re.finditer("-", top)
        if lookup.by_github(owner := top[hyphen.end() :]) or lookup.by_group(owner)
    )
    if not votes:
        return {}
    assignment = min(votes, key=lambda start: (-votes[start], len(start)))
    return {
        top: Handin(top, [named_student(owner)], _without_history(tops[top]), Lms.CLASSROOM)
        for top in folders
        if top.startswith(assignment) and (owner := top.removeprefix(assignment))
    }


def _without_history(files: dict[str, str]) -> dict[str, str]:
    return {name: stored for name, stored in files.items() if not name.startswith(".git/")}
