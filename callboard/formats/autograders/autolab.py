"""Autolab's autograders, with what the assessment's `.yml` says of them."""

import dataclasses
import io
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, cast

from msgspec import Meta, Struct, field

from callboard.common import archives, limits
from callboard.common.archives import Archive
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders import makefiles, their_settings
from callboard.formats.autograders.spec import AUTOLAB_MAKEFILE, BOUNDS, Autograder, Format, Kind
from callboard.protocol.stages import StageConfig

_TAR = "autograde.tar"
_GENERAL = re.compile(rb"^\W{0,3}general:", re.MULTILINE)


class _General(Struct):
    handin_filename: Annotated[str, Meta(pattern=r"\A(?!\.+\Z)[^/\x00-\x1f]*\Z")] | None = None
    max_size: Annotated[float, Meta(ge=0, le=limits.GIB)] | None = None  # in MiB
    max_submissions: int | None = None


class _Problem(Struct):
    name: str | int | float
    max_score: Annotated[float, Meta(ge=0, le=limits.POINTS)] | None = None


class _Limits(Struct):
    autograde_timeout: Annotated[int, Meta(ge=0, le=limits.STAGE_SECONDS)] | None = None


class _Assessment(Struct):
    general: _General = field(default_factory=_General)
    problems: list[_Problem] | None = None
    autograder: _Limits | None = None


def recognise(bundle: Archive, root: str, names: Collection[str]) -> Autograder:
    assessment = _assessment(bundle, root, names)
    maxima = {str(each.name): each.max_score or 0 for each in assessment.problems or []}
    handin = assessment.general.handin_filename or _guess_handin(bundle, root, names)
    stage = cast(StageConfig, {"entrypoint": ["make", "--no-print-directory"]})
    if assessment.autograder and assessment.autograder.autograde_timeout:
        stage["timeout"] = assessment.autograder.autograde_timeout
    most = assessment.general.max_submissions or 0
    return Autograder(
        Kind.AUTOLAB,
        Format.AUTOLAB,
        [stage],
        files=[handin] if handin else [],
        max_score=sum(maxima.values()) or None,
        weights=maxima,
        upload_bytes=int((assessment.general.max_size or 0) * limits.MIB) or None,
        notes=[f"Autolab's max_submissions of {most} is not applied"] if most > 0 else [],
    )


def _assessment(bundle: Archive, root: str, names: Collection[str]) -> _Assessment:
    """The file bears the assessment's name, which the folder may have lost."""
    for name in sorted(names):
        is_candidate = name.endswith(".yml") and "/" not in name
        if is_candidate and bundle.files[root + name].size <= limits.CONFIG_BYTES:
            data = bundle.read(root + name, limits.CONFIG_BYTES)
            if _GENERAL.search(data) and b"handin_filename" in data:
                return their_settings.load(data, name, _Assessment)
    return _Assessment()


def _guess_handin(bundle: Archive, root: str, names: Collection[str]) -> str | None:
    """The first file that the Makefile reaches for, and that the autograder does not bring."""
    own = {*names}
    if _TAR in names:
        with suppress(Invalid, TooLarge):  # the Makefile is the judge of that
            tar = io.BytesIO(bundle.read(root + _TAR, limits.AUTOLAB_LISTED_BYTES))
            with archives.open_archive(tar, dataclasses.replace(BOUNDS, skip_links=True)) as inside:
                own |= inside.files.keys()
    makefile = bundle.read(root + AUTOLAB_MAKEFILE, limits.CONFIG_BYTES).decode(errors="replace")
    return next((name for name in makefiles.inputs(makefile) if name not in own), None)
