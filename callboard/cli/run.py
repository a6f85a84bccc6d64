from itertools import islice
from typing import Any

import click

from callboard.cli.options import JsonFile, Seconds, json_option, limit_option, with_client
from callboard.cli.output import print_rows
from callboard.cli.regrade import changes, regrade
from callboard.cli.run_progress import COLUMNS, check_complete, print_run, wait_with_progress
from callboard.client import Client
from callboard.client.runs import Run
from callboard.protocol.job_states import Priority, RunState


@click.group()
def run() -> None:
    """Start runs and follow them.

    \b
    Example:
      callboard run submit cs101 hw1 students.json --wait
    """


run.add_command(regrade)
run.add_command(changes)


@run.command()
@click.argument("course")
@click.argument("assignment")
@click.argument("students", type=JsonFile())
@click.option("--idempotency-key", metavar="KEY", help="Given again, it finds the same run.")
@click.option(
    "--priority",
    type=click.Choice([priority.value for priority in Priority]),
    help="Default: student for a run of one student, else bulk.",
)
@click.option("--wait", is_flag=True, help="Wait for the end; exit 1 unless it is complete.")
@json_option
@with_client
def submit(
    client: Client,
    course: str,
    assignment: str,
    students: Any,
    wait: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Start a run. STUDENTS is a JSON file, or `-`, with an object of variables for each job.

    \b
    Example:
      echo '[{"NETID": "ada"}, {"NETID": "alan"}]' | callboard run submit cs101 hw1 -
    """
    started = client.runs.submit(course, assignment, students, **options)
    if wait:
        click.echo(f"Started run {started['id']}.", err=True)  # the wait may yet fail
        _report_end(wait_with_progress(client, started["id"]), as_json)
    else:
        print_run(started, as_json)


@run.command("wait")
@click.argument("run_id", metavar="ID")
@click.option("--timeout", type=Seconds(0), metavar="S", help="Give up after this long.")
@json_option
@with_client
def wait_for_run(client: Client, run_id: str, timeout: float | None, as_json: bool) -> None:
    """Wait for a run to end; exit 1 unless it is complete.

    \b
    Example:
      callboard run wait 6955b900000a1b2c3d4e5f60
    """
    _report_end(wait_with_progress(client, run_id, timeout), as_json)


@run.command()
@click.argument("run_id", metavar="ID")
@json_option
@with_client
def show(client: Client, run_id: str, as_json: bool) -> None:
    """Show a run's state and progress.

    \b
    Example:
      callboard run show 6955b900000a1b2c3d4e5f60
    """
    print_run(client.runs.get(run_id), as_json)


@run.command()
@click.argument("run_id", metavar="ID")
@json_option
@with_client
def cancel(client: Client, run_id: str, as_json: bool) -> None:
    """End a run, and kill its running jobs. Results that it already has stay.

    \b
    Example:
      callboard run cancel 6955b900000a1b2c3d4e5f60
    """
    print_run(client.runs.cancel(run_id), as_json)


@run.command("list")
@click.option("--course", metavar="NAME")
@click.option("--assignment", metavar="NAME")
@click.option("--state", type=click.Choice([state.value for state in RunState]))
@limit_option()
@json_option
@with_client
def list_runs(client: Client, limit: int | None, as_json: bool, **filters: str | None) -> None:
    """List runs, newest first.

    \b
    Example:
      callboard run list --course cs101 --state running
    """
    rows = islice(client.runs.list(**filters), limit)
    print_rows(rows, COLUMNS, as_json=as_json, empty="No runs.")


def _report_end(ended: Run, as_json: bool) -> None:
    print_run(ended, as_json)
    check_complete(ended)
