"""What `grade`, `check` and `export` share: the autograder, the roster and the files to write."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypedDict, cast

import click

from callboard.cli.options import Command, WrongCall
from callboard.cli.output import cell
from callboard.common import limits, schemas
from callboard.common.errors import Invalid
from callboard.common.text import listed
from callboard.formats.autograders.bundles import read_bundle
from callboard.formats.autograders.manifest import OverridesSchema
from callboard.formats.autograders.spec import Autograder, Overrides
from callboard.formats.gradebooks.exports import Gradebook, per_test_csv, plain_csv
from callboard.formats.gradebooks.lines import Breakdown, Line, above_maximum
from callboard.formats.gradebooks.rosters import Roster, read_roster
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX

EXISTING = click.Path(exists=True, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)

_OVERRIDES = {
    "max_score": (float, "N", "The assignment's maximum."),
    "due": (str, "TIME", "The deadline, such as 2026-03-01T23:59-06:00."),
    "counts": (str, "latest|best", "Which of a student's submissions gives their grade."),
    "image": (str, "NAME", 'A Docker image to run in.  [default: "host"]'),
    "timeout": (float, "S", "Seconds that each stage may take."),
    "memory": (str, "SIZE", "Memory that each stage may take, such as 512m."),
}


def note(text: str) -> None:
    click.echo(cell(text), err=True)


def overrides(command: Command) -> Command:
    """Flags that replace the autograder's own settings, gathered as `overrides`."""

    @functools.wraps(command)
    def with_overrides(**arguments: Any) -> Any:
        given = {name: value for name in _OVERRIDES if (value := arguments.pop(name)) is not None}
        try:
            schemas.load(OverridesSchema(), given)
        except Invalid as error:
            raise WrongCall(str(error)) from None
        return command(overrides=given, **arguments)

    decorated: Command = with_overrides
    for name, (kind, metavar, text) in reversed(_OVERRIDES.items()):
        flag = "--" + name.replace("_", "-")
        decorated = click.option(flag, type=kind, metavar=metavar, help=text)(decorated)
    return decorated


def which_students(command: Command) -> Command:
    """The flags that `client.grades.Which` takes."""
    for flag in (
        click.option("--dropped", is_flag=True, default=None, help="Only those who have dropped."),
        click.option("--search", metavar="TEXT", help="Any parts of an id or a name."),
        click.option("--group", metavar="NAME", help="Only this group."),
        click.option("--section", metavar="NAME", help="Only this section."),
    ):
        command = flag(command)
    return command


def read_autograder(bundle: IO[bytes], source: Path, given: Overrides) -> Autograder:
    autograder = read_bundle(bundle, str(source), given)
    for text in autograder.notes:
        note(f"Note: {text}.")
    return autograder


def assignment_name(autograder: Autograder, source: Path) -> str:
    name = autograder.name or ARCHIVE_SUFFIX.sub("", source.resolve().name)
    return re.sub(r"[^-\w.]+", "-", name).strip("-.")[: limits.NAME_LENGTH] or "assignment"


def destinations(default_out: str | None) -> Callable[[Command], Command]:
    """The flags that `Destinations` takes."""
    flags = [
        click.option(
            "--roster",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="The class, as CSV or .xlsx: a plain list, or what its LMS exports.",
        ),
        click.option(
            "--out",
            type=_FILE,
            default=default_out,
            show_default=True,
            help="Where the grades go: plain CSV, or JSON if it ends in .json.",
        ),
        click.option("--per-test", is_flag=True, help="Give --out a column for each test."),
        click.option(
            "--gradebook", type=_FILE, help="Write the roster, filled in for its LMS, here."
        ),
        click.option(
            "--column", metavar="TITLE", help="The gradebook's assignment, by title or id."
        ),
    ]
    return lambda command: functools.reduce(lambda it, flag: flag(it), reversed(flags), command)


class DestinationFlags(TypedDict):
    roster: Path | None
    out: Path | None
    per_test: bool
    gradebook: Path | None
    column: str | None


class Destinations:
    """Checked before anything is graded, so that no run ends with nowhere to go."""

    def __init__(self, options: DestinationFlags, assignment: str) -> None:
        roster, self._out, self._filled = options["roster"], options["out"], options["gradebook"]
        named = [path.resolve() for path in (roster, self._out, self._filled) if path]
        if len(set(named)) < len(named):
            raise WrongCall("--roster, --out and --gradebook must be different files")
        if (self._filled and not roster) or (options["column"] and not self._filled):
            raise WrongCall("--gradebook needs --roster, and --column needs --gradebook")
        self.per_test = options["per_test"]
        self.roster = _read(roster) if roster else None
        self._gradebook = None
        if self.roster and self._filled:
            self._gradebook = Gradebook(self.roster, options["column"], assignment)

    @property
    def feedback_folder(self) -> Path:
        assert self._out is not None
        return self._out.with_name(f"{self._out.stem}-feedback")

    def prepare(self, *folders: Path) -> None:
        for folder in (*(path.parent for path in (self._out, self._filled) if path), *folders):
            folder.mkdir(parents=True, exist_ok=True)

    def write(self, lines: Sequence[Line]) -> list[str]:
        """Gives the names of the files written."""
        files = {}
        if self._out:
            is_json = self._out.suffix.lower() == ".json"
            text = json.dumps(lines, indent=2) + "\n" if is_json else self._csv(lines)
            files[self._out] = text.encode(errors="replace")
        if self._gradebook and self._filled:
            files[self._filled] = self._gradebook.encoded(lines)
            theirs, ours = self._gradebook.max_score, lines[0]["max_score"] if lines else None
            if theirs and ours and theirs != ours:
                note(f"Warning: the scores are out of {ours:g}, the gradebook out of {theirs:g}.")
            if left_out := self._gradebook.left_out(lines):
                note(f"Warning: the gradebook has no row for the score of {listed(left_out)}.")
            for student, why in self._gradebook.omitted(lines).items():
                note(f"Left out of the gradebook: {student} ({why}).")
        if above := [it["student"] for it in lines if above_maximum(it["score"], it["max_score"])]:
            note(f"Warning: the score of {listed(above)} is above the maximum.")
        for path, content in files.items():
            path.write_bytes(content)
        return list(map(str, files))

    def _csv(self, lines: Sequence[Line]) -> str:
        return per_test_csv(cast(Sequence[Breakdown], lines)) if self.per_test else plain_csv(lines)


def _read(roster: Path) -> Roster:
    with roster.open("rb") as file:
        return read_roster(file.read(limits.ROSTER_BYTES + 1), str(roster))
