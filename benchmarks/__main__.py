import importlib
import os
import pkgutil
import platform
import sys
import time
import traceback

import click

import benchmarks
from benchmarks.harness import CannotRun

_NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name != "harness" and not module.name.startswith("_")
]
_QUICK = ["job_overhead", "judged_tests", "drain", "large_submit", "idle_memory", "start_up"]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
@click.option("--quick", is_flag=True, help="Run a set that takes under five minutes.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run the named benchmarks, or all. Exits with 1 if one fails, or misses its target.

    \b
    Example:
      python -m benchmarks job_overhead idle_memory
    """
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    chosen = [*(_QUICK if quick else ()), *names] or _NAMES
    if short := [name for name in chosen if not _holds(name)]:
        sys.exit(f"\nShort of a target, or failed: {', '.join(short)}")


def _holds(name: str) -> bool:
    """One benchmark's failure does not cost the hour that the others take."""
    click.echo(f"\n{name} (load average {os.getloadavg()[0]:.1f})")
    started, all_met = time.monotonic(), True
    try:
        for figure in importlib.import_module(f"benchmarks.{name}").measure():
            click.echo(f"  {figure}")
            all_met &= figure.meets_target
    except CannotRun as why:
        click.echo(f"  not run: {why}")
    except Exception:
        traceback.print_exc()
        all_met = False
    click.echo(f"  took {time.monotonic() - started:.0f} s")
    return all_met


if __name__ == "__main__":
    main()
