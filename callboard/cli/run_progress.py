"""Waiting for a run, and saying how it stands."""

import click
from tqdm import tqdm

from callboard.cli.output import print_record
from callboard.client import Client
from callboard.client.runs import Run
from callboard.protocol.job_states import RunState

COLUMNS = ["id", "course", "assignment", "state", "students", "created_at"]


def wait_with_progress(client: Client, run_id: str, timeout: float | None = None) -> Run:
    with tqdm(unit="job", disable=None, leave=False) as bar:

        def advance(seen: Run) -> None:
            bar.total = seen["jobs"]["total"]
            bar.update(seen["jobs"]["finished"] - bar.n)

        return client.runs.wait(run_id, timeout=timeout, on_progress=advance)


def print_run(found: Run, as_json: bool) -> None:
    print_record(found, [*COLUMNS, "finished_at", "priority", "phase", "jobs"], as_json=as_json)


def check_complete(ended: Run) -> None:
    if ended["state"] != RunState.COMPLETE:
        raise click.ClickException(f"run {ended['id']} ended as {ended['state']}")
