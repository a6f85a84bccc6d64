"""Configurations, runs and logs."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flask import Response

from callboard.common.documents import Json, unpack
from callboard.common.errors import Conflict, NotFound
from callboard.compat.broadway import state_names
from callboard.courses import assignments
from callboard.courses.assignments import PIPELINES, ConfigSchema
from callboard.jobs import jobs, runs
from callboard.jobs.runs import EnvWithoutPipeline, RunRequestSchema
from callboard.protocol.job_states import Phase, Priority
from callboard.protocol.scopes import Scope
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run
from web.audit import recording
from web.auth import viewer
from web.context import now, sent, store
from web.v1.auth import require
from web.v1.base import Blueprint, Refused, body, success, worded

blueprint = Blueprint("runs")

_CONFIG_KEYS = ["env", *PIPELINES.values()]
_CONFIG = ConfigSchema(only=_CONFIG_KEYS)
_REQUEST = RunRequestSchema(only=["students_env", "pre_processing_env", "post_processing_env"])

# The missing spaces are Broadway's, and clients may match them.
_NO_CONFIG = "assignment configuration not found"
_NO_LOG = "grading job with the given IDnot found or has not finished"
_NO_PIPELINE = (
    "{0}-processing runtime environment provided, but no"
    "{0}-processing stage was associated with this assignment"
)


@blueprint.post("/grading_config/<id:course>/<id:assignment>")
def put_config(course: str, assignment: str) -> Response:
    require(Scope.ADMIN, course)
    with recording("assignment.put", f"{course}/{assignment}"):
        assignments.put(store(), course, assignment, body(_CONFIG), now=now())
    return success()


@blueprint.get("/grading_config/<id:course>/<id:assignment>")
def get_config(course: str, assignment: str) -> Response:
    require(Scope.ADMIN, course)
    with worded(NotFound, _NO_CONFIG):
        config = unpack(assignments.get(store(), course, assignment)["config"])
    return success({key: config.get(key) for key in _CONFIG_KEYS})


@blueprint.post("/grading_run/<id:course>/<id:assignment>")
def submit_run(course: str, assignment: str) -> Response:
    require(Scope.SUBMIT, course)
    request = replace(body(_REQUEST), priority=Priority.BULK)
    try:
        with worded(NotFound, _NO_CONFIG):
            run_id = sent(runs.submit(store(), course, assignment, request, now=now()))
    except EnvWithoutPipeline as error:
        raise Refused(_NO_PIPELINE.format(error.phase)) from None
    return success({"grading_run_id": run_id})


@blueprint.get("/grading_run_status/<id:course>/<id:run_id>")
def get_status(course: str, run_id: str) -> Response:
    require(Scope.QUERY, course)
    state = state_names.run_state(_run(course, run_id))
    states = _by_phase(run_id, state_names.job_state, "state", "result.success")
    return success(
        {
            "state": state,
            "pre_processing_job_state": states[Phase.PRE] or None,
            "post_processing_job_state": states[Phase.POST] or None,
            "student_jobs_state": states[Phase.STUDENT],
        }
    )


@blueprint.get("/grading_run_env/<id:course>/<id:run_id>")
def get_env(course: str, run_id: str) -> Response:
    require(Scope.ADMIN, course)
    _run(course, run_id)
    envs = _by_phase(run_id, _distinct_values, "stages")
    return success(
        {
            "pre_processing_env": envs[Phase.PRE] or None,
            "post_processing_env": envs[Phase.POST] or None,
            "student_env": envs[Phase.STUDENT],
        }
    )


@blueprint.get("/grading_job_log/<id:course>/<id:job_id>")
def get_log(course: str, job_id: str) -> Response:
    require(Scope.ADMIN, course)
    with worded(NotFound, _NO_LOG), worded(Conflict, _NO_LOG):
        log = jobs.log_of(store(), jobs.get(store(), job_id, viewer(Scope.QUERY, course)))
    return success({"stdout": log["stdout"], "stderr": log["stderr"]})


def _run(course: str, run_id: str) -> Run:
    with worded(NotFound, "grading run with the given ID not found"):
        return runs.get(store(), run_id, viewer(Scope.QUERY, course))


def _by_phase(
    run_id: str, describe: Callable[[Job], object], *fields: str
) -> dict[Phase, dict[str, object]]:
    described: dict[Phase, dict[str, object]] = {phase: {} for phase in Phase}
    for job in jobs.of_run(store(), run_id, "phase", *fields):
        described[job["phase"]][job["_id"]] = describe(job)
    return described


def _distinct_values(job: Job) -> dict[str, list[Any]]:
    """Each variable's values over the job's stages. Compared as JSON: a value may be an array."""
    values: dict[str, Json] = {}
    for stage in jobs.stages_of(job):
        for name, value in stage.get("env", {}).items():
            values.setdefault(name, {})[json.dumps(value, sort_keys=True)] = value
    return {name: list(distinct.values()) for name, distinct in values.items()}
