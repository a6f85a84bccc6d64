"""What settles a dispute over a job: exactly what was graded, with what, and what came of it."""

import hashlib

from callboard.common import archives
from callboard.common.documents import unpack
from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge
from callboard.common.text import storable
from callboard.formats.submissions.records import BOUNDS
from callboard.jobs import jobs
from callboard.protocol.job_states import JobState
from callboard.store import Doc, Store, files


def of(store: Store, job: Doc) -> Doc:
    result = job.get("result") or {}
    handed_in = job.get("submission", {}).get("file")
    ran = unpack(result.get("stages") or "[]")
    return {
        "files_removed": bool(handed_in) and files.is_removed(store, handed_in["id"]),
        "submission_sha256": handed_in and handed_in["sha256"],
        "files": _hashes(store, handed_in["id"]) if handed_in else [],
        "autograder_sha256": job["autograder"]["file"]["sha256"] if "autograder" in job else None,
        "images": [
            {"image": stage["image"], "digest": _digest(ran, index)}
            for index, stage in enumerate(unpack(job["stages"]))
        ],
        "tests": unpack(result.get("grade") or "{}").get("tests", []),
        "log": jobs.log_of(store, job) if job["state"] == JobState.FINISHED else None,
    }


def replayable(job: Doc) -> Doc:
    if "submission" in job and job["submission"]["file"] is None:
        raise Conflict(f"job {job['_id']} had no file to grade, so there is nothing to replay")
    return job


def _digest(ran: list[Doc], index: int) -> str | None:
    """Broadway's graders report what they like."""
    found = ran[index].get("image_digest") if index < len(ran) else None
    return found if isinstance(found, str) else None


def _hashes(store: Store, file_id: str) -> list[Doc]:
    """Empty if the zip is gone or can't be read. Its own hash is still on record."""
    try:
        with archives.open_archive(files.open_file(store, file_id), BOUNDS) as archive:
            return [_hash(archive, name) for name in sorted(archive.files)]
    except (NotFound, Invalid, TooLarge):
        return []


def _hash(archive: archives.Archive, name: str) -> Doc:
    digest = hashlib.sha256()
    for chunk in archive.chunks(name):
        digest.update(chunk)
    return {"name": storable(name), "size": archive.files[name].size, "sha256": digest.hexdigest()}
