"""The `callboard model` commands that change options: `configure` and `apply`."""

from pathlib import Path
from typing import Any

import click

from callboard.cli.model_deploy import COUNT, Progress
from callboard.cli.options import json_option, size, with_client
from callboard.cli.output import cell, print_json
from callboard.client import Client
from callboard.client.models import Configured, Difference
from callboard.formats.models import variables


def _variables(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = (each.partition("=") for each in given)
    return {name: value if equals else variables.inherited(name) for name, equals, value in pairs}


env_option = click.option(
    "--env",
    multiple=True,
    metavar="K[=V]",
    callback=_variables,
    help="A variable, never shown again; repeatable. K alone takes this shell's value.",
)
memory_option = click.option(
    "--memory",
    "memory_bytes",
    type=size,
    metavar="SIZE",
    help="The memory that one replica needs and may use, such as 2g. `configure` takes 0 to lift "
    "the limit.",
)
gpus_option = click.option(
    "--gpus", type=click.IntRange(min=0), help="GPUs that each replica has to itself."
)
_wait_option = click.option(
    "--wait", is_flag=True, help="Show progress; exit 1 unless it ends DEPLOYED."
)


def print_differences(version: int | None, changes: list[Difference]) -> None:
    if changes:
        click.echo(f"Options that differ from version {version}:")
    for change in changes:
        click.echo("  " + cell(f"{change['option']}: {change['before']} -> {change['after']}"))


def _warn_of_newer_files(done: Configured) -> None:
    """A plain `deploy` takes the newest version, which is now this one."""
    files = {each["version"]: each["sha256"] for each in done["model"]["versions"]}
    source = done["previous_version"]
    if newer := [each for each in files if each > source and files[each] != files[source]]:
        hint = f"`deploy --version {max(newer)}` deploys them"
        click.echo(f"Version {max(newer)} has newer files; {hint}.", err=True)


@click.command()
@click.argument("name")
@click.option("--version", type=COUNT, help="The one to start from. Default: the deployed one.")
@click.option("--threads", type=COUNT, help="Threads for each replica.")
@click.option("--max-batch", type=COUNT, help="The most requests in one batch.")
@memory_option
@gpus_option
@env_option
@click.option("--unset-env", multiple=True, metavar="K", help="Remove a variable; repeatable.")
@_wait_option
@json_option
@with_client
def configure(client: Client, name: str, wait: bool, as_json: bool, **options: Any) -> None:
    """Change options by a rolling restart, with no upload.

    The change is a new version on the files of the deployed one, so `rollback` undoes it.

    \b
    Example:
      callboard model configure minilm --threads 4 --wait
      API_KEY=... callboard model configure spam --env API_KEY --unset-env DEBUG
    """
    done = client.models.configure(name, **options)
    version, previous = done["version"], done["previous_version"]
    if not as_json and done["changes"]:
        click.echo(f"Added {name} version {version}, on the files of version {previous}.")
        print_differences(previous, done["changes"])
        _warn_of_newer_files(done)
    elif not as_json:
        click.echo(f"{name} version {version} has these options already.")
    if wait and done["model"]["placement"] and done["model"]["version"] == version:
        done["model"] = client.models.wait(name, version=version, on_progress=Progress())
    if as_json:
        print_json(done)
    else:
        click.echo(f"{name} is {done['model']['state']}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@_wait_option
@json_option
@with_client
def apply(client: Client, file: Path, dry_run: bool, wait: bool, as_json: bool) -> None:
    """Make the models that a TOML file names match it. Repeating it changes nothing.

    \b
    Example:
      callboard model apply models.toml --dry-run
      callboard model apply models.toml --wait
    """
    applied = client.models.apply(file, dry_run=dry_run)
    if as_json:
        print_json(applied)
    for each in [] if as_json else applied:
        changes = [f"would {change}" if dry_run else change for change in each["changes"]]
        for line in changes or [f"unchanged, at version {each['version']}"]:
            click.echo(f"{each['name']}: {cell(line)}")
    for each in applied if wait and not dry_run else []:
        if client.models.get(each["name"])["placement"]:
            client.models.wait(each["name"], version=each["version"], on_progress=Progress())
