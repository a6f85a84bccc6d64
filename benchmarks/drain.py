"""Eight graders drain a run over `/api/v1`, beside routes that make one journaled update."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import _graders
from benchmarks.harness import Figure, interleaved
from callboard.local import ports
from callboard.local.system import System


def measure() -> Iterator[Figure]:
    with _graders.course() as (system, _), _bare_routes(system) as bare_url:
        rates = interleaved(
            {
                "ours": lambda: _graders.submit_and_drain(system.url, 1000),
                "bare": lambda: _graders.drain(bare_url, 1000),
            },
            repeats=5,
        )
    yield Figure(
        "drain of 1,000", rates["ours"], "jobs/s", rates["bare"], "bare routes", at_least=0.5
    )


@contextmanager
def _bare_routes(system: System) -> Iterator[str]:
    with ports.bind("127.0.0.1", 0) as listener:
        listener.listen()
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "--worker-class",
            "gevent",
            "--keep-alive",
            "75",
        ]
        command += ["--bind", f"fd://{listener.fileno()}", "--log-level", "warning"]
        with subprocess.Popen(
            [*command, "benchmarks._bare_routes:app"],
            cwd=Path(__file__).parents[1],
            env=system.env | {"XDG_RUNTIME_DIR": str(system.folder)},  # for its control socket
            pass_fds=[listener.fileno()],
        ) as server:
            try:
                yield ports.url_of(listener)
            finally:
                server.terminate()
