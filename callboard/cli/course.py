import click

from callboard.cli.options import json_option, with_client
from callboard.cli.output import print_record, print_rows
from callboard.client import Client


@click.group()
def course() -> None:
    """Create and list courses.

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
    print_rows(client.courses.list(), ["name", "created_at"], as_json=as_json, empty=hint)
