"""Run many histories on every core, or replay one.

Example: python -m tests.simulation --histories 10000
"""

import argparse
import gc
import logging
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.history import Failed, History

_SEEDS_AT_A_TIME = 50
_PROGRESS_EVERY = 500


def run_batch(seeds):
    """Gives what the histories reached, with their `steps` and `CPU seconds`, and the failures."""
    logging.disable()
    gc.collect()  # or what the last batch left would be kept for good
    gc.freeze()  # or each collection walks through every module
    gc.set_threshold(100_000)
    reached, failures, started = Counter(), [], time.process_time()
    for seed in seeds:
        history = History(seed)
        try:
            history.run()
        except Failed as failure:
            failures.append(str(failure))
        reached.update(history.world.reached, steps=history.world.steps)
    reached["CPU seconds"] = time.process_time() - started
    return reached, failures


def run_many(seeds, show_reached):
    batches = [seeds[at : at + _SEEDS_AT_A_TIME] for at in range(0, len(seeds), _SEEDS_AT_A_TIME)]
    reached, failed, started = Counter(), 0, time.monotonic()
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for batch, (counts, failures) in zip(batches, pool.map(run_batch, batches), strict=True):
            reached.update(counts)
            failed += len(failures)
            for failure in failures:
                print(failure, flush=True)
            if (done := batch.stop - seeds.start) % _PROGRESS_EVERY == 0:
                progress = f"{done:,} done, {reached['steps']:,} steps, {failed} failed"
                print(progress, file=sys.stderr)
    steps, cpu = reached.pop("steps"), reached.pop("CPU seconds")
    for what, times in sorted(reached.items()) if show_reached else ():
        print(f"{times:>10,} {what}")
    print(
        f"{len(seeds):,} histories, {steps:,} steps, {failed} failed, "
        f"in {time.monotonic() - started:.0f} s ({cpu:.0f} s of CPU)"
    )
    return 1 if failed else 0


def replay(seed):
    logging.disable()
    history = History(seed)
    try:
        history.run()
    finally:
        print(*history.world.story(), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--histories", type=int, default=10_000, metavar="N")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--reached", action="store_true", help="count each fault and transition")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one history's steps")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    if options.histories < 1:
        parser.error("--histories must be at least 1")
    return run_many(range(options.first, options.first + options.histories), options.reached)


if __name__ == "__main__":
    sys.exit(main())
