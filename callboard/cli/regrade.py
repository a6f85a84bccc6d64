"""`callboard run regrade` and `callboard run changes`."""

from typing import Any

import click

from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import Row, print_json, print_rows, print_table
from callboard.cli.run_progress import check_complete, print_run, wait_with_progress
from callboard.client import Client
from callboard.client.regrades import Change, SelectedWork, Verdict
from callboard.common.wording import spell_points
from callboard.protocol.job_states import RAN_WELL, Status, Version


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--course", metavar="NAME", help="With --assignment: all of its runs.")
@click.option("--assignment", metavar="NAME")
@click.option("--student", "students", metavar="ID", multiple=True, help="Or VARIABLE=value.")
@click.option(
    "--status", "statuses", multiple=True, type=click.Choice([status.value for status in Status])
)
@click.option(
    "--worker",
    "workers",
    metavar="ID",
    multiple=True,
    help="All that this worker touched. It gets none of the regrade.",
)
@click.option(
    "--autograder",
    type=click.Choice([version.value for version in Version]),
    default=Version.SAME.value,
    show_default=True,
    help="The one that each job had, or the one that the assignment has now.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be regraded.")
@click.option(
    "--wait/--no-wait", default=True, help="Wait, and show what changed.  [default: wait]"
)
@json_option
@with_client
def regrade(
    client: Client, autograder: str, dry_run: bool, wait: bool, as_json: bool, **selection: Any
) -> None:
    """Grade the same files again, and show which scores changed.

    Work must match every kind of option that is given. Each of them may be repeated.

    \b
    Example:
      callboard run regrade --course cs101 --assignment hw1 --worker lab-07
    """
    by_name = selection["course"] and selection["assignment"]
    if not (by_name or selection["runs"] or selection["workers"]):
        raise WrongCall("name a RUN, a --worker, or a --course and an --assignment")
    if dry_run:
        found = client.regrades.preview(**selection)
        rows = found if as_json else map(_row, found)
        print_rows(rows, ["students", "job", "before"], as_json=as_json, empty="Nothing matches.")
        return
    started = client.regrades.start(autograder=autograder, **selection)
    if not wait:
        print_run(started, as_json)
        return
    click.echo(f"The regrade is run {started['id']}.", err=True)
    ended = wait_with_progress(client, started["id"])
    compared = list(client.regrades.changes(ended["id"]))
    if as_json:
        print_json({**ended, "changes": compared})
    else:
        _print_changes(compared)
    check_complete(ended)


@click.command()
@click.argument("run_id", metavar="ID")
@json_option
@with_client
def changes(client: Client, run_id: str, as_json: bool) -> None:
    """Show which scores a regrade has changed.

    \b
    Example:
      callboard run changes 6955b900000a1b2c3d4e5f60
    """
    compared = list(client.regrades.changes(run_id))
    if as_json:
        print_json(compared)
    else:
        _print_changes(compared)


def _print_changes(compared: list[Change]) -> None:
    ended = [(each, each["after"]) for each in compared if each["after"]]
    changed = [_row(each, after) for each, after in ended if each["changed"]]
    failed = [_row(each, after) for each, after in ended if after["status"] not in RAN_WELL]
    if changed or failed:
        print_table(changed + failed, ["students", "before", "after", "job"])
    counts = {
        "unchanged": len(ended) - len(changed) - len(failed),
        "ended with no score and replaced none": len(failed),
        "not finished": len(compared) - len(ended),
    }
    others = [f"{count} {what}" for what, count in counts.items() if count]
    click.echo(", ".join([f"{len(changed)} of {len(compared)} changed", *others]) + ".")


def _row(work: SelectedWork, after: Verdict | None = None) -> Row:
    return {
        "students": work["students"],
        "before": _brief(work["before"]),
        "after": after and _brief(after),
        "job": (after or work["before"])["job"],
    }


def _brief(verdict: Verdict) -> str:
    status, score = verdict["status"], verdict["score"]
    if status != Status.GRADED:
        return status if score is None else f"{spell_points(score)} ({status})"
    if score is None:
        return "passed" if verdict["success"] else "failed"
    return spell_points(score)
