"""`callboard grade` with a container for each student, beside a bare `podman run` loop."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks._classes import CORES, on_the_fleet_and_bare, with_autograder, write_download
from benchmarks.harness import CannotRun, Figure
from callboard.protocol.stages import Stage
from tests.support import podman

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000)) // 5
_COMMAND = ["sh", "/job/main.sh"]
_MANIFEST = f'files = ["main.sh"]\n[[stages]]\nimage = "{podman.IMAGE}"\nrun = {_COMMAND}'
# Half a second of processor time: fields 14 and 15 count it in hundredths.
_WORK = """
while read -r stat </proc/$$/stat; set -- $stat; [ $((${14} + ${15})) -lt 50 ]; do :; done
echo '{"score": 1}' >/job/results.json
"""


def measure() -> Iterator[Figure]:
    if lack := podman.what_is_lacking():
        raise CannotRun(f"it needs {lack}")
    with (
        with_autograder(_MANIFEST) as folder,
        podman.running(output=folder / "podman.log") as service,
    ):
        write_download(folder, _STUDENTS, "main.sh", _WORK)
        fleet, bare = on_the_fleet_and_bare(
            folder, _STUDENTS, lambda: _bare_loop(service, folder), DOCKER_HOST=service.url
        )
    name = f"{_STUDENTS:,} submissions in an image"
    yield Figure(name, fleet, "s", bare, "a `podman run` loop", at_most=1.1)


def _bare_loop(service: podman.Podman, folder: Path) -> None:
    """The same image, limits and cores. `xargs` starts a container for each job's folder."""
    jobs = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(_STUDENTS)]
    for job in jobs:
        (job / "main.sh").write_text(_WORK)
    run = ["podman", "run", "--rm", "--network=none", "--log-driver=none"]
    run += [f"--memory={Stage.memory}", f"--pids-limit={Stage.processes}"]
    run += ["--volume={}:/job", podman.IMAGE, *_COMMAND]
    subprocess.run(
        [*service.entrance, "xargs", f"-P{CORES}", "-I{}", *run],
        input="\n".join(map(str, jobs)),
        text=True,
        env=service.process.env,
        cwd=folder,
        check=True,
    )
    assert all((job / "results.json").exists() for job in jobs)
