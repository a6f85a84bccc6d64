"""How far each process's memory rises while a 500 MB model is uploaded, in each of two ways."""

import hashlib
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import urllib3

from benchmarks.harness import Figure
from callboard.common import archives
from callboard.local.system import System, throwaway

_MEGABYTES = 500
_CHUNK_BYTES = 10_000_000  # as opensearch-py-ml sends them
_TARGET_MEGABYTES = 60


def measure() -> Iterator[Figure]:
    for way, upload in {"`model add`": _add, "ML Commons chunks": _in_chunks}.items():
        with throwaway() as system:
            package = _package(system.folder)
            rises = _rises(system, lambda: upload(system, package))  # noqa: B023
            system.client.models.delete(next(system.client.models.list())["name"])
            again = _rises(system, lambda: upload(system, package))  # noqa: B023
        # The record goes through MongoDB's cache, which fills up to the size that it was given.
        cached = rises.pop("mongodb")
        yield Figure(f"{way}: MongoDB's rise, with its cache", cached, "MB")
        yield Figure(f"{way}: MongoDB's rise for a second upload", again["mongodb"], "MB")
        name = max(rises, key=rises.__getitem__)
        title = f"{way}: the largest rise of any other process ({name})"
        yield Figure(title, rises[name], "MB", at_most=_TARGET_MEGABYTES)


def _package(folder: Path) -> Path:
    """Nothing loads the graph, so noise stands in for it."""
    graph, tokenizer, package = (folder / it for it in ("model.onnx", "tokenizer.json", "m.zip"))
    noise = random.Random(0)
    with graph.open("wb") as out:
        out.writelines(noise.randbytes(1_000_000) for _ in range(_MEGABYTES))
    tokenizer.write_text("{}")
    with package.open("wb") as out:
        archives.zip_files({it.name: it for it in (graph, tokenizer)}, out, compress=False)
    graph.unlink()
    return package


def _rises(system: System, action: Callable[[], None]) -> dict[str, float]:
    """For each role, the most that one of its processes grew, in MB of resident memory."""
    watched = [("the uploader", psutil.Process())]
    for name, child in system.children.items():
        top = psutil.Process(child.pid)
        watched += [(name, process) for process in (top, *top.children(recursive=True))]
    time.sleep(3)  # control is still importing when the API is ready
    before = {process: process.memory_info().rss for _, process in watched}
    rises, done = dict.fromkeys((name for name, _ in watched), 0.0), threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            for name, process in watched:
                rises[name] = max(rises[name], (process.memory_info().rss - before[process]) / 1e6)

    with ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(sample)
        try:
            action()
        finally:
            done.set()
    sampling.result()  # it fails if a process died, and the rises would then look small
    return rises


def _add(system: System, package: Path) -> None:
    system.client.models.add("large", package)
    assert system.client.models.get("large")["state"] == "REGISTERED"


def _in_chunks(system: System, package: Path) -> None:
    models = f"{system.url}/_plugins/_ml/models"
    token = {"Authorization": f"Bearer {system.env['CALLBOARD_TOKEN']}"}
    total = math.ceil(package.stat().st_size / _CHUNK_BYTES)
    with package.open("rb") as zipped, urllib3.PoolManager(headers=token) as http:
        sha256 = hashlib.file_digest(zipped, "sha256").hexdigest()
        meta = {"name": "large", "model_format": "ONNX", "total_chunks": total}
        added = http.request(
            "POST", f"{models}/meta", json=meta | {"model_content_hash_value": sha256}
        )
        name = added.json()["model_id"]
        zipped.seek(0)
        for number in range(total):
            url = f"{models}/{name}/chunk/{number}"
            assert http.request("POST", url, body=zipped.read(_CHUNK_BYTES)).status == 200
    for _ in range(3000):
        if (state := system.client.models.get(name)["state"]) != "REGISTERING":
            break
        time.sleep(0.1)
    assert state == "REGISTERED", state
