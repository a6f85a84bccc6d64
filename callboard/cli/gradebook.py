"""`callboard gradebook`."""

from pathlib import Path
from typing import Unpack

import click

from callboard.cli.grade_options import note, which_students
from callboard.cli.options import json_option, with_client
from callboard.cli.output import Row, print_json, print_rows
from callboard.client import Client
from callboard.client.grades import Grade, GradebookRow, Which
from callboard.common.wording import spell_points
from callboard.protocol.grade_states import GradeState


@click.command()
@click.argument("course")
@which_students
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a CSV here.")
@json_option
@with_client
def gradebook(
    client: Client, course: str, out: Path | None, as_json: bool, **which: Unpack[Which]
) -> None:
    """List each student's grades on all of a course's assignments.

    \b
    Example:
      callboard gradebook cs101 --section "Lab A" --out grades.csv
    """
    if out:
        client.grades.save_gradebook(course, out, **which)
        note(f"Wrote {out}")
    if as_json:
        print_json(list(client.grades.gradebook(course, **which)))
    elif not out:
        rows = list(map(_flat, client.grades.gradebook(course, **which)))
        print_rows(rows, list(rows[0]) if rows else [], as_json=False, empty="No students yet.")


def _flat(row: GradebookRow) -> Row:
    # The space keeps an assignment called `total` apart from that column.
    scores = {f"{name} ": _score(grade) for name, grade in row["grades"].items()}
    sums = {"total": spell_points(row["total"]), "slip_days_left": row["slip_days_left"]}
    return {"student": row["student"], "name": row["name"], **scores, **sums}


def _score(grade: Grade) -> str:
    if grade["score"] is None:
        return grade["state"]
    return spell_points(grade["score"]) + " (pending)" * (grade["state"] == GradeState.PENDING)
