"""Looking at the processes that a test started."""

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
