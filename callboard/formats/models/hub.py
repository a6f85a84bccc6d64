"""Fetching a model's files from the Hugging Face Hub, into the user's own cache of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callboard.common.errors import CallboardError, Invalid, NotFound, Unavailable
from callboard.common.text import quoted
from callboard.formats.models import layout
from callboard.protocol.model_specs import ModelOptions

PREFIX = "hf:"


def download(name: str, options: ModelOptions) -> dict[str, Path]:
    """The needed files of `OWNER/REPO` or `OWNER/REPO@REVISION`. A terminal shows the progress."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub  # slow to import, and it reads the variable as it loads

    repo, _, revision = name.partition("@")
    what = quoted(PREFIX + name)
    with _failures_named(what):
        names = huggingface_hub.list_repo_files(repo, revision=revision or None)
        if options.get("runtime") != layout.Runtime.PYTHON:  # a stranger's code runs only if asked
            names = [name for name in names if not name.endswith(".py")]
        return {
            name: Path(huggingface_hub.hf_hub_download(repo, name, revision=revision or None))
            for name in layout.needed(names, options, what)
        }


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
