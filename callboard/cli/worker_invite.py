"""`worker invite` and `worker remove`: the operator's side of a machine's joining."""

import click

from callboard.cli.options import expires_option, json_option, parse_pairs, with_client
from callboard.cli.output import print_json, print_rows
from callboard.client import Client
from callboard.common import limits


@click.command()
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="K=V",
    callback=parse_pairs,
    help="Given to each machine that joins. Repeatable.",
)
@click.option(
    "--uses",
    type=click.IntRange(1, limits.INVITE_USES),
    default=1,
    show_default=True,
    help="How many machines may join with it.",
)
@expires_option(f"{limits.INVITE_DEFAULT_SECONDS // 3600}h", limits.INVITE_SECONDS)
@click.option("--list", "listing", is_flag=True, help="List the invitations that still work.")
@click.option("--revoke", metavar="ID", help="End one of those. Machines that have joined stay.")
@json_option
@with_client
def invite(
    client: Client,
    labels: dict[str, str],
    uses: int,
    expires: float,
    listing: bool,
    revoke: str | None,
    as_json: bool,
) -> None:
    """Print the line that joins another machine to the fleet.

    \b
    Example:
      callboard worker invite --label room=lab --uses 30 --expires 2h
    """
    if revoke is not None:
        client.workers.revoke_invite(revoke)
        click.echo(f"Revoked invitation {revoke}.")
    elif listing:
        columns = ["id", "uses_left", "labels", "expires_at"]
        print_rows(client.workers.invites(), columns, as_json=as_json, empty="No invitations.")
    else:
        made = client.workers.invite(labels=labels, uses=uses, expires_in=expires)
        if as_json:
            print_json(made)
        else:
            click.echo(made["line"])


@click.command()
@click.argument("worker_id", metavar="ID")
@with_client
def remove(client: Client, worker_id: str) -> None:
    """Cut off a machine that joined with a code. Its work moves; its row and history stay.

    \b
    Example:
      callboard worker remove lab-07
    """
    client.workers.remove(worker_id)
    click.echo(f"Worker {worker_id} is removed. To come back, it needs a new code.")
