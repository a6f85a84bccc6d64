"""Broadway's words for where runs and jobs stand."""

from callboard.jobs import jobs
from callboard.protocol.job_states import JobState, Phase, RunState
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run

RUNNING_IN = {
    Phase.PRE: "pre processing job has been scheduled",
    Phase.STUDENT: "students grading jobs have been scheduled",
    Phase.POST: "post processing job has been scheduled",
}
COMPLETE = "grading run is complete"
FAILED = "grading run failed"


def run_state(run: Run) -> str:
    """Broadway has no word for a cancelled run, which reads as failed."""
    if run["state"] == RunState.RUNNING:
        return RUNNING_IN[run["phase"]]
    return COMPLETE if run["state"] == RunState.COMPLETE else FAILED


def job_state(job: Job) -> str:
    if job["state"] == JobState.QUEUED:
        return "grading job has been scheduled"
    if job["state"] == JobState.RUNNING:
        return "grading job is running"
    return "grading job was successful" if jobs.result(job)["success"] else "grading job failed"
