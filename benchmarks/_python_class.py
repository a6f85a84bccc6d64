"""A class whose programs each compute for half a second, and a bare loop that runs them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks._classes import CORES
from callboard.processes import programs
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox

_COMMAND = ["python3", "main.py"]
MANIFEST = f'files = ["main.py"]\n[[stages]]\nrun = {_COMMAND}'
# Half a second of processor time, however busy the machine is.
WORK = """import time
while time.process_time() < 0.5: sum(range(10_000))
open("results.json", "w").write('{"score": 1}')
"""


def bare_loop(folder: Path, students: int) -> None:
    """No download, roster, results or records: only a folder and the sandbox for each job."""
    sandbox = Sandbox(folder / "bare", owner="bare", bwrap=programs.find("bwrap"))
    stage = Stage.from_config({"image": "host", "entrypoint": _COMMAND})

    def one(_: int) -> bool:
        with sandbox.workspace() as workspace:
            (workspace.path / "main.py").write_text(WORK)
            return sandbox.run([stage], workspace, stop=threading.Event()).success

    with ThreadPoolExecutor(CORES) as cores:
        assert all(cores.map(one, range(students)))
