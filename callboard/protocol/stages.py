"""One step of a job: what to run, in which image, within which limits."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Required, Self, TypedDict

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validates_schema
from marshmallow.validate import Length, Range, Regexp

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.schemas import Flag, Number, Text

HOST_IMAGE = "host"

# What a stage can need and a worker can offer.
BUBBLEWRAP = "bubblewrap"
DOCKER = "docker"
NETWORK = "network"
PRIVILEGED = "privileged"
QUOTAS = "quotas"  # `processes` and `disk` in a container, which Broadway's graders don't know

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_CPU_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


class StageConfig(TypedDict, total=False):
    """A stage as staff wrote it, and as it is stored and sent. `Stage` has the defaults."""

    image: Required[str]  # a container image, or "host"
    env: Json
    entrypoint: list[str]
    networking: bool
    privileged: bool
    hostname: str
    timeout: int | float  # in seconds; with `int`, a whole number is read back as one
    memory: str  # a size such as `512m`, like `disk`
    cpuset_cpus: str
    logs: bool  # whether its output is kept
    processes: int
    disk: str


@dataclass(frozen=True)
class Stage:
    image: str
    env: Json = field(default_factory=dict)
    entrypoint: tuple[str, ...] = ()  # empty: the image's own
    networking: bool = False
    privileged: bool = False
    hostname: str = "container"
    timeout: float = 30
    memory: str = "2g"
    cpuset_cpus: str = ""  # empty: all
    logs: bool = True
    processes: int = 512
    disk: str = "1g"

    @classmethod
    def from_config(cls, config: StageConfig) -> Self:
        """The stage with its defaults filled in. Raises `Invalid`."""
        given = schemas.load(_SCHEMA, config)
        given["entrypoint"] = tuple(given.get("entrypoint", ()))
        given.setdefault("networking", given["image"] != HOST_IMAGE)
        return cls(**given)

    @classmethod
    def from_sent(cls, sent: StageConfig) -> Self:
        """As `from_config`, but keys that it doesn't know are ignored: a later release's."""
        return cls.from_config(schemas.load(_LENIENT_SCHEMA, sent))

    @property
    def runner(self) -> str:
        return BUBBLEWRAP if self.image == HOST_IMAGE else DOCKER

    @property
    def needs(self) -> set[str]:
        return _needs(self.image, self.networking, self.privileged)

    @property
    def memory_bytes(self) -> int:
        return parse_size(self.memory)

    @property
    def disk_bytes(self) -> int:
        return parse_size(self.disk)

    @property
    def cpus(self) -> set[int]:
        return parse_cpus(self.cpuset_cpus)

    @property
    def variables(self) -> list[str]:
        """`NAME=value`, spelled as Broadway's graders do, so that every grader gives the same."""
        return [f"{name}={value}" for name, value in self.env.items() if value is not None]


def needs(stages: Iterable[StageConfig]) -> set[str]:
    """What a worker must offer to run all of these stages."""
    needed: set[str] = set()
    for stage in stages:
        needed |= _needs(stage["image"], stage.get("networking"), stage.get("privileged"))
        if stage["image"] != HOST_IMAGE and stage.keys() & {"processes", "disk"}:
            needed.add(QUOTAS)
    return needed


def _needs(image: str, networking: bool | None, privileged: bool | None) -> set[str]:
    if image == HOST_IMAGE:
        return {BUBBLEWRAP, NETWORK} if networking else {BUBBLEWRAP}
    return {DOCKER, PRIVILEGED} if privileged else {DOCKER}


def parse_size(text: str) -> int:
    """Bytes, from Docker's spelling: `512m`, `1.5g`, `2GiB`."""
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError("Must be a size such as 512m or 2g.")
    return int(float(match[1]) * (1 << 10 * "bkmgt".index((match[2] or "b").lower())))


def parse_cpus(text: str) -> set[int]:
    cpus: set[int] = set()
    for part in text.split(",") if text else []:
        match = _CPU_RANGE.fullmatch(part.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) < limits.STAGE_CPUS:
            raise ValueError("Must list CPUs such as 0-3 or 0,2.")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return cpus


def _parsed_by(parse: Callable[[str], Any], *checks: Range) -> Callable[[str], None]:
    def validate(text: str) -> None:
        try:
            value = parse(text)
        except ValueError as error:
            raise ValidationError(str(error)) from None
        for check in checks:
            check(value)

    return validate


def _size(least: int) -> Text:
    spelled = f"{limits.spell_bytes(least)} to {limits.STAGE_SIZE_BYTES // limits.GIB} GiB"
    bounds = Range(least, limits.STAGE_SIZE_BYTES, error=f"Must be from {spelled}.")
    return Text(validate=_parsed_by(parse_size, bounds))


class StageSchema(Schema):
    """A stage as staff write it. It gains no defaults: Broadway's graders get it unchanged."""

    image = Text(required=True, validate=Length(min=1))
    env = fields.Dict(keys=fields.String())
    entrypoint = fields.List(Text(max_length=limits.STAGE_VALUE_BYTES))
    networking = Flag()
    privileged = Flag()
    hostname = Text(
        validate=Regexp(r"[!-~]{0,64}\Z", error="Must be at most 64 ASCII characters, no spaces.")
    )
    timeout = Number(validate=Range(0, limits.STAGE_SECONDS, min_inclusive=False))
    memory = _size(limits.STAGE_LEAST_MEMORY_BYTES)
    cpuset_cpus = Text(validate=_parsed_by(parse_cpus))
    logs = Flag()
    processes = fields.Integer(strict=True, validate=Range(1, limits.STAGE_PROCESSES))
    disk = _size(limits.MIB)

    @validates_schema
    def _check_host_stage(self, stage: StageConfig, **_: Any) -> None:
        if stage["image"] != HOST_IMAGE:
            return
        if not stage.get("entrypoint"):
            raise ValidationError('A stage on the image "host" needs one.', "entrypoint")
        if stage.get("privileged"):
            raise ValidationError('A stage on the image "host" can\'t be.', "privileged")


_SCHEMA = StageSchema()
_LENIENT_SCHEMA = StageSchema(unknown=EXCLUDE)
