"""A course's queue, and the workers that drain it."""

from flask import Response

from callboard.common.errors import NotFound
from callboard.fleet import workers
from callboard.jobs import jobs, leases, positions
from callboard.protocol.scopes import Scope
from web.auth import viewer
from web.context import store
from web.v1.auth import require
from web.v1.base import Blueprint, Refused, success, worded

blueprint = Blueprint("queue")

NO_JOB = "grading job with the given ID not found"


@blueprint.get("/queue/<id:course>/length")
def get_length(course: str) -> Response:
    require(Scope.ADMIN, course)
    return success({"length": positions.length(store(), course)})


@blueprint.get("/queue/<id:course>/<id:job_id>/position")
def get_position(course: str, job_id: str) -> Response:
    require(Scope.QUERY, course)
    with worded(NotFound, NO_JOB):
        position = positions.position(
            store(), jobs.get(store(), job_id, viewer(Scope.QUERY, course))
        )
    if position is None:
        raise Refused(f"{job_id} has already passed through the queue")
    return success({"position": position})


@blueprint.get("/worker/<id:course>/<id:scope>")
def list_workers(course: str, scope: str) -> Response:
    require(Scope.ADMIN, course)
    if scope != "all":
        raise NotFound(f"scope {scope} has not been implemented yet")
    busy = leases.holders(store())
    rows = [
        {
            "hostname": worker["hostname"],
            "jobs_processed": worker["jobs_handed"],
            "busy": worker["_id"] in busy,
            "alive": worker["alive"],
        }
        for worker in workers.everyone(store(), "hostname", "jobs_handed", "alive")
    ]
    return success({"worker_nodes": rows})
