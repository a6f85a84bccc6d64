"""`callboard.toml`, checked."""

import shlex
import tomllib
import unicodedata
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from marshmallow import Schema, ValidationError, fields, post_load, validates_schema
from marshmallow.validate import Length, NoneOf, OneOf, Range

from callboard.common import limits, schemas
from callboard.common.decoding import decode
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.schemas import Flag, Number, Text
from callboard.formats.autograders.grades import Visibility
from callboard.formats.autograders.spec import Compare, Counts, Format, JudgedTest, NoResults
from callboard.protocol.abilities import labels_field
from callboard.protocol.stages import StageSchema

MANIFEST = "callboard.toml"
STAGE_KEYS = ("image", "timeout", "memory", "processes", "disk", "networking", "cpuset_cpus", "env")
_TEST_KEYS = ("timeout", "memory", "processes", "disk", "env")

_COUNTS = OneOf([each.value for each in Counts])
_WEIGHT = Range(0, limits.POINTS)
_MAXIMUM = Range(0, limits.POINTS, min_inclusive=False)


def _inside_the_job(name: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.name or not name.isprintable():
        raise ValidationError("Must be a path inside the submission, such as src/main.c.")


class _RelativePath(Text):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        name = super()._deserialize(value, attr, data, **kwargs)
        _inside_the_job(name)
        return str(PurePosixPath(name))


class _Command(fields.Field[list[str]]):
    """A line for the shell, or a list of words."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list[str]:
        if isinstance(value, str) and value.strip():
            return ["/bin/sh", "-ec", value]
        if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            return value
        raise ValidationError("Must be a command, or a list of its words.")


class _Due(fields.Field[str]):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        try:
            due = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        except (TypeError, ValueError):
            due = None
        if due is None or due.tzinfo is None:
            raise ValidationError("Must be a time with its offset: 2026-03-01T23:59:00-06:00.")
        return due.isoformat()


def _stage_fields(*names: str) -> dict[str, fields.Field[Any]]:
    """As a stage checks them, but all optional."""
    known = StageSchema(only=names).fields
    for field in known.values():
        field.required = False
    return dict(known)


class _Stage(Schema.from_dict(_stage_fields(*STAGE_KEYS))):  # type: ignore[misc]
    entrypoint = _Command(data_key="run", required=True)


class _ExitCode(fields.Field[int | None]):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> int | None:
        if value == "any":
            return None
        if type(value) is int and 0 <= value <= 255:
            return value
        raise ValidationError('Must be from 0 to 255, or "any".')


def _one_line(name: str) -> None:
    if not name.strip() or any(unicodedata.category(it) in ("Cc", "Zl", "Zp") for it in name):
        raise ValidationError("Must be one line of text.")


def _provide() -> fields.List[str]:
    return fields.List(_RelativePath(), validate=Length(max=limits.EXPECTED_FILES))


class _Test(Schema.from_dict(_stage_fields(*_TEST_KEYS))):  # type: ignore[misc]
    name = Text(required=True, max_length=limits.TEST_NAME_LENGTH, validate=_one_line)
    run = _Command(required=True)
    stdin = fields.String()
    stdin_file = _RelativePath()
    stdout = fields.String()
    stdout_file = _RelativePath()
    compare = fields.Enum(Compare, by_value=True)
    tolerance = Number(validate=Range(0))
    exit_code = _ExitCode()
    points = Number(validate=_WEIGHT)
    visibility = fields.Enum(Visibility, by_value=True)
    provide = _provide()

    @validates_schema
    def _check(self, test: Json, **_: Any) -> None:
        for stream in ("stdin", "stdout"):
            if stream in test and f"{stream}_file" in test:
                raise ValidationError(f"Give {stream} or {stream}_file, not both.")
        if "tolerance" in test and test.get("compare") is not Compare.NUMERIC:
            raise ValidationError('Is for compare = "numeric".', "tolerance")
        if test.keys().isdisjoint(("stdout", "stdout_file")):
            if "compare" in test:
                raise ValidationError("Needs stdout or stdout_file.", "compare")
            if test.get("exit_code", 0) is None:
                raise ValidationError("Nothing could fail it: give stdout, or an exit_code.")

    @post_load(pass_original=True)
    def _as_test(self, test: Json, written: Json, **_: Any) -> JudgedTest:
        settings = {key: test.pop(key) for key in _TEST_KEYS if key in test}
        if "env" in settings:
            settings["env"] = {name: str(value) for name, value in settings["env"].items()}
        run = written["run"]
        test["run"] = run if isinstance(run, str) else shlex.join(run)
        return JudgedTest(**test, settings=settings)


class _Results(Schema):
    format = fields.Enum(
        Format,
        by_value=True,
        required=True,
        validate=NoneOf([Format.TESTS], error="Use [[tests]]."),
    )
    file = _RelativePath()
    weights = fields.Dict(keys=Text(), values=Number(validate=_WEIGHT))
    hidden = fields.List(Text())


class OverridesSchema(Schema.from_dict(_stage_fields("image", "memory"))):  # type: ignore[misc]
    """What may be set without editing the autograder."""

    max_score = fields.Float(validate=_MAXIMUM)
    due = _Due(metadata={"description": "ISO 8601, with an offset."})
    counts = Text(validate=_COUNTS)
    timeout = fields.Float(validate=Range(0, limits.STAGE_SECONDS, min_inclusive=False))


class _Manifest(Schema.from_dict(_stage_fields(*STAGE_KEYS))):  # type: ignore[misc]
    name = Text(max_length=limits.NAME_LENGTH)
    max_score = Number(validate=_MAXIMUM)
    due = _Due()
    counts = Text(validate=_COUNTS)
    files = fields.List(_RelativePath(), validate=Length(max=limits.EXPECTED_FILES))
    labels = labels_field()
    no_results = Text(validate=OneOf([each.value for each in NoResults]))
    partial_credit = schemas.Flag()
    stages = fields.List(fields.Nested(_Stage), validate=Length(1, limits.STAGES))
    results = fields.Nested(_Results)
    tests = fields.List(fields.Nested(_Test), validate=Length(1, limits.TESTS))
    as_student = Flag()
    provide = _provide()


def read_manifest(data: bytes) -> Json:
    text = decode(data, MANIFEST).replace("\r\n", "\n").replace("\r", "\n")
    try:
        manifest: Json = schemas.load(_Manifest(), tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        curly = "; it has curly quotes, where TOML needs straight ones" * ("\u201c" in text)
        raise Invalid(f"{MANIFEST} is not valid TOML: {error}{curly}") from None
    except Invalid as error:
        raise Invalid(f"{MANIFEST}: {error}") from None
    return manifest
