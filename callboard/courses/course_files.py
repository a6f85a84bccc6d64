"""The files that a course owns: autograders, submissions, downloads and rosters."""

from collections.abc import Iterable
from datetime import datetime
from typing import IO

from callboard.common import limits
from callboard.common.errors import NotFound
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.courses import course_settings
from callboard.protocol.file_refs import FileRef
from callboard.store import Store, files


def put(
    store: Store, course: str, chunks: Iterable[bytes], max_bytes: int, *, now: datetime
) -> FileRef:
    course_settings.require_open(store, course)
    return files.put(store, files.course_owner(course), chunks, max_bytes=max_bytes, now=now)


def get(store: Store, course: str, file_id: str) -> FileRef:
    """Another course's file is as unknown as one that never was."""
    file = files.get(store, file_id)
    if file["owner"] != files.course_owner(course):
        raise NotFound(f"there is no file {quoted(file_id)}")
    return {"id": file_id, "sha256": file["sha256"], "size": file["size"]}


def open_file(store: Store, course: str, file_id: str) -> IO[bytes]:
    return files.open_file(store, get(store, course, file_id)["id"])


def read_table(store: Store, course: str, file_id: str) -> bytes:
    """A roster or a gradebook, with a byte too many if it is over their limit."""
    return open_file(store, course, file_id).read(limits.ROSTER_BYTES + 1)


def remove_unused(store: Store, *, now: datetime) -> list[Message]:
    """Downloads, rosters, and autograders that were replaced before they graded anything."""
    files.remove_unreferenced(store, files.COURSE_OWNER, _is_referenced, now=now)
    return []


def remove_if_unused(store: Store, course: str, file_ids: list[str]) -> None:
    owner = files.course_owner(course)
    files.remove_all(store, [it for it in file_ids if not _is_referenced(store, it, owner)])


def _is_referenced(store: Store, file_id: str, owner: str) -> bool:
    is_submission = store.jobs.find_one({"submission.file.id": file_id}, ["_id"]) is not None
    return is_submission or is_autograder(store, file_id, owner)


def is_autograder(store: Store, file_id: str, owner: str) -> bool:
    """Or an autograder's solution."""
    in_config = {"course": owner.removeprefix(files.COURSE_OWNER), "config": {"$regex": file_id}}
    return bool(
        store.jobs.find_one({"autograder.file.id": file_id}, ["_id"])
        or store.jobs.find_one({"autograder.solution.id": file_id}, ["_id"])
        or store.assignments.find_one(in_config, ["_id"])
    )
