"""Python models for tests on real processes, and a steady load on them."""

import functools
import threading
from contextlib import contextmanager

import psutil

from callboard.client import CallboardError
from tests.support import classes

_MOST_CALLS_EACH = 20_000

ECHO = """
import os, time

class Model:
    def predict(self, payload):
        time.sleep(payload.get("seconds", 0))
        return {"echo": payload.get("echo"), "pid": os.getpid()}
"""
BROKEN = """
class Model:
    def __init__(self):
        raise RuntimeError("the weights are missing")

    def predict(self, payload):
        return payload
"""
RAISING = """
class Model:
    def predict(self, payload):
        raise RuntimeError("it always fails")
"""
HANGING = """
import time

class Model:
    def __init__(self):
        time.sleep(3600)

    def predict(self, payload):
        return payload
"""
GATED = """
import os, time

class Model:
    def __init__(self):
        while not os.path.exists({gate!r}):
            time.sleep(0.02)

    def predict(self, payload):
        return payload
"""


@functools.cache  # a zip holds the time, and tests compare hashes
def zipped(source=ECHO):
    return classes.zipped({"model.py": source})


def add(client, name, source, folder):
    (folder / "model.py").write_text(source)
    return client.models.add(name, folder / "model.py")["version"]


def replica_processes(fleet):
    found = []
    for worker in fleet.workers:
        for process in fleet.processes(worker):
            try:
                if "workers.serving.replica" in process.cmdline():
                    found.append(process)
            except psutil.Error:
                continue
    return found


class Load:
    """What some clients saw, each asking again as soon as it is answered."""

    def __init__(self):
        self.answers = []
        self.errors = []
        self.fewest_ready = None


@contextmanager
def under_load(client, name, clients=4):
    load, stop = Load(), threading.Event()

    def ask():
        for number in range(_MOST_CALLS_EACH):
            if stop.is_set():
                return
            try:
                answer = client.models.predict(name, {"echo": number, "seconds": 0.02})
            except CallboardError as error:
                load.errors.append(error)
            else:
                right = answer["output"]["echo"] == number
                (load.answers if right else load.errors).append(answer)

    def watch():
        load.fewest_ready = client.models.get(name)["ready"]
        while not stop.wait(0.03):
            load.fewest_ready = min(load.fewest_ready, client.models.get(name)["ready"])

    threads = [threading.Thread(target=work) for work in [watch, *[ask] * clients]]
    for thread in threads:
        thread.start()
    try:
        yield load
    finally:
        stop.set()
        for thread in threads:
            thread.join()
