from flask import Blueprint
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.access import machines
from callboard.fleet import conditions
from callboard.jobs import jobs, leases, proofs
from callboard.models import catalog
from callboard.models.rollout import stranded
from callboard.protocol.scopes import Scope
from callboard.protocol.worker_states import WHY_GONE, Condition, WorkerStatus
from callboard.status import worker_overview
from callboard.upkeep import worker_lifecycle
from web import joining
from web.audit import recorded
from web.auth import caller, needs
from web.context import now, sent, store
from web.dashboard import pages
from web.dashboard.machines import invitation

blueprint = Blueprint("workers", __name__, url_prefix="/workers")


class _Drain(Schema):
    registered_at = fields.AwareDateTime()


class _Resume(Schema):
    status = fields.Enum(WorkerStatus, by_value=True)


@blueprint.get("")
def listing() -> str:
    found = conditions.listing(store(), pages.cursor(), pages.word("status", Condition))
    counts = conditions.count(store())
    return pages.render(
        "workers.html",
        workers=worker_overview.rows(store(), found.items, pages.staff(), now=now()),
        after=found.next,
        why_gone=WHY_GONE,
        counts=counts,
        invitation=invitation(fleet_is_empty=not any(counts.values())),
        can_invite=caller().is_operator and bool(joining.public_url()),
    )


@blueprint.get("/<worker_id>")
def show(worker_id: str) -> str:
    worker = worker_overview.detail(store(), worker_id, pages.staff(), now=now())
    held = leases.held_by(store(), worker_id)
    hosted = {"replicas.worker": worker_id}
    models = catalog.matching(store(), hosted) if caller().is_operator else []
    own = [job for job in held if pages.staff().finds(job["course"]) and not proofs.is_proof(job)]
    return pages.render(
        "worker.html",
        worker=worker,
        machine=machines.find(store(), worker_id),
        why_gone=WHY_GONE,
        running=pages.page_of(sorted(own, key=lambda job: job["_id"]), "running"),
        finished=jobs.finished_on(store(), worker_id, pages.staff(), pages.cursor()),
        replicas=[(m.name, r) for m in models for r in m.replicas if r.worker == worker_id],
        stranded=stranded.by_drain(store(), worker_id, now=now()) if models else [],
    )


@blueprint.post("/<worker_id>/drain")
@needs(Scope.OPERATOR)
@recorded("worker.drain")
def drain(worker_id: str) -> Response:
    sent(worker_lifecycle.drain(store(), worker_id, None, **pages.form(_Drain), now=now()))
    return pages.see(".show", worker_id=worker_id)


@blueprint.post("/<worker_id>/resume")
@needs(Scope.OPERATOR)
@recorded("worker.resume")
def resume(worker_id: str) -> Response:
    sent(worker_lifecycle.resume(store(), worker_id, **pages.form(_Resume), now=now()))
    return pages.see(".show", worker_id=worker_id)
