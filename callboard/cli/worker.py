import os
from pathlib import Path

import click

from callboard import limits
from callboard.cli.options import json_option, parse_pairs, size, with_client, with_settings
from callboard.cli.output import print_fields, print_json, print_rows
from callboard.client import Client
from callboard.settings import Settings
from callboard.text import checked_name

_COLUMNS = ["id", "hostname", "alive", "status", "slots", "jobs_handed", "labels"]


@click.group()
def worker() -> None:
    """Start workers, and see how they are.

    \b
    Example:
      callboard worker list
    """


@worker.command()
@click.argument("worker_id", metavar="ID")
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Its own folder.  [default: ~/.local/state/callboard/workers/ID]",
)
@click.option(
    "--slots",
    type=click.IntRange(0, limits.SLOTS),
    help="Jobs at a time; 0 only serves models.  [default: one for each core]",
)
@click.option(
    "--label", "labels", multiple=True, metavar="K=V", callback=parse_pairs, help="Repeatable."
)
@click.option(
    "--model-memory",
    type=size,
    metavar="SIZE",
    help="Memory for replicas, such as 8g.  [default: all of this machine's]",
)
@click.option("--hostname", help="The name that staff see.  [default: this machine's]")
@click.option("--allow-network", is_flag=True, help="Run `host` stages that ask for the network.")
@click.option("--allow-privileged", is_flag=True, help="Run privileged containers.")
@with_settings(
    "url", "cluster_token", "drain_deadline", "log_level", "log_format", required=("cluster_token",)
)
def start(
    settings: Settings,
    worker_id: str,
    directory: Path | None,
    slots: int | None,
    labels: dict[str, str],
    model_memory: int | None,
    hostname: str | None,
    allow_network: bool,
    allow_privileged: bool,
) -> None:
    """Join the fleet, and work until stopped.

    SIGTERM lets running jobs finish first. Ctrl-C, or a second SIGTERM, hands them back at once.

    \b
    Example:
      callboard worker start lab-07 --slots 4 --label gpu=true
    """
    from workers import agent
    from workers.host import Host

    checked_name("worker id", worker_id)
    state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    host = Host(
        id=worker_id,
        directory=(directory or state_home / "callboard/workers" / worker_id).absolute(),
        slots=(os.cpu_count() or 1) if slots is None else slots,
        labels=labels,
        model_memory=model_memory,
        hostname=hostname or os.uname().nodename,
        allow_network=allow_network,
        allow_privileged=allow_privileged,
    )
    agent.main(settings, host)


@worker.command("list")
@json_option
@with_client
def list_workers(client: Client, as_json: bool) -> None:
    """List workers: one row for each id, dead ones included.

    \b
    Example:
      callboard worker list --json
    """
    hint = "No workers yet. Start one with `callboard worker start ID`."
    print_rows(client.workers.list(), _COLUMNS, as_json=as_json, empty=hint)


@worker.command()
@click.argument("worker_id", metavar="ID")
@json_option
@with_client
def show(client: Client, worker_id: str, as_json: bool) -> None:
    """Show a worker.

    \b
    Example:
      callboard worker show lab-07
    """
    found = client.workers.get(worker_id)
    if as_json:
        print_json(found)
    else:
        print_fields(found, [*_COLUMNS, "abilities", "limits", "registered_at", "last_seen"])
