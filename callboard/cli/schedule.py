from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import Row, print_json, print_rows, print_table
from callboard.client import Client
from callboard.client.schedules import Schedule
from callboard.common.times import spell_time

_COLUMNS = ["id", "at", "next", "runs", "problem"]
_AUTOGRADER = click.Path(exists=True, path_type=Path)


@click.group()
def schedule() -> None:
    """Have an assignment graded at its close, or at a set time.

    \b
    Example:
      callboard schedule add cs101 hw1 --final hw1-hidden/
    """


@schedule.command()
@click.argument("course")
@click.argument("assignment")
@click.option("--at", metavar="TIME", help="In the course's time zone.  [default: the close]")
@click.option("--final", type=_AUTOGRADER, help="Also set the final autograder.")
@json_option
@with_client
def add(
    client: Client, course: str, assignment: str, at: str | None, final: Path | None, as_json: bool
) -> None:
    """Grade everyone once at that time, and again as each extension ends.

    A pipeline runs for each student of the roster, with STUDENT_ID, DUE_DATE and CLOSE_DATE.

    \b
    Example:
      callboard schedule add cs101 hw1 --at "2026-03-02 09:00"
    """
    if final:  # first, since a schedule whose time has come starts at once
        client.schedules.put_final_autograder(course, assignment, final)
    added = client.schedules.add(course, assignment, at=at)
    if as_json:
        print_json(added)
    else:
        print_table(_rows(client, course, [added]), _COLUMNS)


@schedule.command("list")
@click.argument("course")
@click.argument("assignment")
@json_option
@with_client
def list_schedules(client: Client, course: str, assignment: str, as_json: bool) -> None:
    """List an assignment's schedules, when each next grades, and the runs that it has started.

    \b
    Example:
      callboard schedule list cs101 hw1
    """
    found = client.schedules.list(course, assignment)
    rows: Iterable[Row] = found if as_json else _rows(client, course, found)
    print_rows(rows, _COLUMNS, as_json=as_json, empty="Nothing is scheduled.")


def _rows(client: Client, course: str, schedules: Iterable[Schedule]) -> list[Row]:
    zone = ZoneInfo(client.courses.get(course)["time_zone"])

    def local(moment: str | None) -> str | None:
        return moment and spell_time(datetime.fromisoformat(moment), zone)

    return [
        {**each, "at": local(each["at"]) or "the close", "next": local(each["next_at"])}
        for each in schedules
    ]


@schedule.command()
@click.argument("course")
@click.argument("assignment")
@click.argument("schedule_id", metavar="ID")
@with_client
def remove(client: Client, course: str, assignment: str, schedule_id: str) -> None:
    """Remove a schedule. Runs that it has started go on.

    \b
    Example:
      callboard schedule remove cs101 hw1 69a3c5f0000b1d2e3f4a5b6c
    """
    client.schedules.remove(course, assignment, schedule_id)


@schedule.command()
@click.argument("course")
@click.argument("assignment")
@click.argument("autograder", type=_AUTOGRADER, required=False)
@click.option("--remove", is_flag=True, help="Go back to the assignment's own autograder.")
@with_client
def final(
    client: Client, course: str, assignment: str, autograder: Path | None, remove: bool
) -> None:
    """Set or replace the autograder that scheduled grading uses. It regrades nothing by itself.

    \b
    Example:
      callboard schedule final cs101 hw1 hw1-hidden/
    """
    if remove == bool(autograder):
        raise WrongCall("give either AUTOGRADER or --remove")
    if autograder:
        client.schedules.put_final_autograder(course, assignment, autograder)
    else:
        client.schedules.remove_final_autograder(course, assignment)
