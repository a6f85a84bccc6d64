"""A PrairieLearn question that has an external grader."""

import csv
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec import Struct

from callboard.common import limits
from callboard.common.archives import Archive, checked_name
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.autograders import their_settings
from callboard.formats.autograders.spec import PRAIRIELEARN_HOME, Autograder, Format, Kind
from callboard.protocol.stages import StageConfig

if TYPE_CHECKING:  # slow to load, and a hand-in may be waiting for its process to start
    from bs4 import BeautifulSoup

INFO = "info.json"
PAGE = "question.html"
SHARED = "serverFilesCourse"
DATA = "callboard-data.json"  # stands in for what `server.py` would generate

_OPTIONS = b"externalGradingOptions"


class Options(Struct, rename="camel"):
    image: str
    entrypoint: str | list[str] = []
    server_files_course: list[str] = []
    timeout: float = 30
    enable_networking: bool = False
    environment: dict[str, str | int | float | None] = {}

    @property
    def shared(self) -> list[str]:
        """Files and folders inside the course's `serverFilesCourse`."""
        return [checked_name(name, INFO) for name in self.server_files_course]


class _Info(Struct, rename="camel"):
    external_grading_options: Options


def read_options(info: bytes) -> Options:
    return their_settings.load(info, INFO, _Info).external_grading_options


def questions(bundle: Archive) -> set[str]:
    """The folders of those that have an external grader."""
    return {
        name.removesuffix(INFO)
        for name, entry in bundle.files.items()
        if name.rpartition("/")[2] == INFO
        and entry.size <= limits.CONFIG_BYTES
        and _OPTIONS in bundle.read(name, limits.CONFIG_BYTES)
    }


def shared_by_course(question: Path) -> dict[str, Path]:
    """What a question's folder needs from the course around it, by its name in the bundle."""
    info = question / INFO
    above = (
        folder for folder in question.resolve().parents if (folder / "infoCourse.json").exists()
    )
    if not (info.is_file() and (course := next(above, None)) and _OPTIONS in info.read_bytes()):
        return {}
    names = (f"{SHARED}/{name}" for name in read_options(info.read_bytes()).shared)
    return {name: course / name for name in names if (course / name).exists()}


def recognise(bundle: Archive, root: str, names: Collection[str]) -> Autograder:
    options = read_options(bundle.read(root + INFO, limits.CONFIG_BYTES))
    for name in options.shared:
        if not any(f"/{SHARED}/{name}".rstrip("/") + "/" in f"/{it}/" for it in bundle.files):
            raise Invalid(f"{INFO} needs {SHARED}/{name}; put that folder beside it")
    if DATA in names:
        read_data(bundle.read(root + DATA, limits.CONFIG_BYTES))
    stage = {
        "image": options.image,
        "entrypoint": _words(options.entrypoint),
        "timeout": options.timeout,
        "networking": options.enable_networking,
        "env": {name: value for name, value in options.environment.items() if value is not None},
    }
    page = bundle.read(root + PAGE, limits.CONFIG_BYTES) if PAGE in names else b""
    lacks_data = "server.py" in names and DATA not in names
    note = f'server.py is not run; if the tests need its "params", put them in a {DATA} beside it'
    return Autograder(
        Kind.PRAIRIELEARN,
        Format.PRAIRIELEARN,
        [cast(StageConfig, stage)],
        files=_asked_for(page)[: limits.EXPECTED_FILES],
        max_score=1,
        results_file=f"{PRAIRIELEARN_HOME}/results/results.json",
        notes=[note] if lacks_data else [],
    )


def read_data(data: bytes) -> dict[str, Json]:
    """The parts of a question's `data` that its author chooses."""
    given = their_settings.load(data, DATA, _Data)
    return {"params": given.params, "correct_answers": given.correct_answers}


class _Data(Struct):
    params: Json = {}
    correct_answers: Json = {}


def variables(page: bytes) -> Json:
    """The `params` that the page declares, as the Python grader's `names_for_user`."""
    return {
        str(table.get("params-name")): [
            {"name": it.get("name"), "type": it.get("type"), "description": it.get_text().strip()}
            for it in table.select("pl-variable")
        ]
        for table in _parsed(page).select("pl-external-grader-variables")
    }


def _asked_for(page: bytes) -> list[str]:
    parsed = _parsed(page)
    names = [str(it["file-name"]) for it in parsed.select("pl-file-editor[file-name]")]
    for upload in parsed.select("pl-file-upload[file-names]"):
        listed = " ".join(str(upload["file-names"]).split())[: limits.TEXT_LENGTH * 100]
        names += next(csv.reader([listed], escapechar="\\", skipinitialspace=True))
    return sorted({checked_name(name.strip(), PAGE) for name in names if "{{" not in name} - {""})


def _parsed(page: bytes) -> "BeautifulSoup":
    from bs4 import BeautifulSoup

    return BeautifulSoup(page.decode(errors="replace") + "\n", "html.parser")


def _words(entrypoint: str | list[str]) -> list[str]:
    try:
        return shlex.split(entrypoint) if isinstance(entrypoint, str) else entrypoint
    except ValueError as error:
        raise Invalid(f"{INFO}: its entrypoint can't be read: {error}") from None
