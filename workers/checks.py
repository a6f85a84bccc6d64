"""The worker's self-checks: enough disk, and runners that work. Every heartbeat carries them."""

import importlib.metadata
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from callboard.common import limits
from callboard.formats.autograders import spec
from callboard.formats.models.layout import Runtime
from callboard.protocol import model_abilities
from callboard.protocol.abilities import FILES
from callboard.protocol.stages import BUBBLEWRAP, DOCKER
from callboard.protocol.worker_messages import Checks
from callboard.protocol.worker_states import DISK
from workers.admission import Admission
from workers.cache import Cache
from workers.host import KEY, Host
from workers.sandbox import Probe, Sandbox, capacity

log = logging.getLogger(__name__)

# The disk is looked at every interval, and so is a runner that is broken. Trying one that works
# starts a sandbox, so that happens less often, and after each job that the host failed.
_INTERVALS_BETWEEN_PROBES = 6
_LEAST_SECONDS = 1
_FOR_MODELS = model_abilities.stated(
    Runtime, onnx_on_cuda=any(importlib.metadata.distributions(name="onnxruntime-gpu"))
)


class SelfChecks:
    """They run in a thread of their own: a daemon that hangs must not hold up a heartbeat."""

    def __init__(
        self,
        host: Host,
        sandbox: Sandbox,
        caches: list[Cache],
        least_mib: int,
        admission: Admission,
    ) -> None:
        self._admission = admission
        self._host = host
        self._sandbox = sandbox
        self._caches = caches
        self._least_bytes = least_mib * limits.MIB
        self._probe = Probe(frozenset(), {}, {})
        self._probed_at = 0.0
        self._expected = {BUBBLEWRAP} if sys.platform == "linux" else set()
        self._expected |= {DOCKER} if os.environ.get("DOCKER_HOST") else set()
        self._doubted = threading.Event()
        self._running = threading.Lock()
        self._closed = False
        self.found: Checks = {"abilities": [], "limits": {}, "problems": {}}

    @property
    def probe(self) -> Probe:
        """The last trial of the runners."""
        return self._probe

    def doubt(self) -> None:
        """Check everything now."""
        self._doubted.set()

    def run(self, *, runners: bool = True) -> bool:
        """Says whether there is news."""
        if runners and self._host.slots:
            self._try_runners()
        problems = {**self._runner_problems(), **self._disk_problem()}
        for check in problems.keys() - self.found["problems"].keys():
            log.warning("check.failed", extra={"check": check, "why": problems[check]})
        before = self.found
        abilities = {*self._probe.abilities, FILES, *spec.ABILITIES}
        self.found = {
            "abilities": sorted(_FOR_MODELS | abilities if self._host.slots else _FOR_MODELS),
            "limits": self._probe.limits,
            "problems": {check: why[: limits.TEXT_LENGTH] for check, why in problems.items()},
        }
        return self.found != before

    def keep_running(self, interval: Callable[[], float], on_news: Callable[[], None]) -> None:
        while True:
            pause = max(interval(), _LEAST_SECONDS)
            doubted = self._doubted.wait(pause)
            self._doubted.clear()
            is_old = time.monotonic() - self._probed_at >= _INTERVALS_BETWEEN_PROBES * pause
            with self._running:
                if self._closed:
                    return
                if self.run(runners=doubted or is_old or bool(self._runner_problems())):
                    on_news()

    def close(self, patience: float) -> None:
        """Waits for a check that is under way, so that its sandbox is not left behind."""
        self._closed = True
        if self._running.acquire(timeout=patience):
            self._running.release()

    def _try_runners(self) -> None:
        began_at = time.monotonic()
        probe = self._sandbox.probe()
        if self._probe.limits and self._sandbox.shortages.since(began_at):
            return  # the trial lacked room, which says nothing of the runner
        for runner in probe.problems.keys() - self._probe.problems.keys() - self._expected:
            log.info("runner.unusable", extra={"runner": runner, "why": probe.problems[runner]})
        self._probe, self._probed_at = probe, time.monotonic()
        self._expected |= probe.limits.keys()

    def _runner_problems(self) -> dict[str, str]:
        """A host that never had Docker is not broken, unless it has no other runner."""
        return {
            runner: why
            for runner, why in self._probe.problems.items()
            if runner in self._expected or not self._probe.limits
        }

    def _disk_problem(self) -> dict[str, str]:
        folder = self._host.directory
        try:
            if not (folder / KEY).exists():  # its socket has gone too, so tickets reach nobody
                return {DISK: f"the worker's own files in {folder} were removed; restart it"}
            if capacity.disk_is_low(folder, self._least_bytes):
                for cache in self._caches:
                    with suppress(OSError):
                        cache.empty()
            with self._admission.paused() as busy:
                # What jobs hold comes back when they end, and until then no more are claimed.
                excused = busy and DISK not in self.found["problems"]
                if excused or not capacity.disk_is_low(folder, self._least_bytes):
                    return {}
        except OSError as error:
            return {DISK: f"can't read {folder}: {error.strerror}"}
        least = limits.spell_bytes(self._least_bytes)
        return {DISK: f"less than {least} is free in {folder}, or it is out of inodes"}
