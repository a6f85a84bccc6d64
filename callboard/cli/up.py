import contextlib
import ipaddress
import re
import shlex
import time
from pathlib import Path

import click

from callboard.cli.options import SERVER_SETTINGS, WrongCall, with_settings
from callboard.cli.roles import (
    cert_option,
    check_scripts,
    courses_option,
    key_option,
    key_pair,
    port_option,
)
from callboard.common import limits
from callboard.local import folder as data_folder
from callboard.local.disk import Disk
from callboard.local.system import System
from callboard.processes.interrupts import raise_on_stop_signals
from callboard.settings import Settings, logs

_TEND_SECONDS = 0.1
_DRAIN_SECONDS = 3  # on stopping, workers hand their jobs back well before they would be killed
_HOST_NAME = re.compile(r"(?!-)[-\w]{1,63}(\.[-\w]{1,63})*", re.ASCII)


def _host_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is None or _HOST_NAME.fullmatch(name):
        if name == "0.0.0.0":
            raise click.BadParameter("give the address by which other machines reach this one")
        return name
    try:
        return str(ipaddress.IPv6Address(name.strip("[]")))
    except ValueError:
        raise click.BadParameter("give a host's name or address, with no scheme or port") from None


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".callboard",
    show_default=True,
    help="Where the data is kept.",
)
@click.option(
    "--public",
    metavar="HOST",
    callback=_host_name,
    help="Serve other machines, which reach this one as HOST: web on the port, and Redis on the "
    "next, both over TLS.",
)
@cert_option
@key_option
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1; all, if public]")
@port_option
@click.option(
    "--workers",
    type=click.IntRange(0, limits.LOCAL_WORKERS),
    default=1,
    show_default=True,
    help="How many workers to start, named local-1, local-2 and so on.",
)
@click.option(
    "--slots",
    type=click.IntRange(0, limits.SLOTS),
    help="Jobs that each worker runs at once.  [default: one for each core]",
)
@courses_option
@with_settings(*SERVER_SETTINGS)
def up(
    settings: Settings,
    folder: Path,
    public: str | None,
    cert: Path | None,
    key: Path | None,
    host: str | None,
    port: int,
    workers: int,
    slots: int | None,
    courses: Path | None,
) -> None:
    """Run the whole system on this machine, until Ctrl-C.

    It starts its own MongoDB and Redis unless their URLs are set, and makes the tokens that are
    not set. Once it is ready, the file `env` in its folder holds what other commands need.

    Ctrl-C or SIGTERM stops the workers first, which hand back their unfinished jobs, and then the
    rest. A second Ctrl-C does not wait.

    \b
    Example:
      callboard up --workers 2
      set -a; . .callboard/env; set +a      # in another shell
      callboard worker list
    """
    check_scripts(settings)
    pair = key_pair(cert, key)
    if pair and not public:
        raise WrongCall("--cert needs --public HOST")
    logs.configure("up", settings)
    raise_on_stop_signals()
    disk = Disk(folder)
    with (
        contextlib.suppress(KeyboardInterrupt),
        disk.explaining_failure(),
        data_folder.locked(folder),
    ):
        data_folder.remove_env_file(folder)  # one that a killed `up` left
        system: System
        if public:
            from callboard.local.public import PublicSystem  # its libraries take 15 MB

            system = PublicSystem(folder, public, pair, host=host, port=port)
        else:
            system = System(folder, host=host or "127.0.0.1", port=port)
        with system:
            system.start(courses)
            _start_workers(system, workers, slots)
            with data_folder.env_file(folder, system.env) as env_path:
                click.echo(
                    f"Callboard is ready at {system.public_url}. Ctrl-C stops it. To use it:"
                )
                click.echo(f"  set -a; . {shlex.quote(str(env_path.absolute()))}; set +a")
                if public:
                    click.echo(
                        "Then `callboard worker invite` prints the line that adds a machine."
                    )
                while True:
                    system.tend()
                    disk.warn_if_filled()
                    time.sleep(_TEND_SECONDS)


def _start_workers(system: System, count: int, slots: int | None) -> None:
    names = [f"local-{number}" for number in range(1, count + 1)]
    flags = ["--drain-deadline", _DRAIN_SECONDS, *([] if slots is None else ["--slots", slots])]
    for name in names:
        system.start_worker(name, *flags)
    system.wait_for_workers(*names)
