"""Applying a file of models."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypedDict

from callboard.client.transport import UPLOAD_SECONDS, Transport, path
from callboard.common.errors import CallboardError
from callboard.common.text import quoted


class Applied(TypedDict):
    name: str
    version: int  # the one that matches, or would
    changes: list[str]  # in words; none if it matched already
    needs_upload: bool


def apply(http: Transport, add: Callable[..., object], file: Path, dry_run: bool) -> list[Applied]:
    """Every model is packed and planned before any is changed."""
    from callboard.formats.models import models_file, package  # slow to import

    with ExitStack() as zips:
        planned = []
        for entry in models_file.read(file):
            try:
                trust = entry.trust_remote_code
                packing = package.pack(entry.source, entry.options, trust_remote_code=trust)
                packed = zips.enter_context(packing)
                with packed.open("rb") as stream:
                    sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
                parts = {"options": entry.options, "env": entry.env, "deploy": entry.deploy}
                send = partial(_send, http, entry.name, {"sha256": sha256, **parts})
                planned.append((entry, packed, send, send(dry_run=True)))
            except CallboardError as error:
                raise type(error)(f"model {quoted(entry.name)}: {error}") from None
        for entry, packed, send, plan in [] if dry_run else planned:
            if plan["needs_upload"]:
                add(entry.name, packed, env=entry.env, **entry.options)
            if plan["changes"]:
                plan["version"] = send(dry_run=False)["version"]
        return [plan for *_, plan in planned]


def _send(http: Transport, name: str, description: dict[str, object], *, dry_run: bool) -> Applied:
    route, body = path("models", name, "apply"), {**description, "dry_run": dry_run}
    applied: Applied = http.call("POST", route, body, repeatable=True, timeout=UPLOAD_SECONDS)
    return applied
