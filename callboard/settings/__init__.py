"""Settings: `CALLBOARD_*` variables, each with a matching flag, checked at start-up."""

import dataclasses
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import SplitResult, urlsplit

import environs
from marshmallow.validate import OneOf, Range, Regexp

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.settings import broker
from callboard.settings.git_sources import parse_credentials, parse_sources
from callboard.settings.webhook_addresses import parse_allow_list

DEFAULT_PORT = 1470


def _setting(
    default: Any,
    help: str,
    parser: str = "str",
    check: Callable[[Any], Any] | None = None,
    *,
    secret: bool = False,
    heading: str | None = None,
) -> Any:
    """`parser` names a method of `environs.Env`. `heading` starts a table in the manual."""
    metadata = {"help": help, "parser": parser, "check": check, "heading": heading}
    return field(default=default, metadata=metadata, repr=not secret)


def _url(*schemes: str) -> Regexp:
    starts = [f"{scheme}://" for scheme in schemes]
    pattern = "|".join(start.replace("+", r"\+") + "." for start in starts)
    return Regexp(pattern, error="Must start with " + " or ".join(starts))


def _parts(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:  # its text may quote a piece of the password
        raise environs.ValidationError(
            "Its host or port is malformed. In a password, write / ? # as %2F %3F %23."
        ) from None
    return parts


def _api_url(url: str) -> None:
    _parts(_url("http", "https")(url))


def _issuer_url(url: str) -> None:
    parts = _parts(_url("https", "http")(url))
    if parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise environs.ValidationError("Must start with https://, unless it is on this machine.")


def _broker_url(url: str) -> None:
    parts = _parts(_url("redis", "rediss", "redis+socket")(url))
    if parts.scheme != "redis+socket" and not re.fullmatch(r"/*[0-9]*", parts.path):
        raise environs.ValidationError("Its path must be the number of a database, as in /0.")
    try:
        broker.verified(url)
    except Invalid as error:
        raise environs.ValidationError(str(error)) from None


def _certificates(name: str) -> str:
    """The file's absolute path, since a worker changes its folder."""
    try:
        with Path(name).open("rb") as file:
            if b"-----BEGIN CERTIFICATE-----" not in file.read(limits.MIB):
                raise environs.EnvError("Must be a file of PEM certificates.")
    except OSError as error:
        raise environs.EnvError(f"{error.strerror}.") from None
    return str(Path(name).absolute())


TOKEN_FORM = Regexp(r"[!-~]+\Z", error="Must be printable ASCII with no spaces.")


class CooldownRange(NamedTuple):
    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            low, high = map(float, re.split(r"\s*,\s*|\s+", text.strip().strip("[] ")))
        except ValueError:
            raise environs.EnvError("Must be two numbers of seconds, as in 10,600.") from None
        if not 0 < low <= high <= 86_400:
            raise environs.EnvError("Must be LO,HI with 0 < LO <= HI <= 86400.")
        return cls(low, high)

    def __str__(self) -> str:
        return f"{self.low:g},{self.high:g}"


@dataclass(frozen=True)
class Settings:
    url: str = _setting(
        f"http://127.0.0.1:{DEFAULT_PORT}",
        "The API's address.",
        check=_api_url,
        heading="Addresses and tokens",
    )
    token: str | None = _setting(
        None,
        "The token to call with. For web and control, the operator's, which `up` makes if unset.",
        check=TOKEN_FORM,
        secret=True,
    )
    cluster_token: str | None = _setting(
        None, "The workers' token. `up` makes one.", check=TOKEN_FORM, secret=True
    )
    mongodb_url: str | None = _setting(
        None,
        "MongoDB's address, as `mongodb://` or `mongodb+srv://`. The database is `callboard` "
        "unless it names one. Unset, `up` starts its own.",
        check=_url("mongodb", "mongodb+srv"),
        secret=True,
    )
    broker_url: str | None = _setting(
        None,
        "Redis's address, as `redis://`, `redis+socket://` or `rediss://`, which checks the "
        "certificate and the host's name. Percent-encode a password. Unset, `up` starts its own.",
        check=_broker_url,
        secret=True,
    )
    worker_broker_url: str | None = _setting(
        None,
        "The address of Redis that web hands to workers, with their own Redis user. Unset, they "
        "are handed web's. A worker that has it set uses it in place of what it is handed.",
        check=_broker_url,
        secret=True,
    )
    redis_admin_url: str | None = _setting(
        None,
        "For web and control, the address of Redis as its user `admin`. With it, each machine "
        "that joined with a code has a user of its own, and removing the machine cuts it off. `up "
        "--public` sets it.",
        check=_broker_url,
        secret=True,
    )
    public_url: str | None = _setting(
        None,
        "The `https://` address that web puts in join lines, sign-in links and the sign-on's "
        "redirect, and gives to an LMS. Unset, the one by which web was called. `up --public` "
        "sets it.",
        check=lambda url: _parts(_url("https")(url)),
    )
    ca_file: str | None = _setting(
        None,
        "A PEM file of authorities that this host trusts for the API and Redis, besides the "
        "system's.",
        "certificates",
    )

    heartbeat_interval: float = _setting(
        10.0,
        "Seconds between heartbeats. A worker that misses two is dead. Shorter finds a dead "
        "worker sooner, and mistakes a busy one for dead more easily.",
        "float",
        Range(0.1, 3600),
        heading="Workers and jobs",
    )
    max_attempts: int = _setting(
        3,
        "How often a job is tried when hosts fail it. It may run that often, but one result "
        "counts.",
        "int",
        Range(1, 100),
    )
    pull_allowance: float = _setting(
        600.0,
        "Seconds that an attempt may take beyond its stages' time-outs, to pull images and "
        "fetch files, before it is taken back from a live worker.",
        "float",
        Range(1, 86_400),
    )
    drain_deadline: float = _setting(
        300.0,
        "Seconds that a leaving worker gives its running jobs before it hands them back.",
        "float",
        Range(0, limits.DRAIN_SECONDS),
    )
    cooldown_range: CooldownRange = _setting(  # noqa: RUF009
        CooldownRange(10, 600),
        "`LO,HI`, `LO HI` or `[LO,HI]`: a worker gets no work for LO seconds after a failure, and "
        "twice as long after each further one, up to HI, which is at most a day.",
        "cooldown_range",
    )
    min_free_disk: int = _setting(
        512,
        "MiB of free disk below which a worker takes no work. 0 turns the check off.",
        "int",
        Range(0, 2**40),
    )

    predict_timeout: float = _setting(
        30.0,
        "Seconds that a prediction may take, waiting included, unless it asks for another limit.",
        "float",
        Range(0.001, limits.PREDICT_SECONDS),
        heading="Models",
    )
    predict_queue: int = _setting(
        512,
        "How many predictions may wait for one model. More absorbs bursts; fewer answers 429 "
        "sooner.",
        "int",
        Range(1, 100_000),
    )
    model_sources: str = _setting(
        "",
        "URL prefixes, separated by commas, from which ML Commons clients may register models. "
        "A host may begin with `*.`. With none, registering by URL or name is off.",
        check=Regexp(
            r"[\s,]*(https?://[^\s,@?#/][^\s,@?#]*([\s,]+|\Z))*\Z",
            error="Must be http:// or https:// URLs, separated by commas.",
        ),
    )

    discovery_script: str | None = _setting(
        None,
        "A command that control runs, which prints the hosts that may work, one `host[:slots]` a "
        "line.",
        heading="Discovery and scaling",
    )
    target_wait: float = _setting(
        60.0,
        "Seconds within which a waiting job should start. The wanted slots follow from it.",
        "float",
        Range(0.1, 86_400),
    )
    scale_script: str | None = _setting(
        None, "A command that control tells the wanted slots, and that starts and removes workers."
    )
    scale_min_slots: int = _setting(
        1,
        "The fewest slots that the scale script is asked for, in the whole fleet.",
        "int",
        Range(0, limits.FLEET_SLOTS),
    )
    scale_max_slots: int = _setting(
        64,
        "The most slots that the scale script is asked for, in the whole fleet.",
        "int",
        Range(0, limits.FLEET_SLOTS),
    )
    scale_down_after: float = _setting(
        300.0,
        "Seconds for which fewer slots must be wanted before the scale script's idle workers "
        "drain.",
        "float",
        Range(0, 86_400),
    )

    webhook_hosts: str | None = _setting(
        None,
        "The hosts that webhooks may go to, separated by commas: `lms.example.edu`, "
        "`*.example.edu:8443` or `10.1.0.0/16`. Any course's staff can make control post to them. "
        "Unset, no webhook is sent.",
        check=parse_allow_list,
        heading="Webhooks and git",
    )
    git_sources: str | None = _setting(
        None,
        "URL prefixes, separated by commas, of the repositories that students may hand in from, "
        "such as `https://git.example.edu/{course}/` or `cs101=https://github.com/our-cs101/`. "
        "With none, git is off.",
        check=parse_sources,
    )
    git_credentials: str | None = _setting(
        None,
        "The logins with which control reads those repositories, such as "
        "`https://USER:TOKEN@git.example.edu/`.",
        check=parse_credentials,
        secret=True,
    )

    oidc_issuer: str | None = _setting(
        None,
        "The issuer of the campus's OpenID Connect sign-on, as an `https://` address.",
        check=_issuer_url,
        heading="Campus sign-on",
    )
    oidc_client_id: str | None = _setting(None, "Callboard's client id at that issuer.")
    oidc_client_secret: str | None = _setting(
        None, "Callboard's client secret at that issuer. Unset, it is a public client.", secret=True
    )
    oidc_claim: str | None = _setting(
        None,
        "A claim that holds a person's id or address on rosters, and that they can't choose. "
        "Unset, their verified email address is used.",
    )
    oidc_scopes: str = _setting(
        "email profile", "The scopes to ask for besides `openid`, separated by spaces."
    )

    log_retention_days: int | None = _setting(
        None,
        "Days for which control keeps jobs' logs. Unset, for ever.",
        "int",
        Range(1, 36_500),
        heading="Retention and logging",
    )
    file_retention_days: int | None = _setting(
        None,
        "Days for which control keeps a submitted file after it was last graded. Unset, for ever.",
        "int",
        Range(1, 36_500),
    )
    log_level: str = _setting(
        "info",
        "The least level that is logged.",
        check=OneOf(["debug", "info", "warning", "error"]),
    )
    log_format: str = _setting(
        "text",
        "The form of the lines on stderr. Text is key=value pairs.",
        check=OneOf(["text", "json"]),
    )

    @classmethod
    def from_env(cls) -> Self:
        env = environs.Env()
        env.add_parser("cooldown_range", lambda text, **_: CooldownRange.parse(text))
        env.add_parser("certificates", lambda text, **_: _certificates(text))
        values = {}
        for setting in dataclasses.fields(cls):
            name = variable(setting.name)
            if not env.str(name, ""):
                continue
            parse = getattr(env, setting.metadata["parser"])
            try:
                values[setting.name] = parse(name, validate=setting.metadata["check"])
            except environs.EnvValidationError as error:
                reasons = " ".join(map(str, error.error_messages or [str(error)]))
                raise Invalid(f"{name} ({flag(setting.name)}) is wrong: {reasons}") from None
        if ("oidc_issuer" in values) != ("oidc_client_id" in values):
            raise Invalid(f"set both {variable('oidc_issuer')} and {variable('oidc_client_id')}")
        return cls(**values)

    def require(self, name: str) -> str:
        """A setting that has no default, and that the caller can't do without."""
        value: str | None = getattr(self, name)
        if value is None:
            raise Invalid(
                f"set {variable(name)} or pass {flag(name)}; "
                "`callboard up` writes it to the file `env` in its folder"
                + (", and a student makes one on their page" if name == "token" else "")
            )
        return value

    @property
    def broker(self) -> str:
        """Redis's address, as this process connects to it."""
        return broker.verified(self.require("broker_url"), self.ca_file)

    @property
    def workers_broker(self) -> str:
        """Redis's address, as workers are handed it."""
        return self.worker_broker_url or self.require("broker_url")

    @property
    def interval(self) -> timedelta:
        return timedelta(seconds=self.heartbeat_interval)


def variable(name: str) -> str:
    return f"CALLBOARD_{name.upper()}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def environment_without_secrets() -> dict[str, str]:
    """For a child process that has no use for our tokens and servers' addresses."""
    secrets = {variable(each.name) for each in dataclasses.fields(Settings) if not each.repr}
    return {name: value for name, value in os.environ.items() if name not in secrets}
