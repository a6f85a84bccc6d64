"""One command for each role of the `Procfile`."""

import contextlib
from pathlib import Path

import click

from callboard.cli.options import LOG_SETTINGS, SERVER_SETTINGS, WrongCall, with_settings
from callboard.common.errors import Invalid
from callboard.fleet import discovery_script
from callboard.local.database_setup import prepare_database
from callboard.processes import ports
from callboard.processes.interrupts import raise_on_stop_signals
from callboard.processes.tls import KeyPair
from callboard.settings import DEFAULT_PORT, Settings, logs

host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
)
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="The port to listen on; 0 picks a free one.",
)
courses_option = click.option(
    "--courses",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Broadway courses file. Tokens that have left the file are revoked; courses stay.",
)
_pem_file = click.Path(exists=True, dir_okay=False, path_type=Path)
cert_option = click.option(
    "--cert",
    type=_pem_file,
    help="A PEM certificate, with its chain. It is reread when it changes.",
)
key_option = click.option("--key", type=_pem_file, help="Its key, unless that is in the same file.")


@click.command()
@host_option
@port_option
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="How many processes answer requests. One for each core is plenty.",
)
@courses_option
@cert_option
@key_option
@with_settings(*SERVER_SETTINGS, required=("mongodb_url", "broker_url", "token", "cluster_token"))
def web(
    settings: Settings,
    host: str,
    port: int,
    processes: int,
    courses: Path | None,
    cert: Path | None,
    key: Path | None,
) -> None:
    """Serve the API. It holds no record, so run as many as you need.

    \b
    Example:
      callboard web --host 0.0.0.0 --port 1470 --processes 4
    """
    from web.server import serve

    logs.configure("web", settings)
    if courses:
        prepare_database(settings, courses)
    serve(ports.bind(host, port), processes, key_pair(cert, key))


@click.command()
@click.option("--beat", is_flag=True, help="Do beat's work too, which saves a process.")
@with_settings(*SERVER_SETTINGS, required=("mongodb_url", "broker_url"))
def control(settings: Settings, beat: bool) -> None:
    """Run the sweeps, finish deploys and take submissions from Celery. Two are harmless.

    \b
    Example:
      callboard control --log-format json
    """
    from tasks.control import main

    check_scripts(settings)
    main(settings, with_beat=beat)


@click.command()
@with_settings(
    "broker_url", "ca_file", "heartbeat_interval", *LOG_SETTINGS, required=("broker_url",)
)
def beat(settings: Settings) -> None:
    """Tell control when to sweep. Two are harmless.

    \b
    Example:
      callboard beat --broker-url redis://127.0.0.1:6379
    """
    from tasks.beat import main

    raise_on_stop_signals()  # the first process of a container would otherwise ignore SIGTERM
    with contextlib.suppress(KeyboardInterrupt):
        main(settings)


def key_pair(cert: Path | None, key: Path | None) -> KeyPair | None:
    if key and not cert:
        raise WrongCall("--key needs --cert")
    # Not resolved: certbot renews by moving a link.
    return KeyPair(cert.absolute(), (key or cert).absolute()) if cert else None


def check_scripts(settings: Settings) -> None:
    """Not with the other settings: only control's host needs to have the scripts."""
    try:
        if settings.discovery_script:
            discovery_script.command_for(settings.discovery_script)
        if settings.scale_script:
            discovery_script.command_for(settings.scale_script, "scale")
    except Invalid as error:
        raise WrongCall(str(error)) from None
    if settings.scale_min_slots > settings.scale_max_slots:
        raise WrongCall("--scale-min-slots is above --scale-max-slots")
