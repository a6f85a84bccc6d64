"""The checker's rules for Broadway's graders, from what they say that they did."""

from collections import Counter

from tests.chaos import history as saw

GRADER = "grader-"  # how their ids begin
_BEYOND_THEM = {"processes", "disk"}
_OUTAGE = ("503", "1013")  # over HTTP, and as a WebSocket's close
# An id whose last holder has yet to expire; a result that came too late.
_EXCUSES = ("already exists", "not in STARTED state")


def results_kept(history):
    jobs = history.jobs()
    for it in history.of(saw.Accepted):
        if (job := jobs.get(it.job)) and job.worker != it.grader:
            yield f"the result of {it.grader} was accepted, but job {it.job} has {job.result}"


def one_result(history):
    for job, count in Counter(it.job for it in history.of(saw.Accepted)).items():
        if count > 1:
            yield f"{count} results were accepted for job {job}"


def true_results(history):
    reported = {(it.grader, it.job) for it in history.of(saw.Reported)}
    for job in history.jobs().values():
        if (job.worker or "").startswith(GRADER) and (job.worker, job.id) not in reported:
            yield f"job {job.id} has a result from {job.worker}, which sent none"


def fitting_jobs(history):
    for it in history.of(saw.Handed):
        if any(stage["image"] == "host" or stage.keys() & _BEYOND_THEM for stage in it.stages):
            yield f"{it.grader} was handed job {it.job}, which it can't run as written"


def no_internal_error(history):
    for it in history.of(saw.GraderRefused):
        if it.code not in _OUTAGE and not any(excuse in it.message for excuse in _EXCUSES):
            yield f"a grader was refused with {it.code}: {it.message}"
