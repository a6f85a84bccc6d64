from functools import partial
from typing import IO, Any

import click

from callboard.cli.deleting import confirm_deletion
from callboard.cli.options import json_option, with_client, yes_option
from callboard.cli.output import cell, print_record, print_rows
from callboard.cli.roster_changes import COLUMNS, review_and_load
from callboard.cli.roster_link import link
from callboard.client import Client
from callboard.protocol.roles import Role

_ROLES = click.Choice([role.value for role in Role], case_sensitive=False)


@click.group()
def roster() -> None:
    """Keep the list of a course's students and staff.

    \b
    Example:
      callboard roster load cs101 canvas.csv
    """


roster.add_command(link)


@roster.command()
@click.argument("course")
@click.argument("file", type=click.File("rb"))
@click.option("--keep", is_flag=True, help="Drop nobody, as when the file has one section.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@yes_option
@json_option
@with_client
def load(
    client: Client,
    course: str,
    file: IO[bytes],
    keep: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Make the roster match a list of students, or an LMS's roster or gradebook.

    Students whom the file leaves out are dropped, after you have confirmed it. Their work is kept.

    \b
    Example:
      callboard roster load cs101 canvas.csv --dry-run
    """
    content = file.read()
    changes = client.roster.preview(course, content, keep=keep)
    store = partial(client.roster.load, course, content, keep=keep)
    review_and_load(changes, store, dry_run=dry_run, yes=yes, as_json=as_json)


@roster.command("list")
@click.argument("course")
@click.argument("search", nargs=-1)
@click.option("--role", type=_ROLES, help="Only those with this role.")
@click.option("--section", metavar="NAME", help="Only this section.")
@click.option("--group", metavar="NAME", help="Only this group.")
@click.option("--dropped", is_flag=True, help="Only those who have dropped.")
@json_option
@with_client
def list_people(
    client: Client, course: str, search: tuple[str, ...], as_json: bool, **filters: Any
) -> None:
    """List a course's people, or find them by any part of an id or a name.

    \b
    Example:
      callboard roster list cs101 lovelace ada
    """
    people = client.roster.list(course, " ".join(search), **filters)
    hint = f"Nobody yet. Add people with `callboard roster load {course} FILE`."
    empty = "Nobody matches." if search or any(filters.values()) else hint
    print_rows(people, COLUMNS, as_json=as_json, empty=empty)


@roster.command()
@click.argument("course")
@click.argument("person", metavar="ID")
@click.option("--name", help="Their full name.")
@click.option("--email", metavar="ADDRESS")
@click.option("--github", metavar="LOGIN")
@click.option("--role", type=_ROLES, help="[default: student]")
@click.option("--section", metavar="NAME")
@click.option("--group", metavar="NAME", help="Who they hand in with; '' for nobody.")
@json_option
@with_client
def add(client: Client, course: str, person: str, as_json: bool, **details: Any) -> None:
    """Add someone, bring back someone who dropped, or change what you name.

    \b
    Example:
      callboard roster add cs101 grace --name "Grace Hopper" --role ta
    """
    given = {name: value for name, value in details.items() if value is not None}
    print_record(client.roster.add(course, person, **given), COLUMNS, as_json=as_json)


@roster.command()
@click.argument("course")
@click.argument("people", metavar="ID...", nargs=-1, required=True)
@with_client
def drop(client: Client, course: str, people: tuple[str, ...]) -> None:
    """Drop people from a course. Their work is kept, and `add` brings them back.

    \b
    Example:
      callboard roster drop cs101 ada
    """
    for person in client.roster.drop(course, *people):
        click.echo(f"Dropped {cell(person['id'])}.")


@roster.command()
@click.argument("course")
@click.argument("person", metavar="ID")
@yes_option
@with_client
def delete(client: Client, course: str, person: str, yes: bool) -> None:
    """Delete for good all that a course holds of one person. `drop` keeps their work.

    \b
    Example:
      callboard roster delete cs101 ada
    """
    if not yes:
        confirm_deletion(person, client.courses.contents(course, person=person))
    client.roster.delete(course, person, confirm=person)
    click.echo(f"Deleted {cell(person)} from {course}", err=True)
