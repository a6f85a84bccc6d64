"""Broadway's words for where runs and jobs stand."""

from callboard.protocol.job_states import JobState, Phase, RunState
from callboard.store import Doc

RUNNING_IN = {
    Phase.PRE: "pre processing job has been scheduled",
    Phase.STUDENT: "students grading jobs have been scheduled",
    Phase.POST: "post processing job has been scheduled",
}
COMPLETE = "grading run is complete"
FAILED = "grading run failed"


def run_state(run: Doc) -> str:
    """Broadway has no word for a cancelled run, which reads as failed."""
    if run["state"] == RunState.RUNNING:
        return RUNNING_IN[run["phase"]]
    return COMPLETE if run["state"] == RunState.COMPLETE else FAILED


def job_state(job: Doc) -> str:
    if job["state"] == JobState.QUEUED:
        return "grading job has been scheduled"
    if job["state"] == JobState.RUNNING:
        return "grading job is running"
    return "grading job was successful" if job["result"]["success"] else "grading job failed"
