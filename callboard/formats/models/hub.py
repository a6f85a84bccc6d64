"""Fetching a model's files from the Hugging Face Hub, into the user's own cache of it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from callboard.common.errors import CallboardError, Invalid, NotFound, Unavailable
from callboard.common.text import quoted
from callboard.formats.models.repository import Repository

PREFIX = "hf:"
NAME = re.compile(r"\w[-\w.]*/\w[-\w.]*", re.ASCII)


def repository(name: str) -> Repository:
    """`OWNER/REPO` or `OWNER/REPO@REVISION`. A terminal shows each download's progress."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub  # slow to import, and it reads the variable as it loads

    repo, _, revision = name.partition("@")
    what = quoted(PREFIX + name)

    @cache
    def fetch(file: str) -> Path:
        with _failures_named(what):
            return Path(huggingface_hub.hf_hub_download(repo, file, revision=revision or None))

    with _failures_named(what):
        names = huggingface_hub.list_repo_files(repo, revision=revision or None)
    return Repository(what, names, fetch, repository)


@contextmanager
def _failures_named(what: str) -> Iterator[None]:
    try:
        yield
    except CallboardError:
        raise
    except Exception as error:  # the library lets its HTTP client's errors through
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if status in (401, 403, 404):
            raise NotFound(
                f"Hugging Face has no {what} that you may read; a private one needs HF_TOKEN"
            ) from None
        if isinstance(error, ValueError):
            raise Invalid(f"{what} must be {PREFIX}OWNER/REPO: {cause}") from None
        raise Unavailable(f"can't download {what} from Hugging Face: {cause}") from None
