from pathlib import Path

import click

from callboard.cli.deleting import confirm_deletion
from callboard.cli.options import json_option, with_client, yes_option
from callboard.cli.output import print_record, print_rows
from callboard.client import Client

_FIELDS = ["name", "created_at", "time_zone", "slip_days", "archived_at"]


@click.group()
def course() -> None:
    """Create, set up, archive and delete courses.

    \b
    Example:
      callboard course create cs101
    """


@course.command()
@click.argument("name")
@json_option
@with_client
def create(client: Client, name: str, as_json: bool) -> None:
    """Create a course, and print its token, which can't be shown again.

    \b
    Example:
      callboard course create cs101
    """
    created = client.courses.create(name)
    print_record(created, ["name", "token"], as_json=as_json)


@course.command("list")
@json_option
@with_client
def list_courses(client: Client, as_json: bool) -> None:
    """List the courses that your token reaches.

    \b
    Example:
      callboard course list --json
    """
    hint = "No courses yet. Add one with `callboard course create NAME`."
    print_rows(client.courses.list(), _FIELDS, as_json=as_json, empty=hint)


@course.command()
@click.argument("name")
@json_option
@with_client
def show(client: Client, name: str, as_json: bool) -> None:
    """Print a course's settings.

    \b
    Example:
      callboard course show cs101
    """
    print_record(client.courses.get(name), _FIELDS, as_json=as_json)


@course.command()
@click.argument("name")
@click.option("--time-zone", metavar="ZONE", help="In which its dates are given and shown.")
@click.option("--slip-days", type=int, metavar="N", help="Each student's, for the whole term.")
@json_option
@with_client
def edit(
    client: Client, name: str, time_zone: str | None, slip_days: int | None, as_json: bool
) -> None:
    """Change only the settings that you name.

    \b
    Example:
      callboard course edit cs101 --time-zone America/Chicago --slip-days 3
    """
    edited = client.courses.edit(name, time_zone=time_zone, slip_days=slip_days)
    print_record(edited, _FIELDS, as_json=as_json)


@course.command()
@click.argument("name")
@with_client
def archive(client: Client, name: str) -> None:
    """Take no more work or changes. Everything can still be read, exported and deleted.

    \b
    Example:
      callboard course archive cs101
    """
    client.courses.archive(name)
    click.echo(f"Archived {name}", err=True)


@course.command()
@click.argument("name")
@with_client
def unarchive(client: Client, name: str) -> None:
    """Take work and changes again.

    \b
    Example:
      callboard course unarchive cs101
    """
    client.courses.unarchive(name)
    click.echo(f"Unarchived {name}", err=True)


@course.command()
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--assignment", metavar="NAME", help="Only this one's.")
@click.option("--counted", is_flag=True, help="Only the one that counts for each student.")
@with_client
def download(client: Client, name: str, file: Path, assignment: str | None, counted: bool) -> None:
    """Write a zip of every submission, with an index.

    The index is submissions.csv. A submission is hw1/ada/01_TIME.zip or, with --counted,
    hw1/ada.zip.

    \b
    Example:
      callboard course download cs101 cs101.zip
    """
    client.courses.download(name, file, assignment=assignment, counted=counted)
    click.echo(f"Wrote {file}", err=True)


@course.command()
@click.argument("name")
@yes_option
@with_client
def delete(client: Client, name: str, yes: bool) -> None:
    """Delete a course for good, with all that it holds. It takes the operator's token.

    \b
    Example:
      callboard course delete cs101
    """
    if not yes:
        confirm_deletion(name, client.courses.contents(name))
    client.courses.delete(name, confirm=name)
    click.echo(f"Deleted {name}", err=True)
