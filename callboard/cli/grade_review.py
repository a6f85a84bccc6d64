"""What `callboard grade` does about workers that were found unfit to grade."""

import time
from collections.abc import Iterator

from callboard.cli.grade_options import note
from callboard.cli.output import print_output
from callboard.cli.run_progress import wait_with_progress
from callboard.client import Client
from callboard.client.jobs import JobSummary
from callboard.client.runs import Run
from callboard.protocol.job_states import RunState

_POLL_SECONDS = 0.25


def wait_for_review(client: Client, run: Run) -> None:
    """Until the results that a barred worker gave have been regraded. Says who was barred."""
    course, name = run["course"], run["assignment"]
    while (soundness := client.submissions.soundness(course, name))["review_due"]:
        time.sleep(_POLL_SECONDS)
    for bar in soundness["bars"]:
        if bar["assignments_fault"]:
            print_output(bar["output"], err=True)
            note(f"No worker could grade this: on each, {bar['why']}.")
            break
        note(f"Worker {bar['worker']} is barred: {bar['why']}. `callboard worker show` has more.")
    for later in client.runs.list(course=course, assignment=name, state=RunState.RUNNING):
        if later["regrade"] and later["id"] > run["id"]:
            note(f"Waiting for the regrade {later['id']}.")
            wait_with_progress(client, later["id"])


def counting_jobs(client: Client, run: Run) -> Iterator[JobSummary]:
    """Each of the run's jobs, or the regrade that has replaced its result."""
    behind = {
        it["student"]: it["job"] for it in client.grades.list(run["course"], run["assignment"])
    }
    for job in client.jobs.list(run["id"]):
        other_id = behind.get(job["submission"]["students"][0]["id"]) or job["id"]
        other = job if other_id == job["id"] else client.jobs.get(other_id)
        yield other if _replaces(other, job) else job


def _replaces(other: JobSummary, job: JobSummary) -> bool:
    is_same_work = other.get("regrade_of") == job.get("regrade_of", job["id"])
    return is_same_work and other["run"] > job["run"]
