import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from callboard.cli.options import WrongCall, with_settings
from callboard.common.clock import utcnow
from callboard.local import folder as data_folder
from callboard.local import servers
from callboard.settings import Settings
from callboard.store import Store
from callboard.upkeep import backups

_dir_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of a `callboard up` that is not running, instead of --mongodb-url.",
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_dir_option
@with_settings("mongodb_url")
def backup(settings: Settings, file: Path, folder: Path | None) -> None:
    """Copy the whole database, files included, into FILE. The fleet may keep running.

    \b
    Example:
      callboard backup callboard-$(date +%F).zip
    """
    if folder and not (folder / "mongodb").is_dir():
        raise WrongCall(f"{folder} holds no data of `callboard up`")
    with _database(settings, folder) as store:
        counts = backups.back_up(store, file, now=utcnow())
    click.echo(f"Wrote {_summary(counts)} to {file}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_dir_option
@with_settings("mongodb_url", "heartbeat_interval")
def restore(settings: Settings, file: Path, folder: Path | None) -> None:
    """Fill an empty database from a backup, before any role is started on it.

    \b
    Example:
      callboard restore callboard-2026-01-31.zip --dir restored
      callboard up --dir restored
    """
    with _database(settings, folder) as store:
        counts = backups.restore(store, file, now=utcnow())
    click.echo(f"Restored {_summary(counts)}.")


@contextmanager
def _database(settings: Settings, folder: Path | None) -> Iterator[Store]:
    with ExitStack() as stack:
        if folder:
            stack.enter_context(data_folder.locked(folder))
            server = servers.mongodb(folder.resolve())
            stack.callback(server.remove_socket)
            stack.callback(server.stop)
            server.start()
            server.wait_until_ready()
            settings = dataclasses.replace(settings, mongodb_url=server.url)
        elif settings.mongodb_url is None:
            raise WrongCall("set CALLBOARD_MONGODB_URL, or pass --mongodb-url or --dir")
        yield stack.enter_context(Store.opened(settings))


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{name}: {counts.get(name, 0)}" for name in ("courses", "runs", "jobs", "models")
    )
