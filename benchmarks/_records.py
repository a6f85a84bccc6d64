"""Fills a database with a fleet and its past, far faster than running one would.

One run goes through the real rules. The others are copies of it under new ids.
"""

import io
import zipfile
from datetime import datetime, timedelta

from callboard import presence
from callboard.access import courses
from callboard.fleet import workers
from callboard.fleet.registration import Offer, register
from callboard.gradebooks.rosters import Student
from callboard.grading import attempts, autograded, jobs, phases, runs
from callboard.grading.reports import Report
from callboard.grading.states import Phase, Status
from callboard.models.records import Model, ModelState, Replica, ReplicaState, Version
from callboard.models.wanted import Placement, Wanted
from callboard.store import Doc, Store
from callboard.text import random_id, time_ordered_id

COURSE, ASSIGNMENT = "cs1", "hw"
_MANIFEST = '[[stages]]\nrun = "true"\n[results]\nformat = "gradescope"\n'


def add_model(store: Store, name: str, worker_ids: list[str], now: datetime) -> Model:
    """Deployed at version 2, after version 1."""
    model = Model(random_id(), name, now, state=ModelState.DEPLOYED, deployed_versions=[1, 2])
    file = {"id": random_id(), "sha256": "0" * 64, "size": 1000}
    model.versions = [Version(random_id(), number, now, file) for number in (1, 2)]
    model.wanted, model.target = Wanted(2, Placement(len(worker_ids))), len(worker_ids)
    for worker in (workers.get(store, worker_id) for worker_id in worker_ids):
        place = worker["_id"], worker["incarnation"]
        model.replicas.append(Replica(random_id(), *place, 2, 0, ReplicaState.READY, now))
    model.note("deploy", "asked", now)
    store.models.insert_one({**model.to_doc(), "history": model.events})
    return model
