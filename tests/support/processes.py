"""Looking at the processes that a test started."""

from contextlib import suppress

import psutil


def is_gone(process):
    """An orphan may stay a zombie where the first process reaps nothing, as in a container."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def marked(name, value):
    """Live processes that inherited this variable, whoever their parent is by now."""
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get(name) == value]


def named(program, processes):
    """Those of the processes that run the program. Any may end while we look."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.name() == program:
                found.append(process)
    return found
