"""`callboard doctor` on a worker: the one that runs here, or one that this shell would start."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from callboard.cli.doctor_findings import Finding, Verdict
from callboard.processes import programs, systemd
from callboard.protocol.stages import BUBBLEWRAP, DOCKER
from workers import agent_socket, service
from workers.sandbox import Probe, Sandbox

_ANSWER_SECONDS = 30
_READ_ITS_LOG = f"read why with `journalctl -u {service.NAME}`"


def installed() -> tuple[Path | None, list[Finding]]:
    """The folder of the worker that systemd runs, or else why a unit that is there can't tell."""
    unit = systemd.properties(service.NAME, "LoadState", "SubState", "MainPID", "Result")
    if unit.get("LoadState") != "loaded":
        return None, []
    found = f"{service.NAME} is not running ({unit['SubState']})"
    if unit["MainPID"] != "0":
        try:
            return Path(f"/proc/{unit['MainPID']}/cwd").readlink(), []  # it works in its folder
        except PermissionError:
            found, mend = f"only root can ask {service.NAME}", "run this with sudo"
    elif unit["Result"] == "success":
        mend = f"start it with `systemctl start {service.NAME}`"
    else:
        return None, [Finding("worker", Verdict.PROBLEM, found, _READ_ITS_LOG)]
    return None, [Finding("worker", Verdict.WARNING, f"{found}; the rest is of this shell", mend)]


def running_in(directory: Path) -> list[Finding]:
    """What the worker in this folder says of itself. Nothing, if none runs there."""
    try:
        with chdir(directory):
            said = agent_socket.call("describe", timeout=_ANSWER_SECONDS)
    except (FileNotFoundError, ConnectionRefusedError):
        return []
    except PermissionError:
        found = f"{directory} is another user's"
        return [Finding("worker", Verdict.PROBLEM, found, "run this as that user, or with sudo")]
    except (OSError, ValueError):
        found = f"the worker in {directory} does not answer, or is of an older release"
        return [Finding("worker", Verdict.PROBLEM, found, "restart it")]
    if not said["connected"]:
        found = f"{said['id']} is out of touch with {said['url']}"
        contact = Finding("worker", Verdict.PROBLEM, found, "its log says why")
    else:
        contact = Finding("worker", Verdict.OK, f"{said['id']} works for {said['url']}")
    return [contact, *_runners(Probe(frozenset(), **said["sandbox"]))]


def started_here() -> Iterator[Finding]:
    bwrap = programs.present("bwrap")
    with tempfile.TemporaryDirectory(prefix="callboard-") as folder:
        probe = Sandbox(Path(folder), owner="doctor", bwrap=bwrap).probe()
    for finding in _runners(probe):
        if finding.check == BUBBLEWRAP and not bwrap and sys.platform == "linux":
            found = "no bubblewrap 0.8 or newer is here yet, so it was not tried"
            yield Finding(BUBBLEWRAP, Verdict.WARNING, found, "a worker installs it as it starts")
        else:
            yield finding


def _runners(probe: Probe) -> Iterator[Finding]:
    for runner in (BUBBLEWRAP, DOCKER):
        if runner in probe.limits:
            yield _limits(runner, probe.limits[runner])
        elif runner in probe.problems:  # a worker without slots tries neither
            found, _, mend = probe.problems[runner].partition("; ")
            verdict = Verdict.WARNING if probe.limits else Verdict.PROBLEM
            yield Finding(runner, verdict, found, mend or None)
    if probe.killed_together:
        found = "jobs are stopped as memory runs short, but a burst would kill the worker too"
        mend = "set the kubelet's `singleProcessOOMKill: true`, or systemd's `OOMPolicy=continue`"
        yield Finding("out of memory", Verdict.WARNING, found, mend)


def _limits(runner: str, held: dict[str, str]) -> Finding:
    found = "works; limits: " + ", ".join(f"{name} {how}" for name, how in held.items())
    if held.get("memory") == "kernel":
        return Finding(runner, Verdict.OK, found)
    mend = "for a hard memory limit, give the worker a cgroup (systemd: `Delegate=yes`)"
    return Finding(runner, Verdict.WARNING, found, mend)
