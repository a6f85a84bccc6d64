import time


def wait_until(condition, what, timeout=30, pause=0.02):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
    return found
