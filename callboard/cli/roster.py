from collections.abc import Iterator
from typing import IO, Any

import click

from callboard.cli.deleting import confirm_deletion
from callboard.cli.options import confirm, json_option, with_client, yes_option
from callboard.cli.output import Row, cell, print_json, print_record, print_rows, table_lines
from callboard.cli.roster_link import link
from callboard.client import Client
from callboard.client.roster import PersonChange, RosterChanges
from callboard.protocol.roles import Role

_COLUMNS = ["id", "name", "email", "role", "section", "group"]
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
    print_changes(changes, err=as_json)
    if not dry_run:
        if changes["dropped"] and not yes:
            confirm(f"Load it, and drop {len(changes['dropped'])}?")
        changes = client.roster.load(course, content, keep=keep)
    if as_json:
        print_json(changes)
    else:
        click.echo(summary(changes) + (" Nothing was stored." if dry_run else ""))


def print_changes(changes: RosterChanges, *, err: bool) -> None:
    for note in changes["notes"]:
        click.echo(f"Note: {cell(note)}", err=True)
    if rows := list(_rows(changes)):
        click.echo("\n".join(table_lines(rows, ["action", *_COLUMNS, "was"])), err=err)


def _rows(changes: RosterChanges) -> Iterator[Row]:
    yield from ({"action": "add", **person} for person in changes["added"])
    yield from (_changed("add back", change) for change in changes["returned"])
    yield from (_changed("change", change) for change in changes["changed"])
    yield from ({"action": "drop", **person} for person in changes["dropped"])


def _changed(action: str, change: PersonChange) -> Row:
    was = {name: change["before"].get(name) for name in change["differing"]}
    return {"action": action, **change["after"], "was": was}


def summary(changes: RosterChanges) -> str:
    return (
        f"{len(changes['added']) + len(changes['returned'])} added, "
        f"{len(changes['changed'])} changed, {len(changes['dropped'])} dropped, "
        f"{changes['unchanged']} unchanged."
    )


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
    print_rows(people, _COLUMNS, as_json=as_json, empty=empty)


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
    print_record(client.roster.add(course, person, **given), _COLUMNS, as_json=as_json)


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
