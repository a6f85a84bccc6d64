"""Setting an assignment's autograder. Its policy is apart from that, and stays."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO

from callboard.common import limits
from callboard.common.errors import CallboardError, Conflict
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
    present = _present(store, course, name)
    with _stored(store, course, chunks, overrides, present, now) as config:
        if changes := {key: it for key, it in overrides.items() if key in ("due", "counts")}:
            policy_edits.edit(store, course, name, changes, now=now)
    if present := _present(store, course, name):  # read again, since the upload took a while
        config["autograder"] = present | config["autograder"]  # its solution and final one stay
    return assignments.put(store, course, name, config, now=now)


def put_final(
    store: Store,
    course: str,
    name: str,
    chunks: Iterable[bytes],
    overrides: Overrides,
    *,
    now: datetime,
) -> Assignment:
    """Set the autograder that scheduled grading uses, and later regrades of what that graded."""
    before = assignments.get(store, course, name)
    of(before)
    config = assignments.config_of(before)
    present = assignments.final_of(config)["autograder"]
    with _stored(store, course, chunks, overrides, present, now) as final:
        config["autograder"]["final"] = final
        return assignments.amend(store, before, config, now=now)


def remove_final(store: Store, course: str, name: str, *, now: datetime) -> Assignment:
    before = assignments.get(store, course, name)
    of(before)
    config = assignments.config_of(before)
    config["autograder"].pop("final", None)
    return assignments.amend(store, before, config, now=now)


@contextmanager
def _stored(
    store: Store,
    course: str,
    chunks: Iterable[bytes],
    overrides: Overrides,
    present: ConfiguredAutograder | None,
    now: datetime,
) -> Iterator[Config]:
    """The configuration that grades with a bundle. One that is refused leaves no file."""
    file = course_files.put(store, course, chunks, limits.AUTOGRADER_BYTES, now=now)
    # Sent again, it is the same autograder: a straggler's maximum is then still the class's.
    kept = present["file"] if present and present["file"]["sha256"] == file["sha256"] else file
    try:
        spec = read_bundle(files.open_file(store, file["id"]), "the autograder", overrides)
        yield {
            "student_pipeline": spec.stages,
            "labels": spec.labels,
            "autograder": {"file": kept, "spec": spec.to_json()},
        }
    except CallboardError:
        files.remove(store, file["id"])
        raise
    if kept != file:
        files.remove(store, file["id"])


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
