"""`roster link`."""

import click

from callboard.cli.options import expires_option, json_option, with_client
from callboard.cli.output import print_json, print_table
from callboard.cli.times import in_zone
from callboard.client import Client
from callboard.common import limits
from callboard.common.wording import counted

_KEPT = "with a link that works got no new one. Name them, or add --replace, to end the old links."


@click.command()
@click.argument("course")
@click.argument("people", metavar="[ID]...", nargs=-1)
@click.option("--replace", is_flag=True, help="Give every student a new link, and end the old.")
@expires_option(f"{limits.LINK_DEFAULT_SECONDS // 86_400}d", limits.LINK_SECONDS)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a mail merge.")
@json_option
@with_client
def link(
    client: Client,
    course: str,
    people: tuple[str, ...],
    replace: bool,
    expires: float,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Print personal sign-in links. They can't be shown again.

    With no ID, they are for each student who has no link that works. Someone whom you name, staff
    too, gets a new link, which ends their old one.

    \b
    Example:
      callboard roster link cs101 --csv > links.csv
      callboard roster link cs101 ada
    """
    from callboard.formats.gradebooks.mail_merge import links_table  # slow to import

    zone = client.courses.get(course)["time_zone"]
    made = client.roster.link(course, *people, replace=replace, expires_in=expires)
    if as_json:
        print_json(made["items"])
    elif as_csv:
        click.echo(links_table(made["items"]), nl=False)
    elif made["items"]:
        rows = [in_zone(each, zone) for each in made["items"]]
        print_table(rows, ["id", "name", "expires_at", "url"])
    if made["kept"]:
        click.echo(f"{counted(made['kept'], 'student')} {_KEPT}", err=True)
    elif not made["items"]:
        click.echo(f"No students yet; see `callboard roster load {course} FILE`.", err=True)
