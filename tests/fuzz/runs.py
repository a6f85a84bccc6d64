"""Runs a property: briefly and the same each time, or for `FUZZ_TIMES` as long on new input."""

import os
import resource
import time
from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, note, settings

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge

TIMES = int(os.environ.get("FUZZ_TIMES", "1"))

# No measure of speed: these inputs take far less, unless the work on one has no bound.
_RUNAWAY_SECONDS = 20
_RUNAWAY_BYTES = 256 * limits.MIB


def fuzz(inputs, check, examples):
    """`check` returns or refuses by name, within bounds. It must do each for some input."""
    seconds, results = [], []

    @settings(
        max_examples=examples * TIMES,
        derandomize=TIMES == 1,
        phases=[Phase.generate],  # a seed can't be shrunk
        suppress_health_check=list(HealthCheck),
    )
    @given(inputs)
    def holds(value):
        note(repr(value))  # shown if it fails
        started, peak = time.thread_time(), _peak_bytes()
        with suppress(Invalid, TooLarge):
            check(value)
            results.append(True)
        seconds.append(time.thread_time() - started)
        assert seconds[-1] < _RUNAWAY_SECONDS
        assert _peak_bytes() - peak < _RUNAWAY_BYTES

    holds()
    print(
        f"{len(seconds)} examples, {len(seconds) - len(results)} refused; the slowest took "
        f"{1000 * max(seconds):.0f} ms of CPU; peak memory {limits.spell_bytes(_peak_bytes())}"
    )
    assert 0 < len(results) < len(seconds)


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * limits.KIB
