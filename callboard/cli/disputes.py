"""What `callboard job show` adds for staff, and `callboard job replay`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

import click

from callboard.cli.options import json_option, with_settings
from callboard.cli.output import Row, print_fields, print_json, print_output, print_table
from callboard.client.jobs import Evidence, Jobs
from callboard.client.transport import Transport
from callboard.protocol.job_reports import ReportedTest
from callboard.protocol.job_states import Status
from callboard.settings import Settings

_Table = tuple[Sequence[Row], list[str]]  # and its columns

_LOG_LINES_SHOWN = 20
_COMPARED = ("status", "success", "score")


def print_evidence(evidence: Evidence) -> None:
    if evidence["autograder_sha256"]:
        click.echo()
        print_fields(evidence, ["submission_sha256", "autograder_sha256"])
    if evidence["files_removed"]:
        click.echo("\nThe submitted files were removed by retention.")
    _print_tables(
        (evidence["files"], ["name", "size", "sha256"]),
        (evidence["images"], ["image", "digest"]),
        _of_tests(evidence["tests"]),
    )
    for name, text in (evidence["log"] or {}).items():
        if isinstance(text, str) and (lines := text.splitlines()):
            cut = f", the last {_LOG_LINES_SHOWN} lines" * (len(lines) > _LOG_LINES_SHOWN)
            print_output(f"\n--- {name}{cut} ---\n" + "\n".join(lines[-_LOG_LINES_SHOWN:]) + "\n")


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
@with_settings("url", "token", "ca_file", required=("token",))
def replay(settings: Settings, job_id: str, as_json: bool) -> None:
    """Run a job again on this machine, in a sandbox, and compare. No grade changes.

    \b
    Example:
      callboard job replay 3f1c09aa52e7b64d81000000
    """
    from workers.replay import replay as run_here  # loads the sandboxes

    with closing(
        Transport(settings.url, settings.require("token"), ca_file=settings.ca_file)
    ) as transport:
        jobs = Jobs(transport)
        recorded = jobs.get(job_id)["result"]
        ran = recorded["stages"] if recorded else []
        report = asdict(run_here(jobs.recipe(job_id), ran, transport))
    grade = report.pop("grade") or {}
    here = {**report, "score": grade.get("score"), "tests": grade.get("tests", [])}
    there: Row = recorded or {}
    same = all(here[name] == there.get(name) for name in _COMPARED)
    for ours, theirs in zip(here["stages"], ran, strict=False):
        if theirs.get("image_digest") not in (None, ours["image_digest"]):
            click.echo(f"Warning: this machine's image differs: {ours['image_digest']}", err=True)
    if as_json:
        print_json({"recorded": recorded, "replayed": here, "same": same})
    else:
        print_output(here["stdout"])
        print_output(here["stderr"], err=True)
        both = [{"result": "recorded", **there}, {"result": "replayed", **here}]
        _print_tables(_of_tests(here["tests"]), (both, ["result", *_COMPARED, "detail"]))
        click.echo("\nThe results are the same." if same else "\nThe results differ.")
    if here["status"] == Status.HOST_ERROR:
        raise click.ClickException(f"this machine could not run the job: {here['detail']}")


def _of_tests(tests: list[ReportedTest]) -> _Table:
    rows = [{**test, "test": test["name"]} for test in tests]
    return rows, ["test", "passed", "score", "max_score", "visibility"]


def _print_tables(*tables: _Table) -> None:
    for rows, columns in tables:
        if rows:
            click.echo()
            print_table(rows, columns)
