from functools import partial
from typing import Any

import click

from callboard.cli.options import Command, json_option, with_client, yes_option
from callboard.cli.output import cell, print_json, print_record, print_rows
from callboard.cli.roster_changes import review_and_load
from callboard.client import Client
from callboard.common.text import listed
from callboard.common.wording import counted
from callboard.protocol.lti import Kind, Vouched

_PLATFORM = ["name", "kind", "issuer", "client_id", "deployments"]
_TO_PASTE = """\
Canvas: add an LTI developer key, with the method "Enter URL".
  JSON URL              {canvas_url}
  Redirect URIs         {launch_url}

Moodle, and others: configure an LTI 1.3 tool that supports deep linking.
  Tool URL              {launch_url}
  Public keyset         {keys_url}
  Initiate login URL    {login_url}
  Redirection URI       {launch_url}

Then give `callboard lti register` the client id and the deployment id that the LMS shows."""


@click.group()
def lti() -> None:
    """Connect an LMS, which signs people in, has the roster and gets the grades.

    \b
    Example:
      callboard lti tool
    """


@lti.command()
@json_option
@with_client
def tool(client: Client, as_json: bool) -> None:
    """Print what to paste into the LMS.

    \b
    Example:
      callboard lti tool
    """
    addresses = client.lti.tool()
    if as_json:
        print_json(addresses)
    else:
        click.echo(_TO_PASTE.format_map(addresses))


@lti.command("replace-key")
@with_client
def replace_key(client: Client) -> None:
    """Sign with a new key from now on, and withdraw the old one.

    \b
    Example:
      callboard lti replace-key
    """
    client.lti.replace_key()
    click.echo("Replaced. An LMS finds the new key at the same address.", err=True)


@lti.command()
@click.argument("name")
@click.option("--canvas", metavar="URL", help="The address of a Canvas.")
@click.option("--moodle", metavar="URL", help="The address of a Moodle.")
@click.option("--client-id", required=True, metavar="ID", help="As the LMS shows it.")
@click.option("--deployment", "deployments", multiple=True, metavar="ID", help="Give each one.")
@click.option("--issuer", metavar="URL", help="This and the next three are for another LMS.")
@click.option("--auth-url", metavar="URL", help="Where a browser is sent to be identified.")
@click.option("--token-url", metavar="URL", help="Where access tokens come from.")
@click.option("--keys-url", metavar="URL", help="Its public keys.")
@click.option(
    "--service-url", "service_urls", multiple=True, metavar="URL", help="Another host of it."
)
@click.option(
    "--vouches-for",
    multiple=True,
    type=click.Choice([each.value for each in Vouched]),
    help="An id that its users can't choose. Default: login, email and, in Canvas, number.",
)
@json_option
@with_client
def register(
    client: Client, name: str, canvas: str | None, moodle: str | None, as_json: bool, **given: Any
) -> None:
    """Register an LMS, or replace the one of that name.

    \b
    Example:
      callboard lti register canvas --canvas https://canvas.example.edu --client-id 10000000000042
    """
    if canvas and moodle:
        raise click.UsageError("give --canvas or --moodle, not both")
    if canvas or moodle:
        given |= {"kind": Kind.CANVAS if canvas else Kind.MOODLE, "site": canvas or moodle}
    made = client.lti.register(name, **{key: it for key, it in given.items() if it is not None})
    print_record(made, list(made), as_json=as_json)
    if not made["deployments"]:
        click.echo("Launches are refused until you register it with a --deployment.", err=True)


@lti.command("list")
@json_option
@with_client
def list_platforms(client: Client, as_json: bool) -> None:
    """List the LMSs that are registered.

    \b
    Example:
      callboard lti list
    """
    hint = "No LMS is registered. Begin with `callboard lti tool`."
    print_rows(client.lti.platforms(), _PLATFORM, as_json=as_json, empty=hint)


