"""Options that commands share."""

import dataclasses
import functools
import json
import math
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from callboard.common.errors import Invalid
from callboard.settings import Settings, flag, variable

Command = Callable[..., Any]

LOG_SETTINGS = ("log_level", "log_format")
SERVER_SETTINGS = tuple(each.name for each in dataclasses.fields(Settings) if each.name != "url")

SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Don't ask for confirmation.")


def limit_option(default: int | None = None) -> Callable[[Command], Command]:
    """For a listing that starts with the newest. Its value is fit for `islice`."""
    return click.option(
        "--limit",
        type=click.IntRange(1),
        default=default,
        show_default=True,
        callback=lambda _context, _option, limit: limit and min(limit, sys.maxsize),
        metavar="N",
        help="Only the newest N.",
    )


def expires_option(default: str, most_seconds: int) -> Callable[[Command], Command]:
    """Its value is in seconds."""

    def parse(_: click.Context, __: click.Parameter, text: str) -> float:
        found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([a-z]*)", text)
        seconds = float(found[1]) * SECONDS_IN.get(found[2] or "s", 0) if found else 0
        if not 1 <= seconds <= most_seconds:
            most = most_seconds // SECONDS_IN["d"]
            raise click.BadParameter(f"give a time from 1s to {most}d, such as 30m, 12h or 90d")
        return seconds

    return click.option(
        "--expires",
        default=default,
        show_default=True,
        metavar="TIME",
        callback=parse,
        help="How long it works, such as 30m or 90d.",
    )


def with_settings(*names: str, required: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each named setting, and the checked `Settings` as first argument.

    A flag is written to its variable, so the processes that the command starts inherit it.
    """
    known = {setting.name: setting for setting in dataclasses.fields(Settings)}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_checked_settings(**arguments: Any) -> Any:
            for name in names:
                if (value := arguments.pop(name)) is not None:
                    os.environ[variable(name)] = value
            try:
                settings = Settings.from_env()
                for name in required:
                    settings.require(name)
            except Invalid as error:
                raise WrongCall(str(error)) from None
            return command(settings, **arguments)

        decorated: Command = with_checked_settings
        for name in reversed(names):
            setting = known[name]
            default = f"; default: {setting.default}" if setting.default else ""
            help_text = f"{setting.metadata['help']}  [{variable(name)}{default}]"
            decorated = click.option(flag(name), name, metavar="VALUE", help=help_text)(decorated)
        return decorated

    return decorate


def with_client(command: Command) -> Command:
    """Give a command `--url`, `--token` and `--ca-file`, and a `Client` as first argument."""

    @with_settings("url", "token", "ca_file", required=("token",))
    @functools.wraps(command)
    def with_open_client(settings: Settings, **arguments: Any) -> Any:
        # Not at the top: `callboard web` must not load urllib3 before gevent patches ssl.
        from callboard.client import Client

        with Client(settings.url, settings.token) as client:
            return command(client, **arguments)

    return with_open_client


class WrongCall(click.ClickException):
    """Exit status 2, in one line."""

    exit_code = 2


def confirm(question: str, *, by_typing: str | None = None) -> None:
    """Goes on after a yes or, for what can't be undone, once the user has typed its name."""
    try:
        if by_typing is None:
            agreed = click.confirm(question, err=True)
        else:
            typed = click.prompt(f"{question} Type {by_typing} to go on", err=True)
            agreed = typed.strip() == by_typing
    except click.Abort:  # also when a script gives no answer
        raise click.ClickException("nothing was changed; --yes goes on unasked") from None
    if not agreed:
        raise click.ClickException("nothing was changed")


def size(text: str) -> int:
    """The type of an option that takes bytes as `512m` or `2g`."""
    from callboard.protocol.stages import parse_size  # slow to import

    return parse_size(text)


def parse_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """The callback of a repeatable `K=V` option."""
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        parsed[key] = value
    return parsed


class Seconds(click.FloatRange):
    """A range alone lets `nan` through, since that is neither below nor above it."""

    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):
            self.fail(f"{value!r} is not a number of seconds.", param, ctx)
        return seconds


class JsonFile(click.File):
    """The JSON in a file, or in standard input for `-`."""

    def __init__(self) -> None:
        super().__init__("rb")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from callboard.common.decoding import decode

        try:
            return json.loads(decode(super().convert(value, param, ctx).read(), value))
        except (ValueError, RecursionError) as error:
            raise WrongCall(f"{value} is not valid JSON: {error}") from None
