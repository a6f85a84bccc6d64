"""How long `/healthz` waits during four 50 MB uploads and a zip of 1,000 small zips."""

import io
import random
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

from benchmarks.harness import Figure, timed
from callboard.local.system import System, throwaway

_UPLOADS = 4
_MEGABYTES = 50
_QUIET_SECONDS = 3
_MANIFEST = '[[stages]]\nrun = "true"\n[results]\nformat = "gradescope"\n'


def measure() -> Iterator[Figure]:
    with throwaway() as system, ThreadPoolExecutor(_UPLOADS + 1) as threads:
        system.client.courses.create("bench")
        bundle = _written(system.folder / "hw.zip", {"callboard.toml": _MANIFEST.encode()})
        system.client.submissions.put_autograder("bench", "hw", bundle)
        large = {"data.bin": random.Random(0).randbytes(_MEGABYTES * 1_000_000)}
        nested = {f"{n}.zip": _zipped({f"{n}.txt": b"x"}) for n in range(1000)}
        works = [_written(system.folder / "large.zip", large)] * _UPLOADS
        works.append(_written(system.folder / "nested.zip", nested))

        until = time.monotonic() + _QUIET_SECONDS
        quiet = _longest_wait(system, lambda: time.monotonic() > until)
        submit = system.client.submissions.submit
        sent = [threads.submit(submit, "bench", "hw", f"s{n}", it) for n, it in enumerate(works)]
        busy = _longest_wait(system, lambda: all(upload.done() for upload in sent))
        for upload in sent:
            upload.result()  # a refused upload would be light work
    yield Figure("The longest wait for /healthz, with no upload", quiet, "ms")
    yield Figure("The same during the uploads", busy, "ms", at_most=250)


def _longest_wait(system: System, is_over: Callable[[], bool]) -> float:
    longest = 0.0
    with urllib3.PoolManager(retries=False) as http:
        probe = timed(lambda: http.request("GET", f"{system.url}/healthz").json()["alive"])
        while not is_over():
            longest = max(longest, probe())
            time.sleep(0.005)
    return longest


def _zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def _written(path: Path, files: Mapping[str, bytes]) -> Path:
    path.write_bytes(_zipped(files))
    return path
