import os
import time
from pathlib import Path

import click

from callboard.cli.options import (
    Seconds,
    WrongCall,
    json_option,
    parse_pairs,
    size,
    with_client,
    with_settings,
)
from callboard.cli.output import Row, cell, print_fields, print_json, print_rows, print_table
from callboard.client import Client
from callboard.client.workers import Comparison, Tally, Worker
from callboard.common import hostfile, limits
from callboard.common.text import checked_name
from callboard.settings import Settings

_COLUMNS = ["id", "hostname", "alive", "status", "failures", "slots", "labels", "note"]
_FIELDS = [
    *("id", "hostname", "alive", "status", "reason", "failures", "cooldown_left", "probation"),
    *("flag", "problems", "slots", "slots_in_use", "jobs_handed", "labels", "abilities", "limits"),
    *("registered_at", "last_seen"),
]
_POLL_SECONDS = 0.25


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
@click.option(
    "--offline-installs",
    is_flag=True,
    help="Install autograders' requirements.txt without the network, which it has by default.",
)
@with_settings(
    "url",
    "cluster_token",
    "ca_file",
    "drain_deadline",
    "min_free_disk",
    "log_level",
    "log_format",
    required=("cluster_token",),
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
    offline_installs: bool,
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
        offline_installs=offline_installs,
    )
    agent.main(settings, host)


@worker.command("list")
@click.option(
    "--hostfile", "as_hostfile", is_flag=True, help="Print the usable hosts as `host:slots` lines."
)
@json_option
@with_client
def list_workers(client: Client, as_hostfile: bool, as_json: bool) -> None:
    """List workers: one row for each id, dead ones included.

    \b
    Example:
      callboard worker list --json
    """
    if as_hostfile and as_json:
        raise WrongCall("pass --hostfile or --json, not both")
    if as_hostfile:
        usable = [w for w in client.workers.list(alive=True) if w["status"] == "active"]
        hosts = [(w["hostname"], 1 if w["slots"] is None else w["slots"]) for w in usable]
        click.echo(hostfile.render(hosts), nl=False)
        return
    hint = "No workers yet. Start one with `callboard worker start ID`."
    rows = client.workers.list()
    print_rows(rows if as_json else map(_table_row, rows), _COLUMNS, as_json=as_json, empty=hint)


@worker.command()
@click.argument("worker_id", metavar="ID")
@json_option
@with_client
def show(client: Client, worker_id: str, as_json: bool) -> None:
    """Show a worker, its history, and its recent outcomes beside the fleet's.

    \b
    Example:
      callboard worker show lab-07
    """
    found = client.workers.get(worker_id)
    if as_json:
        print_json(found)
        return
    held = [f"{runner} ({cell(how)})" for runner, how in found["limits"].items()]
    print_fields({**found, "limits": held}, _FIELDS)
    click.echo()
    print_table(found["history"], ["at", "event", "why"])
    if found["outcomes"]:
        click.echo()
        print_table(map(_outcome_row, found["outcomes"]), ["assignment", "here", "elsewhere"])


@worker.command()
@click.argument("worker_id", metavar="ID")
@click.option(
    "--deadline",
    type=Seconds(0, limits.DRAIN_SECONDS),
    metavar="SECONDS",
    help="When running jobs are handed back.  [default: the server's --drain-deadline]",
)
@click.option("--wait", is_flag=True, help="Return when it has signed off.")
@with_client
def drain(client: Client, worker_id: str, deadline: float | None, wait: bool) -> None:
    """Have a worker finish its jobs, give up its replicas, and exit. No failure is counted.

    \b
    Example:
      callboard worker drain lab-07 --deadline 60 --wait
    """
    row = client.workers.drain(worker_id, deadline=deadline)
    while wait and _is_draining(row):
        time.sleep(_POLL_SECONDS)
        row = client.workers.get(worker_id)
    click.echo(f"Worker {worker_id} is {row['status'] if row['alive'] else 'gone'}.")


@worker.command()
@click.argument("worker_id", metavar="ID")
@with_client
def resume(client: Client, worker_id: str) -> None:
    """End a worker's cooldown, or call off its drain.

    \b
    Example:
      callboard worker resume lab-07
    """
    row = client.workers.resume(worker_id)
    state = row["status"] if row["alive"] else "not alive"
    click.echo(f"Worker {worker_id} is {state}" + (f": {cell(n)}." if (n := _note(row)) else "."))


def _is_draining(row: Worker) -> bool:
    """A Broadway grader never signs off, so it is done when it holds nothing."""
    leaves = row["kind"] == "callboard" or row["slots_in_use"] > 0
    return row["alive"] and row["status"] == "draining" and leaves


def _table_row(row: Worker) -> Row:
    return {**row, "slots": f"{row['slots_in_use']}/{cell(row['slots'])}", "note": _note(row)}


def _note(row: Worker) -> str | None:
    if row["cooldown_left"]:
        return f"{row['cooldown_left']:.0f} s left; {row['reason']}"
    flag = row["flag"] and f"flagged; {row['flag']}"
    return row["reason"] or flag or ("on probation" if row["probation"] else None)


def _outcome_row(compared: Comparison) -> Row:
    return {
        "assignment": f"{compared['course']}/{compared['assignment']}",
        "here": _spell(compared["worker"]),
        "elsewhere": _spell(compared["others"]),
    }


def _spell(tally: Tally) -> str:
    errors = f", {tally['host_errors']} lost to the host" if tally["host_errors"] else ""
    return f"{tally['passed']} of {tally['attempts']} passed{errors}"
