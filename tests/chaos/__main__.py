"""python -m tests.chaos [--faults N] [--seed S] [--only PREFIX]..."""

import os
import secrets
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path

import click

from callboard.processes import programs
from callboard.processes.interrupts import raise_on_stop_signals
from tests.chaos import faults, network
from tests.chaos import history as saw
from tests.chaos.checker import check
from tests.chaos.cluster import GRADERS, Cluster
from tests.chaos.rounds import Round
from tests.support import machines, podman


@click.command()
@click.option("--faults", "count", type=click.IntRange(1), help="[default: one of each kind]")
@click.option("--seed", type=int, help="Repeats a round's faults, though not its timing.")
@click.option("--only", multiple=True, help="The kinds whose names begin so, such as `greedy`.")
def main(count, seed, only):
    """Break a private fleet in many ways while it works, and judge what its clients saw."""
    os.environ["DOCKER_HOST"] = "unix:///nonexistent/docker.sock"  # never the user's own daemon
    raise_on_stop_signals()
    seed = secrets.randbelow(10**6) if seed is None else seed
    click.echo(f"Seed {seed}")
    kinds = [kind for kind in faults.KINDS if kind.startswith(only or "")]
    if no_machines := machines.why_not():
        kinds = [kind for kind in kinds if not faults.KINDS[kind].needs_machines]
        click.echo(f"No worker is sick: {no_machines}")
    if obstacle := network.why_not():
        kinds = [kind for kind in kinds if not faults.KINDS[kind].needs_network]
        click.echo(f"No worker is cut off: {obstacle}")
    if no_podman := podman.what_is_lacking():
        kinds = [kind for kind in kinds if not faults.KINDS[kind].needs_podman]
        click.echo(f"No job runs in a container: that needs {no_podman}")
    if not kinds:
        raise click.UsageError(f"no kind of fault is left, of {', '.join(faults.KINDS)}")
    bursts = faults.plan(seed, count or len(kinds), kinds)
    for program in ("mongod", "redis-server", "bwrap"):
        programs.find(program)  # the round's own network can't fetch them
    history, started = saw.History(), time.monotonic()

    def announce(burst):
        what = ", ".join(map(str, burst.faults))
        click.echo(f"{time.monotonic() - started:5.0f} s  for {burst.seconds} s: {what}")

    with (
        nullcontext() if obstacle else closing(network.Network()) as own_network,
        Cluster(own_network, with_machines=not no_machines, with_podman=not no_podman) as cluster,
    ):
        Round(cluster, history).play(bursts, announce)
        if violations := check(history):
            click.echo(f"The history and the logs are in {_keep(cluster, history)}")
    click.echo("\n".join([*_figures(history), *map(str, violations)]))
    seconds = time.monotonic() - started
    click.echo(f"{len(violations)} violations in {seconds:.0f} s, with the seed {seed}")
    sys.exit(bool(violations))


def _keep(cluster, history):
    kept = Path(tempfile.mkdtemp(prefix="callboard-chaos-"))
    (kept / "history.txt").write_text("".join(f"{event}\n" for event in history))
    for name, child in cluster.children.items():
        shutil.copy(child.output, kept / f"{name}.log")
    return kept


def _figures(history):
    jobs = history.jobs().values()
    retried = sum(len(job.attempts) > 1 for job in jobs)
    yield f"Faults: {_tally(event.kind for event in history.of(saw.Injected))}"
    yield f"Runs: {len(history.of(saw.Submitted))}, with {len(jobs)} jobs; {retried} were retried"
    yield f"Results: {_tally(_runner(job) for job in jobs if job.worker)}"
    calls = history.of(saw.Called)
    yield f"Webhook events: {len({call.id for call in calls})}, in {len(calls)} calls"
    yield f"Final scores: {len(history.of(saw.FinalScore))}"
    yield f"Cooldowns and failed self-checks: {len(history.of(saw.Benched))}"
    yield f"Deploys: {len(history.of(saw.DeployBegun))}"
    yield f"Predictions: {len(history.of(saw.Predicted))}"
    yield f"Refusals: {_tally(event.code for event in history.of(saw.Refused))}"
    yield f"Refusals of graders: {_tally(event.code for event in history.of(saw.GraderRefused))}"


def _runner(job):
    if (name := job.worker.rpartition("-")[0]) in GRADERS:
        return name
    return "container" if '"image_digest": "' in job.result else "host"


def _tally(words):
    counts = Counter(words)
    return f"{counts.total()} ({', '.join(f'{word} {n}' for word, n in sorted(counts.items()))})"


if __name__ == "__main__":
    main()
