"""What settles a dispute over a job: exactly what was graded, with what, and what came of it."""

import hashlib
from typing import TypedDict

from callboard.common import archives
from callboard.common.documents import Json, unpack
from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge
from callboard.common.text import storable
from callboard.formats.submissions.records import BOUNDS
from callboard.jobs import jobs
from callboard.protocol.job_reports import ReportedTest
from callboard.protocol.job_states import JobState
from callboard.store import Store, files
from callboard.store.records.jobs import Job, Output


class HashedFile(TypedDict):
    name: str
    size: int
    sha256: str


class Image(TypedDict):
    image: str
    digest: str | None  # of the one that ran, where its worker said


class Evidence(TypedDict):
    submission_sha256: str | None
    files: list[HashedFile]  # of the submission
    files_removed: bool  # by retention
    autograder_sha256: str | None
    images: list[Image]  # one for each stage
    tests: list[ReportedTest]
    log: Output | None


def of(store: Store, job: Job) -> Evidence:
    result = job["result"]
    handed_in = job["submission"]["file"] if "submission" in job else None
    ran = unpack(result["stages"]) if result else []
    return {
        "files_removed": handed_in is not None and files.is_removed(store, handed_in["id"]),
        "submission_sha256": handed_in["sha256"] if handed_in else None,
        "files": _hashes(store, handed_in["id"]) if handed_in else [],
        "autograder_sha256": job["autograder"]["file"]["sha256"] if "autograder" in job else None,
        "images": [
            {"image": stage["image"], "digest": _digest(ran, index)}
            for index, stage in enumerate(jobs.stages_of(job))
        ],
        "tests": unpack((result and result.get("grade")) or "{}").get("tests", []),
        "log": jobs.log_of(store, job) if job["state"] == JobState.FINISHED else None,
    }


def replayable(job: Job) -> Job:
    if "submission" in job and job["submission"]["file"] is None:
        raise Conflict(f"job {job['_id']} had no file to grade, so there is nothing to replay")
    return job


def _digest(ran: list[Json], index: int) -> str | None:
    """Broadway's graders report what they like."""
    found = ran[index].get("image_digest") if index < len(ran) else None
    return found if isinstance(found, str) else None


def _hashes(store: Store, file_id: str) -> list[HashedFile]:
    """Empty if the zip is gone or can't be read. Its own hash is still on record."""
    try:
        with archives.open_archive(files.open_file(store, file_id), BOUNDS) as archive:
            return [_hash(archive, name) for name in sorted(archive.files)]
    except (NotFound, Invalid, TooLarge):
        return []


def _hash(archive: archives.Archive, name: str) -> HashedFile:
    digest = hashlib.sha256()
    for chunk in archive.chunks(name):
        digest.update(chunk)
    return {"name": storable(name), "size": archive.files[name].size, "sha256": digest.hexdigest()}
