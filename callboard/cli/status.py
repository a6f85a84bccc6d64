import contextlib
import json
import math
import sys
import time
from collections.abc import Sequence

import click

from callboard.cli.options import json_option, with_client
from callboard.cli.output import cell, print_json
from callboard.client import Client, TimedOut, Unavailable
from callboard.client.status import Pool, Status
from callboard.common.wording import counted, spell_wait

_WATCH_SECONDS = 2
_BARS = "▁▂▃▄▅▆▇█"
_PLAIN_BARS = "_.:-=+*#"
_SPELLED = {"no_sandbox": "with no sandbox", "left": "left"}  # named only if there are any
_REDRAW = "\x1b[H\x1b[J"


@click.command()
@click.option("--watch", is_flag=True, help="Show it afresh every 2 seconds, until Ctrl-C.")
@json_option
@with_client
def status(client: Client, watch: bool, as_json: bool) -> None:
    """Show the workers, the queue, the last hour, and what needs attention.

    With --watch and --json, each look is one line.

    \b
    Example:
      callboard status --watch
    """
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(client, as_json)
    elif as_json:
        print_json(client.status())
    else:
        click.echo(_page(client.status()))


def _watch(client: Client, as_json: bool) -> None:
    before = _REDRAW if sys.stdout.isatty() and not as_json else ""
    while True:
        try:
            found = client.status()
        except (Unavailable, TimedOut) as error:
            click.echo(f"{before}{error}; trying again", err=True)
        else:
            click.echo(json.dumps(found) if as_json else f"{before}{_page(found)}\n")
        time.sleep(_WATCH_SECONDS)


def _page(found: Status) -> str:
    queued = [minute["queued"] for minute in found["minutes"]]
    finished = [minute["finished"] for minute in found["minutes"]]
    workers = ", ".join(
        f"{count:,} {_SPELLED.get(state, state)}"
        for state, count in found["workers"].items()
        if count or state not in _SPELLED
    )
    lines = [
        f"Workers   {workers}; {counted(found['slots'], 'slot')}",
        f"Jobs      {found['running']:,} running, {found['queued']:,} queued, "
        f"{found['finished_last_hour']:,} finished in the last hour",
        f"Wait      {spell_wait(found['expected_wait'])}",
        *map(_pool_line, found["pools"]),
        "",
        f"Queued    {_sparkline(queued)}",
        f"Finished  {_sparkline(finished)}",
        f"          {'an hour ago':<{len(queued) - 3}}now",
        "",
        *(f"{each['severity'].title():<9} {cell(each['text'])}" for each in found["attention"]),
    ]
    return "\n".join(lines if found["attention"] else [*lines, "Nothing needs attention."])


def _pool_line(pool: Pool) -> str:
    """Without the many abilities that only say which release its workers run."""
    offers = " ".join(each for each in pool["pool"].split() if not each.startswith("autograder-"))
    return f"Pool      {counted(pool['slots'], 'slot')}, {pool['wanted']:,} wanted: {offers}"


def _sparkline(values: Sequence[int | None]) -> str:
    bars = _BARS if "utf" in (sys.stdout.encoding or "").lower() else _PLAIN_BARS
    peak = max(value or 0 for value in values)
    step = (len(bars) - 1) / (peak or 1)
    line = "".join(
        " " if value is None else bars[min(math.ceil(value * step), len(bars) - 1)]
        for value in values
    )
    return f"{line} max {peak:,}"
