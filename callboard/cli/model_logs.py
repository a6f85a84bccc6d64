"""`callboard model logs`."""

import json
from typing import Any

import click

from callboard.cli.options import with_client
from callboard.cli.output import cell, print_output
from callboard.client import Client
from callboard.common import limits


@click.command()
@click.argument("name")
@click.option("--follow", "-f", is_flag=True, help="Go on printing, until Ctrl-C.")
@click.option("--version", type=click.IntRange(min=1), help="Only this version's.")
@click.option("--worker", metavar="ID", help="Only this worker's.")
@click.option("--replica", metavar="ID", help="Only this replica's. The start of its id will do.")
@click.option(
    "--tail",
    type=click.IntRange(1, limits.MODEL_LOG_TAIL_LINES),
    metavar="N",
    help="Begin with the last N lines. Default: all that is kept.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each piece.")
@with_client
def logs(client: Client, name: str, as_json: bool, **options: Any) -> None:
    """Print the output and tracebacks of a model's replicas, also of those that have ended.

    \b
    Example:
      callboard model logs spam --follow
      callboard model logs spam --version 2 --tail 50
    """
    is_empty = True
    for piece in client.models.logs(name, **options):
        is_empty = False
        if as_json:
            click.echo(json.dumps(piece))
            continue
        at = piece["at"][:19] + "Z"
        source = cell(f"{at} v{piece['version']} {piece['worker']} {piece['replica'][:8]}")
        lines = piece["text"].removesuffix("\n").split("\n")
        print_output("".join(f"{source} | {line}\n" for line in lines))
    if is_empty:
        click.echo("Nothing was printed.", err=True)
