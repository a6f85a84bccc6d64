from itertools import islice

import click

from callboard.cli.options import json_option, limit_option, with_client
from callboard.cli.output import print_record, print_rows
from callboard.client import Client
from callboard.protocol.webhook_states import DeliveryState, Event

_COLUMNS = ["id", "course", "url", "events"]


@click.group()
def webhook() -> None:
    """Have your own server told when jobs and runs finish.

    \b
    Example:
      callboard webhook add cs101 https://lms.example.edu/hooks/callboard
    """


@webhook.command()
@click.argument("course")
@click.argument("receiver", metavar="URL")
@click.option(
    "--event",
    "events",
    multiple=True,
    type=click.Choice([event.value for event in Event]),
    help="Only this event. Default: all.",
)
@json_option
@with_client
def add(client: Client, course: str, receiver: str, events: tuple[str, ...], as_json: bool) -> None:
    """Add a webhook, and print its signing secret, which can't be shown again.

    \b
    Example:
      callboard webhook add cs101 https://lms.example.edu/hooks/callboard --event run.finished
    """
    added = client.webhooks.add(course, receiver, events=events)
    print_record(added, [*_COLUMNS, "secret"], as_json=as_json)


@webhook.command("list")
@click.option("--course", metavar="NAME")
@json_option
@with_client
def list_webhooks(client: Client, course: str | None, as_json: bool) -> None:
    """List webhooks.

    \b
    Example:
      callboard webhook list --course cs101
    """
    hint = "No webhooks. Add one with `callboard webhook add COURSE URL`."
    print_rows(client.webhooks.list(course=course), _COLUMNS, as_json=as_json, empty=hint)


@webhook.command()
@click.argument("webhook_id", metavar="ID")
@click.option("--state", type=click.Choice([state.value for state in DeliveryState]))
@limit_option()
@json_option
@with_client
def deliveries(
    client: Client, webhook_id: str, state: str | None, limit: int | None, as_json: bool
) -> None:
    """List a webhook's events and how sending them went, newest first.

    \b
    Example:
      callboard webhook deliveries 5d41402abc4b2a76b9719d91 --state pending
    """
    rows = islice(client.webhooks.deliveries(webhook_id, state=state), limit)
    columns = ["id", "event", "subject", "state", "tries", "next_try_at", "error"]
    print_rows(rows, columns, as_json=as_json, empty="No deliveries.")


@webhook.command()
@click.argument("webhook_id", metavar="ID")
@with_client
def remove(client: Client, webhook_id: str) -> None:
    """Remove a webhook, with the events that it has not yet been sent.

    \b
    Example:
      callboard webhook remove 5d41402abc4b2a76b9719d91
    """
    client.webhooks.remove(webhook_id)
    click.echo(f"Removed webhook {webhook_id}.", err=True)
