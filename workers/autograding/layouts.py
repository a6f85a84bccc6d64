"""Where each kind of autograder finds its own files and the student's, and leaves its results."""

import json
import shutil
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from callboard.client.jobs import Recipe
from callboard.common import archives, limits
from callboard.common.errors import TooLarge
from callboard.formats.autograders.spec import (
    AUTOLAB_MAKEFILE,
    GRADESCOPE_ENTRY,
    HOME,
    PRAIRIELEARN_HOME,
    RESULTS,
    Autograder,
    Kind,
)
from callboard.formats.submissions.records import BOUNDS
from workers.autograding import questions
from workers.autograding.metadata import metadata
from workers.sandbox import Workspace

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # make takes the first that it finds


def lay_out(
    workspace: Workspace, autograder: Autograder, source: Path, submission: IO[bytes], job: Recipe
) -> list[str]:
    """Fill the workspace. Gives the expected files that the submission lacks."""
    handed_in = workspace.path
    if autograder.kind is Kind.GRADESCOPE:
        handed_in = _gradescope(workspace, autograder, source, job)
    elif autograder.kind is Kind.PRAIRIELEARN:
        handed_in = workspace.add_folder(PRAIRIELEARN_HOME) / "student"
    with archives.open_archive(submission, BOUNDS, "the submission") as archive:
        archive.unpack(handed_in)
        names = list(archive.files)
    if autograder.kind is Kind.CALLBOARD and not autograder.tests:  # it would hold their answers
        workspace.bind(source, HOME)
        for name in _results_among(names, autograder):  # nobody hands in their own score
            (handed_in / name).unlink()
    elif autograder.kind is Kind.AUTOLAB:
        _autolab(handed_in, source)
    elif autograder.kind is Kind.PRAIRIELEARN:
        questions.lay_out(handed_in.parent, autograder, source)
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
    (home / "submission_metadata.json").write_text(json.dumps(metadata(autograder, job)))
    return home / "submission"


def _autolab(folder: Path, source: Path) -> None:
    """The autograder's files replace any of the same name that the student handed in."""
    for name in (*_MAKEFILES, *(path.name for path in source.iterdir())):
        taken = folder / name
        shutil.rmtree(taken) if taken.is_dir() else taken.unlink(missing_ok=True)
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / AUTOLAB_MAKEFILE).rename(folder / "Makefile")
