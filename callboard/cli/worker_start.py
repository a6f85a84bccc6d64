"""`worker start` and `worker join`: the commands that make this machine a worker."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import click

from callboard.cli.options import LOG_SETTINGS, Command, WrongCall, parse_pairs, size, with_settings
from callboard.common import limits
from callboard.common.errors import Invalid, WorkerRemoved
from callboard.common.text import checked_name
from callboard.settings import Settings, flag
from workers import joining, service
from workers.host import Host

_SETTINGS = ("ca_file", "drain_deadline", "min_free_disk", *LOG_SETTINGS)
# All but `--dir` are passed on to `Host` by name.
_HOST_OPTIONS = [
    click.option(
        "--dir",
        "directory",
        type=click.Path(file_okay=False, path_type=Path),
        help="Its own folder.  [default: ~/.local/state/callboard/workers/ID]",
    ),
    click.option(
        "--slots",
        type=click.IntRange(0, limits.SLOTS),
        help="Jobs at a time; 0 only serves models.  [default: one for each core]",
    ),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="K=V",
        callback=parse_pairs,
        help="A label that assignments and models can require; repeatable.",
    ),
    click.option(
        "--model-memory",
        type=size,
        metavar="SIZE",
        help="Memory for replicas, such as 8g.  [default: all of this machine's]",
    ),
    click.option(
        "--hostname",
        help="The name that staff see, and that discovery matches.  [default: this machine's]",
    ),
    click.option(
        "--allow-network", is_flag=True, help="Run `host` stages that ask for the network."
    ),
    click.option("--allow-privileged", is_flag=True, help="Run privileged containers."),
    click.option(
        "--offline-installs",
        is_flag=True,
        help="Install autograders' and models' requirements.txt without the network.",
    ),
]


def _host_options(command: Command) -> Command:
    for option in reversed(_HOST_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("worker_id", metavar="[ID]", required=False)
@_host_options
@with_settings("url", "cluster_token", *_SETTINGS)
def start(settings: Settings, worker_id: str | None, directory: Path | None, **host: Any) -> None:
    """Work until stopped, with the credential from `worker join`, or else the cluster token.

    ID is by default the one that it joined as, or this machine's name. SIGTERM lets running jobs
    finish first. Ctrl-C, or a second SIGTERM, hands them back at once.

    \b
    Example:
      callboard worker start lab-07 --slots 4 --label gpu=true
    """
    name = _name(worker_id)
    directory = (directory or joining.folder_for(name)).absolute()
    if enrolment := joining.read(directory):
        settings = joining.settings_for(settings, enrolment, directory)
        name = worker_id or enrolment.id
    try:
        settings.require("cluster_token")
    except Invalid as error:
        raise WrongCall(f"{error}. Or join with a line from `callboard worker invite`") from None
    _work(settings, name, directory, **host)


@click.command()
@click.argument("server", metavar="URL")
@click.argument("code", required=False)
@click.option(
    "--id",
    "worker_id",
    help="Its id in the fleet.  [default: this machine's name, with a suffix if that is taken]",
)
@click.option(
    "--install",
    is_flag=True,
    help="As root: make it a systemd service with its folder in /var/lib/callboard, and start it.",
)
@_host_options
@with_settings(*_SETTINGS)
def join(
    settings: Settings,
    server: str,
    code: str | None,
    worker_id: str | None,
    install: bool,
    directory: Path | None,
    **host: Any,
) -> None:
    """Trade a code from `worker invite` for this machine's own credential, and work.

    The server is checked against the code's fingerprint before any secret is sent. The folder
    keeps the credential, so run again, or as `worker start`, it needs no code.

    \b
    Example:
      callboard worker join https://callboard.example.edu:1470 CODE --slots 4
    """
    name = _name(worker_id)
    directory = (directory or (service.FOLDER if install else joining.folder_for(name))).absolute()
    if install:
        service.prepare(directory)  # before a use of the code is spent
    enrolment = joining.join(settings, directory, server, code, name, exact=bool(worker_id))
    click.echo(f"This machine is worker {enrolment.id} of {enrolment.url}.")
    if install:
        if enrolment.authority:  # the folder has it, and the service may not reach this shell's
            settings = dataclasses.replace(settings, ca_file=None)
        arguments = [enrolment.id, "--dir", str(directory), *_flags(settings, host)]
        click.echo(service.install(arguments, directory, settings.drain_deadline))
    else:
        _work(joining.settings_for(settings, enrolment, directory), enrolment.id, directory, **host)


def _name(worker_id: str | None) -> str:
    short_name = os.uname().nodename.partition(".")[0]
    return checked_name("worker id", short_name if worker_id is None else worker_id)


def _work(
    settings: Settings,
    worker_id: str,
    directory: Path,
    slots: int | None,
    hostname: str | None,
    **options: Any,
) -> None:
    from workers import agent

    slots = (os.cpu_count() or 1) if slots is None else slots
    host = Host(worker_id, directory, slots, hostname=hostname or os.uname().nodename, **options)
    try:
        agent.main(settings, host)
    except WorkerRemoved as error:
        raise WrongCall(str(error)) from None  # with this status, systemd does not restart it


def _flags(settings: Settings, host: dict[str, Any]) -> list[str]:
    """Those that make `worker start` do as this command was told."""
    defaults = Settings()
    given = {
        flag(name): value
        for name in _SETTINGS
        if (value := getattr(settings, name)) != getattr(defaults, name)
    }
    given |= {each.opts[0]: host[each.name] for each in start.params if each.name in host}
    flags = []
    for name, value in given.items():
        if isinstance(value, dict):
            flags += [f"{name}={key}={each}" for key, each in value.items()]
        elif isinstance(value, tuple):
            flags += [f"{name}={each}" for each in value]
        elif value is not None and value is not False:
            flags.append(name if value is True else f"{name}={value}")
    return flags
