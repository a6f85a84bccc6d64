"""The script that starts a `host` stage, inside the sandbox and without privileges.

Before any of the job's code runs, it answers with one line on its standard input: `ready`, or
why the entrypoint can't start. No answer means that the sandbox itself is broken. The stage's
variables are set last, so that `LD_PRELOAD` and its like reach only the stage.
"""

import functools
import subprocess
from shlex import join, quote

from callboard.common import limits
from callboard.protocol.stages import Stage
from workers.sandbox.bwrap_command import SYSTEM_PATH
from workers.sandbox.workspace import JOB, Workspace

PATH = "/etc/callboard-stage"
READY = "ready"

_DEFAULTS = {
    "PATH": SYSTEM_PATH,
    "HOME": "/tmp",
    "USER": "job",
    "LANG": "C.UTF-8",
    "PYTHONUNBUFFERED": "1",  # what was printed before a time-out is the best clue to it
}

_CHECKS = r"""
refuse() { printf '%s\n' "$1" >&0; exit 127; }
locate() {
    case $1 in */*) found=$1; [ -f "$found" ] && [ -x "$found" ]; return; esac
    rest=$search:
    while [ -n "$rest" ]; do
        found=${rest%%:*}; found=${found:-.}/$1; rest=${rest#*:}
        [ -f "$found" ] && [ -x "$found" ] && return
    done
    return 1
}
cd -- "$folder" 2>/dev/null || refuse "there is no working directory $folder"
if ! locate "$program"; then
    [ -e "$program" ] && refuse "the entrypoint $program is not executable"
    refuse "the entrypoint $program was not found"
fi
case $found in /usr/*|/bin/*) line= ;; *) read -r line 2>/dev/null <"$found" ;; esac
case $line in '#!'*)
    set -f -- ${line#??}
    case $1:$2 in */env:-*) ;; */env:*) shift ;; esac
    case $1 in *"$return") refuse "the entrypoint $program has Windows line ends"; esac
    [ -z "$1" ] || locate "$1" || refuse "the entrypoint $program needs $1, which was not found"
esac
"""


def script(stage: Stage, workspace: Workspace, advisory_cpus: str) -> str:
    program = stage.entrypoint[0]
    variables = [f"{name}={value}" for name, value in _DEFAULTS.items()] + stage.variables
    search = [text for text in variables if text.startswith("PATH=")][-1].removeprefix("PATH=")
    # env would take a program with `=` in its name for one more variable.
    via = ["/usr/bin/nice", "-n0", "--"] if "=" in program else []
    pin = ["taskset", "-c", advisory_cpus] if advisory_cpus else []
    command = [*pin, *_env_program(), "-i", "--", *variables, *via, *stage.entrypoint]
    processes = stage.processes + 1  # bwrap's init may count too
    return "\n".join(
        [
            f"program={quote(program)} search={quote(search)} return='\r'",
            f"folder={quote(workspace.working_directory or str(JOB))}",
            _CHECKS,
            "umask 022; ulimit -c 0",
            # One file may pass the disk limit, by just enough for the watch to see it.
            f"ulimit -f {(stage.disk_bytes + limits.MIB) // 512} 2>/dev/null",
            f"ulimit -u {processes} 2>/dev/null || ulimit -p {processes} 2>/dev/null",
            f"echo {READY} >&0",
            f"exec {join(command)} </dev/null",
        ]
    )


@functools.cache
def _env_program() -> tuple[str, ...]:
    """Signals that the worker ignores would stay ignored. Not every env can undo that."""
    resetting = ("/usr/bin/env", "--default-signal")
    trial = subprocess.run([*resetting, "true"], env={"PATH": SYSTEM_PATH}, capture_output=True)
    return resetting if trial.returncode == 0 else resetting[:1]
