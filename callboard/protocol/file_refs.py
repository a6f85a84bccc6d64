"""How records and messages name a stored file."""

from typing import TypedDict


class FileRef(TypedDict):
    id: str
    sha256: str  # of the content, which whoever fetches it checks
    size: int  # in bytes
