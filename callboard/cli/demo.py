import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import click

from callboard.cli.output import table_lines
from callboard.common.errors import CallboardError, Unavailable
from callboard.local.demo import HEARTBEAT_INTERVAL, Demo
from callboard.local.system import throwaway
from callboard.processes import programs
from callboard.processes.interrupts import raise_on_stop_signals
from callboard.protocol.stages import BUBBLEWRAP
from workers.sandbox import Sandbox
from workers.sandbox.bwrap_command import SYSTEM_PATH

_MARGIN = " " * 10


@click.command()
def demo() -> None:
    """Grade a class and serve a model on a private fleet, killing a worker on the way.

    It checks every outcome, ignores your settings, and leaves nothing behind.

    \b
    Example:
      callboard demo
    """
    raise_on_stop_signals()
    _check_this_machine()
    started = time.monotonic()

    def tell(headline: str) -> None:
        click.echo(click.style(f"{time.monotonic() - started:5.1f} s ", dim=True) + headline)

    with throwaway(heartbeat_interval=HEARTBEAT_INTERVAL) as system:
        tell("MongoDB, Redis, web, control and beat are up, in a temporary folder.")
        try:
            Demo(system, tell, _show).run()
        except CallboardError:
            click.echo(system.log_tails(lines=10), err=True)
            raise
    tell(click.style("Every outcome was as expected.", fg="green") + " All has been stopped.")
    click.echo("\nNext: `callboard up` runs a fleet that keeps its data.")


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
