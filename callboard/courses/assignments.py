"""Assignments: the pipelines that a course's runs are made from."""

from datetime import datetime
from typing import Literal

from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.access import courses
from callboard.common import limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import digest
from callboard.common.text import checked_name, quoted
from callboard.courses import course_settings
from callboard.formats.autograders.spec import for_workers
from callboard.protocol.abilities import labels_field
from callboard.protocol.job_states import Phase
from callboard.protocol.stages import StageConfig, StageSchema
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.courses import Assignment, Config, ConfiguredAutograder
from callboard.store.records.runs import Run

PIPELINES: dict[
    Phase, Literal["pre_processing_pipeline", "student_pipeline", "post_processing_pipeline"]
] = {
    Phase.PRE: "pre_processing_pipeline",
    Phase.STUDENT: "student_pipeline",
    Phase.POST: "post_processing_pipeline",
}


def _pipeline(*, required: bool) -> fields.List[StageConfig]:
    return fields.List(
        fields.Nested(StageSchema),
        required=required,
        allow_none=not required,
        validate=Length(min=int(required), max=limits.STAGES),
    )


class ConfigSchema(Schema):
    student_pipeline = _pipeline(required=True)
    pre_processing_pipeline = _pipeline(required=False)
    post_processing_pipeline = _pipeline(required=False)
    env = fields.Dict(allow_none=True)
    labels = labels_field(metadata={"description": "Only workers with these labels grade it."})


def pipeline_of(config: Config, phase: Phase) -> list[StageConfig]:
    """Empty if the assignment has no such phase."""
    return config.get(PIPELINES[phase]) or []


def config_of(record: Assignment | Run) -> Config:
    config: Config = unpack(record["config"])
    return config


def final_of(config: Config) -> Config:
    """With the final autograder, if it has one, in place of its own. One solution serves both."""
    own = config.get("autograder")
    if own is None or "final" not in own:
        return config
    final = own["final"]["autograder"].copy()
    if "solution" in own:
        final["solution"] = own["solution"]
    return {**own["final"], "autograder": final}


def version_of(course: str, name: str, autograder: ConfiguredAutograder) -> str:
    """What a worker proves itself on. It changes with the files, the settings and the solution."""
    spec, solution = pack(for_workers(autograder["spec"])), autograder.get("solution")
    hashes = [autograder["file"]["sha256"], solution and solution["sha256"]]
    return digest(pack([course, name, spec, *hashes]))[:16]


def versions(assignment: Assignment) -> set[str]:
    """Those of its present autograder and its final one."""
    config = config_of(assignment)
    return {
        version_of(assignment["course"], assignment["name"], each["autograder"])
        for each in (config, final_of(config))
        if "autograder" in each
    }


def file_ids(config: Config) -> list[str]:
    if (own := config.get("autograder")) is None:
        return []
    named = [own["file"], own.get("solution"), final_of(config)["autograder"]["file"]]
    return [file["id"] for file in named if file]


def key(course: str, name: str) -> str:
    return f"{course}/{name}"


def record(course: str, name: str, config: Config, *, now: datetime) -> Assignment:
    return {
        "_id": key(course, checked_name("assignment", name)),
        "course": course,
        "name": name,
        "config": pack(config, "the configuration", limits.CONFIG_BYTES),
        "updated_at": now,
    }


def put(store: Store, course: str, name: str, config: Config, *, now: datetime) -> Assignment:
    """Create an assignment, or replace all but its policy. Runs keep the configuration they had."""
    assignment = record(course, name, config, now=now)
    course_settings.require_open(store, course)
    changed = {field: value for field, value in assignment.items() if field != "_id"}
    store.assignments.update_one({"_id": assignment["_id"]}, {"$set": changed}, upsert=True)
    return get(store, course, name)


def amend(store: Store, before: Assignment, config: Config, *, now: datetime) -> Assignment:
    """Store a configuration that was made from `before`'s, unless that has changed since."""
    course_settings.require_open(store, before["course"])
    after = record(before["course"], before["name"], config, now=now)
    unchanged = {"_id": before["_id"], "config": before["config"]}
    changed = {"config": after["config"], "updated_at": now}
    if not store.assignments.update_one(unchanged, {"$set": changed}).matched_count:
        raise Conflict("the assignment was changed meanwhile; send this again")
    return {**before, **after}


def get(store: Store, course: str, name: str, *, even_deleting: bool = False) -> Assignment:
    assignment = store.assignments.find_one({"_id": key(course, name)})
    if assignment is None:
        courses.get(store, course)
        raise unknown(course, name)
    if assignment.get("deleting") and not even_deleting:
        raise NotFound(f"assignment {quoted(name)} is being deleted")
    return assignment


def unknown(course: str, name: str) -> NotFound:
    return NotFound(f"course {quoted(course)} has no assignment {quoted(name)}")


def updated_at(store: Store, course: str, name: str) -> datetime | None:
    """When its autograder or pipelines were last put, if it exists."""
    found = store.assignments.find_one({"_id": key(course, name)}, ["updated_at"])
    return found["updated_at"] if found else None


def listing(store: Store, course: str, cursor: Cursor) -> Page[Assignment]:
    courses.get(store, course)
    return page(store.assignments, {"course": course, "deleting": None}, cursor)
