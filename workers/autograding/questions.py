"""The `/grade` folder of a PrairieLearn question."""

import base64
import json
import shutil
from pathlib import Path, PurePosixPath

from callboard.common import archives, limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.autograders import prairielearn
from callboard.formats.autograders.prairielearn import DATA, INFO, PAGE, SHARED
from callboard.formats.autograders.spec import PRAIRIELEARN_HOME, Autograder


def lay_out(grade: Path, autograder: Autograder, source: Path) -> None:
    """Around the `student` folder. `results` is the grader's to make."""
    for name in ("tests", SHARED, "data"):
        (grade / name).mkdir()
    if (source / "tests").is_dir():
        _copy(source / "tests", grade / "tests")
    in_bundle = [source, *source.parents[: autograder.root.count("/")]]
    for name in prairielearn.read_options((source / INFO).read_bytes()).shared:
        places = (folder / SHARED / name for folder in in_bundle)
        if not (found := next(filter(Path.exists, places), None)):
            raise Invalid(f"{SHARED}/{name} is not in the question's folder or above it")
        _copy(found, grade / SHARED / name)
    (grade / "data" / "data.json").write_text(json.dumps(_data(source, grade / "student")))
    for word in autograder.stages[0]["entrypoint"][:1]:
        _make_executable(grade, PurePosixPath(word))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def _make_executable(grade: Path, entry: PurePosixPath) -> None:
    if entry.is_relative_to(PRAIRIELEARN_HOME) and ".." not in entry.parts:
        path = grade / entry.relative_to(PRAIRIELEARN_HOME)
        if path.is_file():
            path.chmod(0o755)


def _data(source: Path, student: Path) -> Json:
    given = prairielearn.read_data(_content(source / DATA) or b"{}")
    files = [
        {"name": name, "contents": base64.b64encode(path.read_bytes()).decode()}
        for name, path in sorted(archives.files_in(student).items())
        if path.stat().st_size <= limits.CONFIG_BYTES
    ]
    return {
        "params": prairielearn.variables(_content(source / PAGE)) | given["params"],
        "correct_answers": given["correct_answers"],
        "submitted_answers": {"_files": files},
        "raw_submitted_answers": {},
        "format_errors": {},
        "partial_scores": {},
        "feedback": {},
        "options": {},
        "score": 0,
        "variant_seed": 0,
        "gradable": True,
    }


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
