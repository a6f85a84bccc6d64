"""`callboard export`."""

from typing import Unpack

import click

from callboard.cli import grade_options
from callboard.cli.grade_options import DestinationFlags, Destinations, note
from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import print_rows
from callboard.client import Client
from callboard.client.grades import Which
from callboard.common.text import listed
from callboard.formats.gradebooks.lines import Line
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import RunState


class _Flags(DestinationFlags):
    section: str | None
    group: str | None
    search: str | None
    dropped: bool | None


@click.command()
@click.argument("course")
@click.argument("assignment")
@click.option("--run", "run_id", metavar="ID", help="Only the raw scores that this run gave.")
@click.option("--state", type=click.Choice([state.value for state in GradeState]))
@grade_options.which_students
@grade_options.destinations(default_out=None)
@json_option
@with_client
def export(
    client: Client,
    course: str,
    assignment: str,
    run_id: str | None,
    state: str | None,
    as_json: bool,
    **options: Unpack[_Flags],
) -> None:
    """List each student's grade on the fleet, or write the grades to files.

    \b
    Example:
      callboard export cs101 hw1 --roster canvas.csv --gradebook upload.csv
    """
    if options["per_test"] and not (options["out"] or as_json):
        raise WrongCall("--per-test needs --out or --json")
    to = Destinations(options, assignment)
    unfinished = client.runs.list(course=course, assignment=assignment, state=RunState.RUNNING)
    if running := [run["id"] for run in unfinished if run_id in (None, run["id"])]:
        note(f"Warning: grades may be absent or change, since run {listed(running)} goes on.")
    which = Which(
        section=options["section"],
        group=options["group"],
        search=options["search"],
        dropped=options["dropped"] or None,
    )
    rows = list(
        client.grades.list(
            course, assignment, run=run_id, per_test=to.per_test, state=state, **which
        )
    )
    to.prepare()
    if written := to.write(rows):
        note(f"Wrote {', '.join(written)}")
    if as_json or not written:
        print_rows(rows, list(Line.__annotations__), as_json=as_json, empty="No grades yet.")
