"""Removes old logs and submitted files, if the operator asks for that. It never changes a job."""

from datetime import datetime, timedelta

from callboard.common.messages import Message
from callboard.courses import course_files
from callboard.store import Store, files

_LOGS_AT_ONCE = 5000
_FILES_AT_ONCE = 500
_LOOK_AGAIN_AFTER = timedelta(days=1)


def sweep_logs(store: Store, *, now: datetime) -> list[Message]:
    """A job still names its log afterwards, which tells a removed one from an empty one."""
    if days := store.settings.log_retention_days:
        old = {"written_at": {"$lte": now - timedelta(days=days)}}
        ids = [entry["_id"] for entry in store.logs.find(old, ["_id"], limit=_LOGS_AT_ONCE)]
        store.logs.delete_many({"_id": {"$in": ids}})
    return []


def sweep_files(store: Store, *, now: datetime) -> list[Message]:
    if days := store.settings.file_retention_days:
        cutoff = now - timedelta(days=days)
        due = {
            **files.WITH_CONTENT,
            "uploadDate": {"$lte": cutoff},
            "spared_at": {"$not": {"$gt": now - _LOOK_AGAIN_AFTER}},
        }
        for file in list(store.files.find(due, ["owner"], limit=_FILES_AT_ONCE)):
            if _is_spent_submission(store, file["_id"], file["owner"], cutoff):
                files.remove_content(store, file["_id"], now=now)
            else:
                store.files.update_one({"_id": file["_id"]}, {"$set": {"spared_at": now}})
    return []


def _is_spent_submission(store: Store, file_id: str, owner: str, cutoff: datetime) -> bool:
    grading_it = store.jobs.find({"submission.file.id": file_id}, ["finished_at"])
    ends = [job.get("finished_at") for job in grading_it]
    all_long_over = bool(ends) and all(end and end <= cutoff for end in ends)
    return all_long_over and not course_files.is_autograder(store, file_id, owner)
