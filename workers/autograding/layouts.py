"""Where each kind of autograder finds its own files and the student's, and leaves its results."""

import json
import shutil
import zlib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from callboard.client.jobs import Recipe
from callboard.common import archives, limits
from callboard.common.documents import Json
from callboard.common.errors import TooLarge
from callboard.formats.autograders.spec import (
    AUTOLAB_MAKEFILE,
    GRADESCOPE_ENTRY,
    HOME,
    RESULTS,
    Autograder,
    Kind,
)
from callboard.formats.submissions.records import BOUNDS
from workers.sandbox import Workspace

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # make takes the first that it finds


def lay_out(
    workspace: Workspace, autograder: Autograder, source: Path, submission: IO[bytes], job: Recipe
) -> list[str]:
    """Fill the workspace. Gives the expected files that the submission lacks."""
    is_gradescope = autograder.kind is Kind.GRADESCOPE
    handed_in = _gradescope(workspace, autograder, source, job) if is_gradescope else workspace.path
    with archives.open_archive(submission, BOUNDS, "the submission") as archive:
        archive.unpack(handed_in)
        names = list(archive.files)
    if autograder.kind is Kind.CALLBOARD and not autograder.tests:  # it would hold their answers
        workspace.bind(source, HOME)
        for name in _results_among(names, autograder):  # nobody hands in their own score
            (handed_in / name).unlink()
    elif autograder.kind is Kind.AUTOLAB:
        _autolab(handed_in, source)
    return [name for name in autograder.files if not (handed_in / name).exists()]


def results(workspace: Workspace, autograder: Autograder) -> list[bytes]:
    names = [autograder.results_file]
    if "*" in autograder.results_file:
        names = _results_among(workspace.files(), autograder)
    found: list[bytes] = []
    for name in names:
        if (data := workspace.read(name, limits.RESULTS_FILE_BYTES)) is not None:
            found.append(data)
        if sum(map(len, found)) > limits.RESULTS_FILE_BYTES:
            limit = limits.spell_bytes(limits.RESULTS_FILE_BYTES)
            raise TooLarge(f"the results files are over the limit of {limit}")
    return found


def _results_among(names: list[str], autograder: Autograder) -> list[str]:
    pattern = autograder.results_file.replace("[", "[[]")
    return [name for name in names if fnmatchcase(name, pattern)]


def _gradescope(workspace: Workspace, autograder: Autograder, source: Path, job: Recipe) -> Path:
    workspace.working_directory = HOME
    if autograder.has_setup:  # the image has the bundle, and `setups.in_image` copies /job to it
        home = workspace.path
        workspace.add_folder(RESULTS)
    else:
        home = workspace.add_folder(HOME)
        shutil.copytree(source, home / "source")  # fresh and writable: graders copy files into it
        shutil.copy(source / GRADESCOPE_ENTRY, home)
        (home / "results").mkdir()
    (home / "submission_metadata.json").write_text(json.dumps(_metadata(autograder, job)))
    return home / "submission"


def _metadata(autograder: Autograder, job: Recipe) -> Json:
    """In Gradescope's format."""
    submission = job["submission"]
    students = submission["students"]
    created_at = submission["submitted_at"] or submission["received_at"]
    return {
        "id": _number(job.get("regrade_of") or job["id"]),
        "created_at": created_at,
        "submission_method": "upload",
        "users": [
            {"id": _number(it["id"]), "sid": it["id"], "name": it["name"], "email": it["email"]}
            for it in students
        ],
        "assignment": {
            "id": _number(job["assignment"]),
            "course_id": _number(job["course"]),
            "title": job["assignment"],
            "release_date": "1970-01-01T00:00:00+00:00",
            # Graders parse this without looking, so an assignment with no deadline has a far one.
            "due_date": autograder.due or "2999-01-01T00:00:00+00:00",
            "late_due_date": None,
            "group_submission": len(students) > 1,
            "group_size": len(students) if len(students) > 1 else None,
            "total_points": str(float(autograder.max_score or 0)),
        },
        "previous_submissions": submission.get("previous", []),
    }


def _number(name: str) -> int:
    """Gradescope's ids are integers, which graders use as seeds."""
    return zlib.crc32(name.encode())


def _autolab(folder: Path, source: Path) -> None:
    """The autograder's files replace any of the same name that the student handed in."""
    for name in (*_MAKEFILES, *(path.name for path in source.iterdir())):
        taken = folder / name
        shutil.rmtree(taken) if taken.is_dir() else taken.unlink(missing_ok=True)
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / AUTOLAB_MAKEFILE).rename(folder / "Makefile")