@lti.command()
@click.argument("name")
@with_client
def remove(client: Client, name: str) -> None:
    """Remove an LMS to which no course is tied.

    \b
    Example:
      callboard lti remove canvas
    """
    client.lti.remove(name)
    click.echo(f"Removed {name}.", err=True)


@lti.command()
@click.argument("course")
@json_option
@with_client
def show(client: Client, course: str, as_json: bool) -> None:
    """Show the LMS's courses that a course is tied to, and how sending its grades goes.

    \b
    Example:
      callboard lti show cs101
    """
    found = client.lti.overview(course)
    if as_json:
        print_json(found)
        return
    hint = "It is tied to no LMS. Open Callboard from the LMS's course, as its instructor."
    columns = ["id", "platform", "title", "assignments", "trouble"]
    print_rows(found["ties"], columns, as_json=False, empty=hint)
    if found["ties"]:
        click.echo(
            "Grades: {arrived} arrived, {waiting} waiting, {failing} failing.".format(**found)
        )
    if found["unlinked"]:
        click.echo(f"Not linked, so not sent: {listed(found['unlinked_ids'])}.")


@lti.command()
@click.argument("course")
@click.option("--keep", is_flag=True, help="Drop nobody.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@yes_option
@json_option
@with_client
def roster(
    client: Client, course: str, keep: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Make the roster match the LMS's. You are asked before anyone is dropped.

    \b
    Example:
      callboard lti roster cs101 --dry-run
    """
    changes = client.lti.preview_roster(course, keep=keep)
    load = partial(client.lti.load_roster, course, keep=keep, seen=changes["fingerprint"])
    review_and_load(changes, load, dry_run=dry_run, yes=yes, as_json=as_json)


def _which(command: Command) -> Command:
    for option in (
        click.option("--all", "everything", is_flag=True, help="Also those that have arrived."),
        click.option("--student", metavar="ID", help="Only this student's."),
        click.option("--assignment", metavar="NAME", help="Only this assignment's."),
    ):
        command = option(command)
    return command


@lti.command()
@click.argument("course")
@_which
@json_option
@with_client
def scores(client: Client, course: str, as_json: bool, **which: Any) -> None:
    """List the grades that have not arrived in the LMS, and why.

    \b
    Example:
      callboard lti scores cs101 --assignment hw1
    """
    columns = ["assignment", "student", "score", "state", "tries", "next_try_at", "error"]
    empty = "No grade has been sent." if which["everything"] else "No grade is on its way."
    found = client.lti.scores(course, **which)
    rows = found if as_json else ({**it, **(it["points"] or {})} for it in found)
    print_rows(rows, columns, as_json=as_json, empty=empty)


@lti.command()
@click.argument("course")
@_which
@with_client
def resend(client: Client, course: str, **which: Any) -> None:
    """Send again now the grades that have not arrived.

    \b
    Example:
      callboard lti resend cs101 --assignment hw1 --all
    """
    count = client.lti.resend(course, **which)["scores"]
    click.echo(f"{counted(count, 'grade')} will be sent again.")


@lti.command()
@click.argument("course")
@click.argument("person", metavar="ID")
@with_client
def unlink(client: Client, course: str, person: str) -> None:
    """Forget which of the LMS's accounts is someone's, and end their sessions and tokens.

    \b
    Example:
      callboard lti unlink cs101 ada
    """
    client.lti.unlink(course, person)
    click.echo(f"Unlinked {cell(person)}.", err=True)


@lti.command()
@click.argument("course")
@click.argument("tie_id", metavar="ID")
@with_client
def untie(client: Client, course: str, tie_id: str) -> None:
    """Refuse launches from one of the LMS's courses, and send it no more. `show` has its id.

    \b
    Example:
      callboard lti untie cs101 5d41402abc4b2a76b9719d91
    """
    client.lti.untie(course, tie_id)
    click.echo(f"Untied {tie_id}.", err=True)
