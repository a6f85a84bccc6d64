import importlib
import os
import pkgutil
import platform
import sys

import click

import benchmarks

_NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name != "harness" and not module.name.startswith("_")
]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all. Exits with 1 if a figure misses its target.

    \b
    Example:
      python -m benchmarks job_overhead idle_memory
    """
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    all_met = True
    for name in names or _NAMES:
        click.echo(f"\n{name} (load average {os.getloadavg()[0]:.1f})")
        for figure in importlib.import_module(f"benchmarks.{name}").measure():
            click.echo(f"  {figure}")
            all_met &= figure.meets_target
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
