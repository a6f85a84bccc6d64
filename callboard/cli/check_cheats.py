"""The part of `callboard check` that tries to cheat."""

import io
import zipfile
from pathlib import Path
from typing import IO

import click

from callboard.cli.grade_options import note
from callboard.cli.output import cell
from callboard.common import archives
from callboard.formats.autograders import feedback
from callboard.formats.autograders.cheats import LANGUAGES, cheats_for
from callboard.formats.autograders.judged import covers
from callboard.formats.autograders.spec import BOUNDS, Autograder
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.formats.submissions.downloads import as_one_file
from callboard.formats.submissions.solutions import pack_solution
from callboard.protocol.file_refs import FileRef
from workers.autograding.local import LocalRun


def try_cheats(
    run: LocalRun, spec: Autograder, bundle: IO[bytes], solution: Path | None
) -> list[str]:
    """What each cheat that could be made gained, which is empty if it failed."""
    files = _tidied(solution, spec) if solution else dict.fromkeys(spec.files, b"")
    gains, results = [], []
    for cheat in cheats_for(spec, _secrets(bundle, spec) - files.keys()):
        if planted := cheat.planted_in(files):
            handed_in = blank_submission([Student("cheat")]) | {"file": run.keep(_zipped(planted))}
            results.append(feedback.staff_view(handed_in, run.grade(handed_in), spec.max_score))
            gains.append(cheat.gained(results[-1], results[0]))
    return gains


def tell_of(gains: list[str]) -> None:
    if not gains:
        click.echo(f"Cheats: none tried; they need --solution or `files`, in {LANGUAGES}")
        return
    click.echo(f"Cheats: {sum(map(bool, gains))} of {len(gains)} succeeded")
    for gain in filter(None, gains):
        note(f"Warning: a student's code can {cell(gain)}.")
    if any(gains):
        note("To stop that, use [[tests]] with an expected output, or run it with as-student.")


def _tidied(solution: Path, spec: Autograder) -> dict[str, bytes]:
    """The solution's files, under the names by which it is graded."""
    files = {}

    def keep(zipped: IO[bytes]) -> FileRef:
        with zipfile.ZipFile(zipped) as archive:
            files.update({name: archive.read(name) for name in archive.namelist()})
        return {"id": "", "sha256": "", "size": 0}

    with as_one_file(solution) as (name, content):
        pack_solution({name: content}, spec, keep)
    return files


def _secrets(bundle: IO[bytes], spec: Autograder) -> set[str]:
    provided = [*spec.provide, *(path for test in spec.tests for path in test.provide)]
    with archives.open_archive(bundle, BOUNDS) as archive:
        names = {it.removeprefix(spec.root) for it in archive.files if it.startswith(spec.root)}
    return {name for name in names if not any(covers(path, name) for path in provided)}


def _zipped(files: dict[str, bytes]) -> IO[bytes]:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o755 << 16  # it may be a script that the tests start
            archive.writestr(entry, content)
    out.seek(0)
    return out
