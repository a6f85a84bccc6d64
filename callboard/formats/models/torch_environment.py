"""The Python environment in which models are converted. It is made once, when first needed."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from callboard.common import limits
from callboard.common.errors import TimedOut, Unavailable
from callboard.common.ids import digest
from callboard.processes.programs import cache_folder
from callboard.processes.supervisor import dying_with_parent

# Exact, since what the exporter can trace changes from release to release.
REQUIREMENTS = (
    "torch==2.13.0",
    "transformers==5.27.1",
    "sentence-transformers==6.3.0",
    "onnx>=1.17",
    "onnxruntime>=1.20",
    "sentencepiece>=0.2",
)
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}

_DONE = ".complete"
_TICK_SECONDS = 0.5
_TAIL_BYTES = 4096
_STATUS_LINE = "{desc} [{elapsed}]{postfix}"

Tick = Callable[[], None]  # is called while the work lasts, and ends it by raising


def python(tick: Tick, requirements: Sequence[str] = REQUIREMENTS) -> Path:
    """Its interpreter. Raises `Unavailable`, with pip's words."""
    key = digest(" ".join([os.path.realpath(sys.executable), sys.version, *requirements]))
    folder = cache_folder() / "environments" / key[:16]
    if not (folder / _DONE).exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with folder.with_suffix(".lock").open("w") as lock:
                _acquire(lock, tick)
                if not (folder / _DONE).exists():  # whoever held the lock may have done it
                    _install(folder, requirements, tick)
                    (folder / _DONE).touch()
        except OSError as error:
            raise Unavailable(f"can't install PyTorch into {folder}: {error.strerror}") from None
    return folder / "bin" / "python"


def _acquire(lock: IO[str], tick: Tick) -> None:
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            tick()
            time.sleep(_TICK_SECONDS)


def _install(folder: Path, requirements: Sequence[str], tick: Tick) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted install left
    print(f"Installing PyTorch into {folder} (once)", file=sys.stderr, flush=True)
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--no-input", "--no-compile"]
    for command in ([sys.executable, "-m", "venv", str(folder)], [*pip, *requirements]):
        if cause := run(command, "Installing", tick, {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}):
            shutil.rmtree(folder, ignore_errors=True)
            raise Unavailable(f"can't install PyTorch, which converts the model: {cause}")


def run(command: Sequence[str], label: str, tick: Tick, env: Mapping[str, str]) -> str | None:
    """Gives the last line of a command that failed. A terminal shows each line in turn."""
    from tqdm import tqdm  # the servers load this module too

    ours = ("CALLBOARD_", "PYTHON")  # secrets, and paths to packages that are not its own
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    deadline = time.monotonic() + limits.MODEL_CONVERSION_SECONDS
    with (
        tempfile.TemporaryFile() as log,
        tqdm(desc=label, bar_format=_STATUS_LINE, leave=False, disable=None) as bar,
        subprocess.Popen(
            dying_with_parent(command),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**inherited, **NO_TELEMETRY, **env},
        ) as process,
    ):
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    minutes = limits.MODEL_CONVERSION_SECONDS // 60
                    raise TimedOut(f"{label.lower()} took over {minutes} minutes")
                tick()
                bar.set_postfix_str(_last_line(log))
                time.sleep(_TICK_SECONDS)
        finally:
            process.kill()
        if process.returncode < 0:
            return f"it was killed by signal {-process.returncode}, perhaps for want of memory"
        return (_last_line(log) or "it gave no reason") if process.returncode else None


def _last_line(log: IO[bytes]) -> str:
    start = max(0, os.fstat(log.fileno()).st_size - _TAIL_BYTES)
    tail = os.pread(log.fileno(), _TAIL_BYTES, start).decode(errors="replace")
    return tail.strip().rpartition("\n")[2].strip()
