from collections.abc import Sequence
from itertools import islice

import click

from callboard.cli.options import json_option, limit_option, with_client
from callboard.cli.output import Row, print_record, print_rows
from callboard.client import Client
from callboard.protocol.scopes import Scope


@click.group()
def token() -> None:
    """Create, list and revoke tokens.

    \b
    Example:
      callboard token create submit --course cs101 --name front-end
    """


@token.command()
@click.argument("scope", type=click.Choice([scope.value for scope in Scope]))
@click.option("--course", metavar="NAME", help="For admin, query, submit and student.")
@click.option("--student", metavar="ID", help="For student: whose own work it reaches.")
@click.option("--name", help="Whose it is, as the audit record will say.")
@click.option("--model", "models", multiple=True, help="For predict: only this one; repeatable.")
@click.option("--rate", metavar="N/s|N/min|N/h", help="For predict: the most requests.")
@json_option
@with_client
def create(
    client: Client,
    scope: str,
    course: str | None,
    student: str | None,
    name: str | None,
    models: tuple[str, ...],
    rate: str | None,
    as_json: bool,
) -> None:
    """Create a token, and print it. It can't be shown again.

    \b
    Example:
      callboard token create admin --course cs101 --name ada
      callboard token create student --course cs101 --student bob
      callboard token create predict --model minilm --rate 600/min
    """
    created = client.tokens.create(
        scope, course=course, student=student, name=name, models=models or None, rate=rate
    )
    fields = ["id", "name", "scope", "course", *_limits_of([created]), "token"]
    print_record(created, fields, as_json=as_json)


@token.command("list")
@click.option("--course", metavar="NAME")
@json_option
@with_client
def list_tokens(client: Client, course: str | None, as_json: bool) -> None:
    """List tokens, without their secrets.

    \b
    Example:
      callboard token list --course cs101
    """
    found = list(client.tokens.list(course=course))
    columns = ["id", "name", "scope", "course", "created_at", *_limits_of(found)]
    print_rows(found, columns, as_json=as_json, empty="No tokens.")


def _limits_of(tokens: Sequence[Row]) -> list[str]:
    return [limit for limit in ("student", "models", "rate") if any(it.get(limit) for it in tokens)]


@token.command()
@click.argument("token_id", metavar="ID")
@with_client
def revoke(client: Client, token_id: str) -> None:
    """Revoke a token, by the id that `list` shows.

    \b
    Example:
      callboard token revoke 9a41c07be2d35f6081a2b3c4
    """
    client.tokens.revoke(token_id)


@click.command()
@click.option("--target", metavar="NAME", help="Only this worker, run, job or model.")
@limit_option(100)
@json_option
@with_client
def audit(client: Client, target: str | None, limit: int, as_json: bool) -> None:
    """List who drained, cancelled, regraded, deployed or deleted what, newest first.

    \b
    Example:
      callboard audit --target lab-07
    """
    rows = islice(client.audit.list(target=target), limit)
    print_rows(rows, ["at", "who", "action", "target"], as_json=as_json, empty="Nothing yet.")
