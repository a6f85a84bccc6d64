"""Setting an assignment's autograder. Its policy is apart from that, and stays."""

from collections.abc import Iterable
from datetime import datetime
from typing import IO

from callboard.common import limits
from callboard.common.errors import Conflict
from callboard.common.text import checked_name, quoted
from callboard.courses import assignments, course_files, course_settings, policy_edits
from callboard.formats.autograders.bundles import read_bundle
from callboard.formats.autograders.spec import Autograder, Overrides
from callboard.formats.submissions.classes import Keep
from callboard.protocol.file_refs import FileRef
from callboard.store import Store, files
from callboard.store.records.courses import Assignment, Config, ConfiguredAutograder


def put(
    store: Store,
    course: str,
    name: str,
    chunks: Iterable[bytes],
    overrides: Overrides,
    *,
    now: datetime,
) -> Assignment:
    """Create an assignment from a bundle, or replace its autograder. Runs keep what they had.

    `due` and `counts` among the overrides go into the policy, and so outlast this autograder.
    """
    checked_name("assignment", name)
    course_settings.require_open(store, course)
    file = course_files.put(store, course, chunks, limits.AUTOGRADER_BYTES, now=now)
    try:
        spec = read_bundle(files.open_file(store, file["id"]), "the autograder", overrides)
        if changes := {key: it for key, it in overrides.items() if key in ("due", "counts")}:
            policy_edits.edit(store, course, name, changes, now=now)
    except BaseException:
        files.remove(store, file["id"])
        raise
    present = _present(store, course, name)
    # Sent again, it is the same autograder: a straggler's maximum is then still the class's.
    if present and present["file"]["sha256"] == file["sha256"]:
        files.remove(store, file["id"])
        file = present["file"]
    config: Config = {
        "student_pipeline": spec.stages,
        "labels": spec.labels,
        "autograder": {"file": file, "spec": spec.to_json()},
    }
    if present and "solution" in present:
        config["autograder"]["solution"] = present["solution"]
    return assignments.put(store, course, name, config, now=now)


def _present(store: Store, course: str, name: str) -> ConfiguredAutograder | None:
    found = store.assignments.find_one({"_id": assignments.key(course, name)})
    return assignments.config_of(found).get("autograder") if found else None


def of(assignment: Assignment) -> Autograder:
    config = assignments.config_of(assignment)
    if "autograder" not in config:
        name = quoted(assignment["name"])
        raise Conflict(f"assignment {name} has no autograder, so it takes no submissions")
    return Autograder.from_json(config["autograder"]["spec"])


def keeper(store: Store, course: str, now: datetime) -> Keep:
    def keep(zipped: IO[bytes]) -> FileRef:
        return course_files.put(
            store, course, files.chunks_of(zipped), limits.DOWNLOAD_BYTES, now=now
        )

    return keep
