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
_AUTOSCALING = ("min_replicas", "max_replicas", "requests_per_replica", "scale_down_after")
_version_meant = click.option(
    "--version", type=COUNT, help="Refuse unless this is the one that it deploys. Safe to repeat."
)


def _percent(text: str) -> int:
    number = text.removesuffix("%")
    if not (number.isdecimal() and 1 <= int(number) <= 99):
        raise ValueError("give a whole percentage from 1% to 99%")
    return int(number)


def _changes_deploy(command: Callable[..., Model]) -> Command:
    """Give a command that starts a change `--wait` and `--json`, and print how it stands."""

    @click.option("--wait", is_flag=True, help="Show progress; exit 1 unless it ends DEPLOYED.")
    @json_option
    @with_client
    @functools.wraps(command)
    def started(client: Client, name: str, wait: bool, as_json: bool, **options: Any) -> None:
        found = command(client, name, **options)
        if wait:
            found = client.models.wait(name, version=found["version"], on_progress=Progress())
        if as_json:
            print_json(found)
        else:
            reason = f": {cell(found['reason'])}" if found["reason"] else "."
            share = f" as a canary of {canary['percent']}%" if (canary := found["canary"]) else ""
            click.echo(f"{name} version {found['version']} is {found['state']}{share}{reason}")

    return started


class Progress:
    """A line on stderr for each change."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, found: Model) -> None:
        version, canary = found["version"], found["canary"]
        other = "stable" if canary else "old"
        counts = Counter(
            other if (r["state"], r["version"] == version) == ("READY", False) else r["state"]
            for r in found["replicas"]
        )
        ready = counts.pop("READY", 0)
        of_target = "" if canary else f" of {found['target']}"
        line = f"version {version}: {ready}{of_target} ready"
        line += "".join(f", {count} {state.lower()}" for state, count in sorted(counts.items()))
        if line != self._last:
            click.echo(line, err=True)
        self._last = line


@click.command()
@click.argument("name")
@click.option("--version", type=COUNT, help="Default: the newest.")
@click.option("--replicas", type=COUNT, help="Spread this many. Default: one on each worker.")
@click.option("--max-replicas", type=COUNT, help="Autoscale, up to this many.")
@click.option(
    "--min-replicas", type=click.IntRange(min=0), help="Autoscale down to this many. Default: 1."
)
@click.option(
    "--requests-per-replica",
    type=COUNT,
    help="Autoscale to one replica for this many waiting or running requests. Default: 2.",
)
@click.option(
    "--scale-down-after",
    type=Seconds(2, limits.MODEL_WAIT_SECONDS),
    help="Seconds of less load before a replica goes. Default: 60.",
)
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
@click.option(
    "--max-unavailable",
    metavar="N|P%",
    help="Replicas that may be down during the update; a percentage rounds down. "
    "Default: 20%, or 0 with a surge.",
)
@click.option(
    "--max-surge",
    metavar="N|P%",
    help="Start this many new replicas first; a percentage rounds up.",
)
@click.option(
    "--timeout",
    type=Seconds(0, limits.MODEL_LOAD_SECONDS, min_open=True),
    help="Seconds for each replica to load. Default: 300.",
)
@click.option("--rollback/--no-rollback", default=True, help="Go back if the version fails.")
@click.option("--canary", type=_percent, metavar="P%", help="Give it this share, until promoted.")
@click.option(
    "--watch",
    type=Seconds(0, limits.MODEL_WAIT_SECONDS),
    help="Seconds after the rollout in which bad answers still undo it. Default: 180.",
)
@click.option(
    "--second-opinions/--no-second-opinions",
    default=None,
    help="Try a failed request on another replica. Default: as before, and at first on.",
)
@_changes_deploy
def deploy(client: Client, name: str, **options: Any) -> Model:
    """Deploy a version, as a rolling update if another is serving.

    A deployed model keeps its placement unless --replicas, --max-replicas, --worker, --label or
    --every-worker gives a new one. Each deploy sets its own --max-unavailable, --max-surge and
    --timeout, which `scale` and `rollback` then keep.

    \b
    Example:
      callboard model deploy minilm --wait
      callboard model deploy minilm --version 2 --replicas 10 --max-surge 1
      callboard model deploy minilm --canary 10%
      callboard model deploy minilm --min-replicas 0 --max-replicas 4
    """
    if options["every_worker"] and (options["replicas"] or options["workers"]):
        raise WrongCall("--every-worker can't go with --replicas or --worker")
    if any(options[name] is not None for name in _AUTOSCALING):
        if options["max_replicas"] is None:
            raise WrongCall("autoscaling needs --max-replicas")
        if options["replicas"] or options["every_worker"]:
            raise WrongCall("--max-replicas can't go with --replicas or --every-worker")
        if (options["min_replicas"] or 0) > options["max_replicas"]:
            raise WrongCall("--min-replicas can't be above --max-replicas")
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
    """Fix the number of replicas. An update that is under way goes on, and autoscaling ends.

    \b
    Example:
      callboard model scale minilm 4 --wait
    """
    if (count is None) == (replicas is None):
        raise WrongCall("give the number of replicas once, as in `callboard model scale NAME 4`")
    return client.models.scale(name, count or replicas or 0)


@click.command()
@click.argument("name")
@_version_meant
@_changes_deploy
def promote(client: Client, name: str, version: int | None) -> Model:
    """Roll the canary's version out to every replica.

    \b
    Example:
      callboard model promote minilm --wait
    """
    return client.models.promote(name, version=version)


@click.command()
@click.argument("name")
@_version_meant
@_changes_deploy
def rollback(client: Client, name: str, version: int | None) -> Model:
    """End a canary, or deploy the last other good version.

    \b
    Example:
      callboard model rollback minilm --wait
    """
    return client.models.rollback(name, version=version)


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
