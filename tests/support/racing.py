import threading
from concurrent.futures import ThreadPoolExecutor

from callboard.common.errors import CallboardError


def race(action, racers):
    """Call `action(n)` from several threads at once. Gives each one's result, or its refusal."""
    start = threading.Barrier(racers)

    def run(n):
        start.wait()
        try:
            return action(n)
        except CallboardError as refusal:
            return refusal

    with ThreadPoolExecutor(racers) as pool:
        return list(pool.map(run, range(racers)))
