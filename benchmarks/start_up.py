"""`callboard --help`, beside an interpreter that does nothing."""

import functools
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, interleaved, timed


def measure() -> Iterator[Figure]:
    commands = {
        "help": [str(Path(sysconfig.get_path("scripts"), "callboard")), "--help"],
        "bare": [sys.executable, "-c", "pass"],
    }
    run = functools.partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    trials = {name: timed(functools.partial(run, command)) for name, command in commands.items()}
    medians = interleaved(trials, repeats=41, warm_up=3)
    yield Figure(
        "callboard --help", medians["help"], "ms", medians["bare"], "python -c pass", at_most=6
    )
