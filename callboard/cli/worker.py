import time

import click

from callboard.cli.options import (
    Seconds,
    WrongCall,
    json_option,
    with_client,
)
from callboard.cli.output import (
    Row,
    cell,
    print_fields,
    print_json,
    print_output,
    print_rows,
    print_table,
)
from callboard.cli.worker_invite import invite, remove
from callboard.cli.worker_start import join, start
from callboard.client import Client
from callboard.client.workers import Comparison, Tally, Worker
from callboard.common import hostfile, limits

_COLUMNS = ["id", "hostname", "alive", "status", "failures", "slots", "labels", "note"]
_FIELDS = [
    *("id", "hostname", "alive", "status", "reason", "failures", "cooldown_left", "probation"),
    *("flag", "problems", "slots", "slots_in_use", "jobs_handed", "labels", "abilities", "limits"),
    *("gpus", "registered_at", "last_seen"),
]
_POLL_SECONDS = 0.25


@click.group()
def worker() -> None:
    """Start workers, and see how they are.

    \b
    Example:
      callboard worker list
    """


for _command in (start, join, invite, remove):
    worker.add_command(_command)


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
        usable = [w for w in client.workers.list(alive=True) if w["condition"] == "active"]
        hosts = [(w["hostname"], 1 if w["slots"] is None else w["slots"]) for w in usable]
        click.echo(hostfile.render(hosts), nl=False)
        return
    hint = "No workers yet. Start one with `callboard worker start ID`, or see `worker invite`."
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
    print_fields({**found, "status": found["condition"], "limits": held}, _FIELDS)
    click.echo()
    print_table(found["history"], ["at", "event", "why"])
    if found["outcomes"]:
        click.echo()
        print_table(map(_outcome_row, found["outcomes"]), ["assignment", "here", "elsewhere"])
    for bar in found["bars"]:
        click.echo()
        click.echo(cell(f"It gets no jobs of {bar['course']}/{bar['assignment']}: {bar['why']}"))
        print_output(bar["output"])


@worker.command()
@click.argument("worker_id", metavar="ID")
@click.option(
    "--deadline",
    type=Seconds(0, limits.DRAIN_SECONDS),
    metavar="SECONDS",
    help="When running jobs are handed back.  [default: the server's --drain-deadline]",
)
@click.option("--wait", is_flag=True, help="Return when it has signed off.")
@click.option("--dry-run", is_flag=True, help="Only say which models would have nowhere to go.")
@with_client
def drain(
    client: Client, worker_id: str, deadline: float | None, wait: bool, dry_run: bool
) -> None:
    """Have a worker finish its jobs, give up its replicas, and exit. No failure is counted.

    \b
    Example:
      callboard worker drain lab-07 --deadline 60 --wait
    """
    stranded = list(client.models.stranded_by(worker_id))
    for each in stranded:
        fate = "goes down" if each["goes_down"] else "is left short"
        why = cell(each["reason"])
        warning = f"Model {each['model']} has nowhere to go, and {fate} at the deadline: {why}."
        click.echo(warning, err=not dry_run)
    if dry_run:
        if not stranded:
            click.echo("No model would be left short.")
        return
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
    state = row["condition"] if row["alive"] else "not alive"
    click.echo(f"Worker {worker_id} is {state}" + (f": {cell(n)}." if (n := _note(row)) else "."))


def _is_draining(row: Worker) -> bool:
    """A Broadway grader never signs off, so it is done when it holds nothing."""
    leaves = row["kind"] == "callboard" or row["slots_in_use"] > 0
    return row["alive"] and row["status"] == "draining" and leaves


def _table_row(row: Worker) -> Row:
    slots = f"{row['slots_in_use']}/{cell(row['slots'])}"
    return {**row, "status": row["condition"], "slots": slots, "note": _note(row)}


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
