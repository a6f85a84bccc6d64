"""The upgrade from format 1. Each step only adds what is missing, so it may be run again."""

from functools import lru_cache
from itertools import islice

from callboard.common.documents import Json, unpack
from callboard.common.errors import CallboardError
from callboard.common.text import folded
from callboard.formats.autograders.spec import Counts
from callboard.store import Store, files, insert_missing, submission_records

_BATCH = 1000


def upgrade(store: Store) -> None:
    _record_submissions(store)
    _key_overrides(store)
    _keep_flags_as_policy(store)


def _record_submissions(store: Store) -> None:
    """In format 1, a submission was only a part of the job that first graded it."""

    @lru_cache(1)  # a run's jobs have one autograder, and mostly lie together
    def due_of(packed_spec: str) -> str | None:
        due: str | None = unpack(packed_spec).get("due")
        return due

    first = {"submission": {"$exists": True}, "regrade": {"$exists": False}}
    fields = ["course", "assignment", "run", "submission", "autograder.spec"]
    made = (
        record
        for job in store.jobs.find(first, fields, batch_size=_BATCH)
        for record in submission_records.records(
            *(job["course"], job["assignment"], job["run"], job["_id"]),
            job["submission"],
            submission_records.receipt(job["submission"], due_of(job["autograder"]["spec"])),
        )
    )
    while batch := list(islice(made, _BATCH)):
        insert_missing(store.submissions, batch)


def _key_overrides(store: Store) -> None:
    for each in store.overrides.find({"key": {"$exists": False}}, ["student"]):
        store.overrides.update_one({"_id": each["_id"]}, {"$set": {"key": folded(each["student"])}})


def _keep_flags_as_policy(store: Store) -> None:
    """`--due` and `--counts` were kept in the autograder, and so were lost with it."""
    for assignment in store.assignments.find({"policy": {"$exists": False}}):
        autograder = unpack(assignment["config"]).get("autograder")
        if autograder and (flags := _flags(store, autograder["file"]["id"], autograder["spec"])):
            store.assignments.update_one({"_id": assignment["_id"]}, {"$set": {"policy": flags}})


def _flags(store: Store, bundle_id: str, spec: Json) -> Json:
    """What the spec has, and its bundle does not say."""
    from callboard.formats.autograders.bundles import read_bundle  # slow to load, and seldom needed

    given = {
        name: spec[name] for name in ("due", "counts") if spec[name] not in (None, Counts.LATEST)
    }
    if not given:
        return {}
    try:
        own = read_bundle(files.open_file(store, bundle_id), "the autograder", {}).to_json()
    except CallboardError:
        return given
    return {name: value for name, value in given.items() if own[name] != value}
