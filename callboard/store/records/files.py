"""`fs.files` and `fs.chunks`, in GridFS's layout."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.formats.submissions.contents import Contents


class StoredFile(TypedDict):
    """Written before its chunks. It is whole once it has a `length`."""

    _id: str
    owner: str  # `course:NAME` or `model:VERSION_ID`
    uploadDate: datetime
    check_at: NotRequired[datetime]  # when it goes if nothing refers to it; absent once emptied
    length: NotRequired[int]  # in bytes
    chunkSize: NotRequired[int]
    sha256: NotRequired[str]
    contents: NotRequired[Contents]  # of one student's upload, for its receipt
    removed_at: NotRequired[datetime]  # when retention removed its content
    spared_at: NotRequired[datetime]  # when retention last looked at it and kept it


class FileChunk(TypedDict):
    files_id: str
    n: int  # counted from 0
    data: bytes
