import contextlib
import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import click

from callboard.cli.output import table_lines
from callboard.common.errors import CallboardError, Unavailable
from callboard.local import sample_course
from callboard.local.demo import HEARTBEAT_INTERVAL, Demo
from callboard.local.system import System, throwaway
from callboard.processes import programs
from callboard.processes.interrupts import raise_on_stop_signals
from callboard.protocol.stages import BUBBLEWRAP
from workers.sandbox import Sandbox
from workers.sandbox.bwrap_command import SYSTEM_PATH

_MARGIN = " " * 10
_TEND_SECONDS = 0.1
_WORKER = "ash"


@click.command()
@click.option(
    "--keep",
    is_flag=True,
    help="Instead, run a sample course until Ctrl-C, with a link for staff and one for a student.",
)
def demo(keep: bool) -> None:
    """Grade a class and serve a model on a private fleet, killing a worker on the way.

    It checks every outcome, ignores your settings, and leaves nothing behind.

    \b
    Example:
      callboard demo
      callboard demo --keep
    """
    raise_on_stop_signals()
    _check_this_machine()
    if keep:
        _keep_a_course()
    else:
        _run_through()


def _run_through() -> None:
    started = time.monotonic()

    def tell(headline: str) -> None:
        click.echo(click.style(f"{time.monotonic() - started:5.1f} s ", dim=True) + headline)

    with throwaway(heartbeat_interval=HEARTBEAT_INTERVAL) as system:
        tell("MongoDB, Redis, web and control are up, in a temporary folder.")
        try:
            Demo(system, tell, _show).run()
        except CallboardError:
            click.echo(system.log_tails(lines=10), err=True)
            raise
    tell(click.style("Every outcome was as expected.", fg="green") + " All has been stopped.")
    click.echo("\nNext: `callboard up` runs a fleet that keeps its data.")


def _keep_a_course() -> None:
    click.echo("Starting a private fleet, and grading a sample course's first work…")
    with contextlib.suppress(KeyboardInterrupt), throwaway() as system:
        try:
            system.start_worker(_WORKER, "--slots", 2, "--drain-deadline", 1)
            system.wait_for_workers(_WORKER)
            samples = sample_course.set_up(system.client, system.folder / "samples")
        except CallboardError:
            click.echo(system.log_tails(lines=10), err=True)
            raise
        _welcome(system, samples)
        while True:
            system.tend()
            time.sleep(_TEND_SECONDS)


def _welcome(system: System, samples: dict[str, Path]) -> None:
    course, people = sample_course.COURSE, (sample_course.INSTRUCTOR, sample_course.STUDENT)
    links = {it["id"]: it["url"] for it in system.client.roster.link(course, *people)["items"]}
    click.echo(f"\nThe course {course} is running. To be both at once, use a private window too.")
    click.echo(f"  Staff:    {links[sample_course.INSTRUCTOR]}")
    click.echo(f"  Student:  {links[sample_course.STUDENT]}")
    click.echo(f"\nAs the student, hand these in for `{sample_course.OPEN_ASSIGNMENT}`:")
    for kind, path in samples.items():
        click.echo(f"  {kind.capitalize() + ':':9} {path}")
    click.echo("\nCtrl-C stops it, and leaves nothing behind.")


def _show(rows: list[dict[str, object]]) -> None:
    click.echo(textwrap.indent("\n".join(table_lines(rows, list(rows[0]))), _MARGIN))


def _check_this_machine() -> None:
    """Install what is missing, and refuse now what would otherwise wait in the queue."""
    if sys.platform != "linux":
        raise Unavailable("the demo needs Linux, for its sandbox")
    if not shutil.which("python3", path=SYSTEM_PATH):
        raise Unavailable("the students' programs need a python3 under /usr; install your system's")
    with tempfile.TemporaryDirectory(prefix="callboard-") as folder:
        sandbox = Sandbox(Path(folder), owner="demo", bwrap=programs.find("bwrap"))
        if problem := sandbox.probe().problems.get(BUBBLEWRAP):
            raise Unavailable(f"the sandbox does not work here: {problem}")
    for server in ("mongod", "redis-server"):
        programs.find(server)
