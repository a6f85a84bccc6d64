"""The `callboard model` commands that change what is deployed."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from callboard.cli.options import Command, Seconds, WrongCall, json_option, parse_pairs, with_client
from callboard.cli.output import cell, print_json, print_table
from callboard.client import Client
from callboard.client.models import Model
from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.models.desired_state import RolloutPace

COUNT = click.IntRange(min=1)


def _changes_deploy(command: Callable[..., Model]) -> Command:
    """Give a command that starts a change `--wait` and `--json`, and print how it stands."""

    @click.option("--wait", is_flag=True, help="Show progress; exit 1 unless it ends DEPLOYED.")
    @json_option
    @with_client
    @functools.wraps(command)
    def started(client: Client, name: str, wait: bool, as_json: bool, **options: Any) -> None:
        found = command(client, name, **options)
        if wait:
            found = client.models.wait(name, version=found["version"], on_progress=_Progress())
        if as_json:
            print_json(found)
        else:
            reason = f": {cell(found['reason'])}" if found["reason"] else "."
            click.echo(f"{name} version {found['version']} is {found['state']}{reason}")

    return started


class _Progress:
    """A line on stderr for each change."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, found: Model) -> None:
        version = found["version"]
        counts = Counter(
            "old" if (r["state"], r["version"] == version) == ("READY", False) else r["state"]
            for r in found["replicas"]
        )
        line = f"version {version}: {counts.pop('READY', 0)} of {found['target']} ready"
        line += "".join(f", {count} {state.lower()}" for state, count in sorted(counts.items()))
        if line != self._last:
            click.echo(line, err=True)
        self._last = line


@click.command()
@click.argument("name")
@click.option("--version", type=COUNT, help="Default: the newest.")
@click.option("--replicas", type=COUNT, help="Spread this many. Default: one on each worker.")
@click.option("--worker", "workers", multiple=True, metavar="ID", help="Only here; repeatable.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="K=V",
    callback=parse_pairs,
    help="Only on workers with this label; repeatable.",
)
@click.option("--every-worker", is_flag=True, help="Go back to one replica on every worker.")
@click.option("--max-unavailable", metavar="N|P%", help="Default: 20%, or 0 with a surge.")
@click.option("--max-surge", metavar="N|P%", help="Start this many new replicas first.")
@click.option(
    "--timeout",
    type=Seconds(0, limits.MODEL_LOAD_SECONDS, min_open=True),
    help="Seconds for each replica to load. Default: 300.",
)
@click.option("--rollback/--no-rollback", default=True, help="Go back if the version fails.")
@_changes_deploy
def deploy(client: Client, name: str, **options: Any) -> Model:
    """Deploy a version, as a rolling update if another is serving.

    A deployed model keeps its placement unless --replicas, --worker, --label or --every-worker
    gives a new one.

    \b
    Example:
      callboard model deploy minilm --wait
      callboard model deploy minilm --version 2 --replicas 10 --max-surge 1
    """
    if options["every_worker"] and (options["replicas"] or options["workers"]):
        raise WrongCall("--every-worker can't go with --replicas or --worker")
    try:
        RolloutPace(options["max_unavailable"], options["max_surge"])
    except Invalid as error:
        raise WrongCall(str(error).replace("max_", "--max-")) from None
    return client.models.deploy(name, **options)


@click.command()
@click.argument("name")
@click.argument("count", type=COUNT, required=False, metavar="REPLICAS")
@click.option("--replicas", type=COUNT, help="The same as REPLICAS.")
@_changes_deploy
def scale(client: Client, name: str, count: int | None, replicas: int | None) -> Model:
    """Change the number of replicas. An update that is under way goes on.

    \b
    Example:
      callboard model scale minilm 4 --wait
    """
    if (count is None) == (replicas is None):
        raise WrongCall("give the number of replicas once, as in `callboard model scale NAME 4`")
    return client.models.scale(name, count or replicas or 0)


@click.command()
@click.argument("name")
@_changes_deploy
def rollback(client: Client, name: str) -> Model:
    """Deploy the last other version that was DEPLOYED.

    \b
    Example:
      callboard model rollback minilm --wait
    """
    return client.models.rollback(name)


@click.command()
@click.argument("name")
@click.option("--worker", "workers", multiple=True, metavar="ID", help="Only here; repeatable.")
@json_option
@with_client
def undeploy(client: Client, name: str, workers: tuple[str, ...], as_json: bool) -> None:
    """Stop a model's replicas, from any state, and print each worker's answer.

    \b
    Example:
      callboard model undeploy minilm
      callboard model undeploy minilm --worker gpu-3
    """
    undeployed = client.models.undeploy(name, workers=workers)
    if as_json:
        print_json(undeployed)
        return
    click.echo(f"{name} is {undeployed['state']}.")
    if answers := sorted(undeployed["workers"].items()):
        print_table([{"worker": w, "answer": a} for w, a in answers], ["worker", "answer"])
