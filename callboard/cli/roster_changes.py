"""Loading a roster, from a file or an LMS: show what would change, ask, and load."""

from collections.abc import Callable, Iterator

import click

from callboard.cli.options import confirm
from callboard.cli.output import Row, cell, print_json, table_lines
from callboard.client.roster import PersonChange, RosterChanges

COLUMNS = ["id", "name", "email", "role", "section", "group"]


def review_and_load(
    changes: RosterChanges,
    load: Callable[[], RosterChanges],
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    _print_changes(changes, err=as_json)
    if not dry_run:
        if changes["dropped"] and not yes:
            confirm(f"Load it, and drop {len(changes['dropped'])}?")
        changes = load()
    if as_json:
        print_json(changes)
    else:
        click.echo(_summary(changes) + (" Nothing was stored." if dry_run else ""))


def _print_changes(changes: RosterChanges, *, err: bool) -> None:
    for note in changes["notes"]:
        click.echo(f"Note: {cell(note)}", err=True)
    if rows := list(_rows(changes)):
        click.echo("\n".join(table_lines(rows, ["action", *COLUMNS, "was"])), err=err)


def _rows(changes: RosterChanges) -> Iterator[Row]:
    yield from ({"action": "add", **person} for person in changes["added"])
    yield from (_changed("add back", change) for change in changes["returned"])
    yield from (_changed("change", change) for change in changes["changed"])
    yield from ({"action": "drop", **person} for person in changes["dropped"])


def _changed(action: str, change: PersonChange) -> Row:
    was = {name: change["before"].get(name) for name in change["differing"]}
    return {"action": action, **change["after"], "was": was}


def _summary(changes: RosterChanges) -> str:
    return (
        f"{len(changes['added']) + len(changes['returned'])} added, "
        f"{len(changes['changed'])} changed, {len(changes['dropped'])} dropped, "
        f"{changes['unchanged']} unchanged."
    )
