import click

from callboard.cli.disputes import print_evidence, replay
from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import (
    Row,
    cell,
    print_fields,
    print_json,
    print_output,
    print_rows,
    print_table,
)
from callboard.client import Client, Forbidden, NotFound
from callboard.client.jobs import JobSummary, Superseded
from callboard.common.wording import spell_points
from callboard.formats.gradebooks.lines import above_maximum
from callboard.protocol.grade_states import SupersededBy
from callboard.protocol.job_states import JobState, Status


@click.group()
def job() -> None:
    """Look at jobs, their attempts and their logs.

    \b
    Example:
      callboard job list 6955b900000a1b2c3d4e5f60
    """


job.add_command(replay)


@job.command("list")
@click.argument("run_id", metavar="RUN")
@click.option("--state", type=click.Choice([state.value for state in JobState]))
@click.option("--status", type=click.Choice([status.value for status in Status]))
@click.option("--worker", metavar="ID", help="Jobs with any attempt on this worker.")
@json_option
@with_client
def list_jobs(client: Client, run_id: str, as_json: bool, **filters: str | None) -> None:
    """List a run's jobs.

    \b
    Example:
      callboard job list 6955b900000a1b2c3d4e5f60 --status timed_out
    """
    found = client.jobs.list(run_id, **filters)
    rows = [dict(each) if as_json else _flat(each) for each in found]
    if rows and rows[0].get("submission"):
        columns = ["id", "students", "state", "status", "score", "worker"]
    else:
        columns = ["id", "phase", "index", "state", "status", "success", "worker"]
    print_rows(rows, columns, as_json=as_json, empty="No jobs.")


@job.command()
@click.argument("job_id", metavar="ID")
@json_option
@with_client
def show(client: Client, job_id: str, as_json: bool) -> None:
    """Show a job and its attempts and, to staff, its files' hashes, its tests and its log.

    \b
    Example:
      callboard job show 3f1c09aa52e7b64d81000000
    """
    found = client.jobs.get(job_id)
    try:
        evidence = client.jobs.evidence(job_id)
    except (Forbidden, NotFound):  # the token reaches only the course's progress
        evidence = None
    if as_json:
        print_json({**found, **(evidence or {})})
        return
    names = ["id", "course", "assignment", "run", "phase", "index", "state"]
    names += ["students", "received_at", "late"] if "submission" in found else []
    names += ["regrade_of"] if "regrade_of" in found else []
    names += (
        ["status", "success", "score", "detail"]
        if found["result"]
        else ["position", "expected_wait", "waiting_for"]
    )
    print_fields(_flat(found), names)
    if found["unconfirmed"]:
        click.echo("Unconfirmed: its worker had yet to prove itself on this autograder.")
    for each in found["superseded"]:
        click.echo(cell(_superseded(each)))
    if found["attempts"]:
        click.echo()
        score = ["score"] if any("score" in attempt for attempt in found["attempts"]) else []
        columns = ["worker", "started_at", "finished_at", "status", *score, "detail"]
        print_table([{"score": None, **attempt} for attempt in found["attempts"]], columns)
    if evidence:
        print_evidence(evidence)


@job.command()
@click.argument("job_id", metavar="ID")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="What attempt N printed.")
@click.option("-f", "--follow", is_flag=True, help="Print it as it comes, until the job ends.")
@with_client
def logs(client: Client, job_id: str, attempt: int | None, follow: bool) -> None:
    """Print what a job printed.

    \b
    Example:
      callboard job logs 3f1c09aa52e7b64d81000000 --follow
    """
    if follow and attempt:
        raise WrongCall("--follow takes no --attempt: it follows the latest")
    if follow:
        _follow(client, job_id)
    else:
        log = client.jobs.log(job_id, attempt=attempt)
        _print_streams(log["stdout"], log["stderr"])


def _superseded(it: Superseded) -> str:
    by = "an override"
    if it["by"] != SupersededBy.OVERRIDE:
        by = f"another {it['by']}, job {it['job']}"
    score = spell_points(it["score"]) or "no score"
    return f"Superseded: {it['student']} has {score}, from {by}."


def _follow(client: Client, job_id: str) -> None:
    if (found := client.jobs.get(job_id))["state"] == JobState.QUEUED:
        about = f", about {wait:.0f} s" if (wait := found["expected_wait"]) else ""
        _remark("waiting: " + (found["waiting_for"] or f"{found['position']} ahead of it{about}"))
    for event in client.jobs.follow(job_id):
        kind, data = event["event"], event["data"]
        if kind == "output":
            _print_streams(data["stdout"], data["stderr"])
        elif kind == "attempt" and data["number"] > 1:
            _remark(f"attempt {data['number']}, on {data['worker']}")
        elif kind == "paused":
            _remark(f"the rest of {data['stream']} comes when the job ends")
        elif kind == "end":
            _remark(": ".join(filter(None, [data["status"], data["detail"]])))


def _print_streams(stdout: str, stderr: str) -> None:
    print_output(stdout)
    print_output(stderr, err=True)


def _remark(text: str) -> None:
    click.echo(f"[callboard] {cell(text)}", err=True)


@job.command()
@click.argument("job_id", metavar="ID")
@json_option
@with_client
def cancel(client: Client, job_id: str, as_json: bool) -> None:
    """End a job, and kill it if it is running. The rest of its run goes on.

    \b
    Example:
      callboard job cancel 3f1c09aa52e7b64d81000000
    """
    cancelled = client.jobs.cancel(job_id)
    if as_json:
        print_json(cancelled)
    else:
        print_fields(_flat(cancelled), ["id", "run", "status", "detail"])


def _flat(found: JobSummary) -> Row:
    latest = found["attempts"][-1] if found["attempts"] else None
    submission = found.get("submission")
    students = [student["id"] for student in submission["students"]] if submission else []
    score = found["result"]["score"] if found["result"] else None
    flag = above_maximum(score, found.get("max_score"))
    return {
        **(submission or {}),
        **found,
        "students": students,
        "worker": latest and latest["worker"],
        **(found["result"] or {}),
        **({"score": f"{cell(score)} ({flag})"} if flag else {}),
    }
