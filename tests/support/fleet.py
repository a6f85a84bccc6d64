"""A whole Callboard of real processes, for tests of races, restarts and failures.

    def test_a_job_outlives_its_worker(fleet):      # the module's fleet; `own_fleet` is one test's
        fleet.start_worker("a", slots=2)
        ...
        fleet.kill("a")

A process is named `mongodb`, `redis`, `web`, `control`, or by its worker's id. Nothing is
restarted unless the test does it.
"""

import contextlib
import json
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import psutil
import pytest

from callboard.common.ids import random_id
from callboard.local.system import System
from callboard.processes.supervisor import python_module
from callboard.settings import Settings, variable
from callboard.store import Store
from tasks.app import connect_redis
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN
from tests.support.processes import is_gone, marked
from tests.support.servers import fresh_database
from tests.support.waiting import wait_until

HEARTBEAT_INTERVAL = 1.5  # a death is noticed in 3 s, and a loaded machine still keeps up
_LOG_LINES_SHOWN = 60

_running = []


class Fleet(System):
    """Use it in a `with` block. Keyword arguments are settings, such as `max_attempts=1`.

    It has its own Redis. Given the session's `mongodb_server`, it takes a fresh database there;
    without, it starts a MongoDB of its own, which the test may kill.
    """

    def __init__(self, mongodb_server=None, **settings):
        self._cleanup = contextlib.ExitStack()
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="callboard-")))
        defaults = {
            "token": OPERATOR_TOKEN,
            "cluster_token": CLUSTER_TOKEN,
            "heartbeat_interval": HEARTBEAT_INTERVAL,
        }
        if mongodb_server:
            store = self._cleanup.enter_context(fresh_database(mongodb_server, Settings()))
            defaults["mongodb_url"] = store.settings.mongodb_url
        super().__init__(folder, defaults | settings, log_files=True, inherit_settings=False)
        self._mark = self.env["TEST_FLEET"] = random_id()

    def __enter__(self):
        _running.append(self)
        try:
            self.start()
        except BaseException:
            print(self.log_tails(_LOG_LINES_SHOWN))
            self.__exit__()
            raise
        return self

    def __exit__(self, failure=None, *_):
        """Kills everything, and fails if any process of the fleet survives that."""
        _running.remove(self)
        with self._cleanup:
            if failure:
                print(self.log_tails(_LOG_LINES_SHOWN))
            self.kill(*self.children)
            self.stop()
            wait_until(lambda: not marked("TEST_FLEET", self._mark), "every process to end")

    @cached_property
    def store(self):
        store = Store.connect(Settings(mongodb_url=self.env[variable("mongodb_url")]))
        self._cleanup.callback(store.close)
        return store

    @cached_property
    def redis(self):
        return connect_redis(self.broker_url)

    @property
    def broker_url(self):
        return self.env[variable("broker_url")]

    def cli(self, *arguments, status=0, env=None, **options):
        """Run `callboard ARGUMENTS`, and check its exit status unless that is `None`."""
        done = subprocess.run(
            python_module("callboard", *arguments),
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )
        assert status in (None, done.returncode), f"status {done.returncode}: {done.stderr}"
        return done

    def cli_json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def start_worker(self, worker_id, *flags, slots=1, labels=None, env=None, wait=True):
        """Also brings back a worker that was killed or stopped, in the folder that it had."""
        assert worker_id not in self.workers or self.pid(worker_id) is None, "it is still running"
        for key, value in (labels or {}).items():
            flags += ("--label", f"{key}={value}")
        worker = super().start_worker(worker_id, "--slots", slots, *flags, env=env or {})
        if wait:
            self.wait_for_workers(worker_id)
        return worker

    def start_workers(self, *worker_ids, **options):
        """Several new workers, side by side."""
        for worker_id in worker_ids:
            self.start_worker(worker_id, wait=False, **options)
        self.wait_for_workers(*worker_ids)

    def pid(self, name):
        return self.children[name].pid

    def processes(self, name):
        """The named process and all below it, as `psutil.Process`."""
        if self.pid(name) is None:
            return []
        top = psutil.Process(self.pid(name))
        return [top, *top.children(recursive=True)]

    def kill(self, *names):
        """SIGKILL, as when a machine loses power. Redis comes back empty."""
        doomed = [process for name in names for process in self.processes(name)]
        for name in names:
            self.children[name].kill()
        wait_until(lambda: all(map(is_gone, doomed)), f"all processes of {names} to die")

    def terminate(self, name, timeout=30):
        """SIGTERM. Waits for the process, and returns its exit status."""
        self.children[name].stop(timeout)
        return self.children[name].exit_status

    def revive(self, *names):
        """Start processes again as they were, in the order given, and wait until they answer."""
        for name in names:
            self.children[name].start()
            if name in self.servers:
                self.servers[name].wait_until_ready()
        if "web" in names:
            self.wait_for_api(self.roles["web"])

    def restart(self, *names):
        self.kill(*names)
        self.revive(*names)

    def pause(self, name):
        """Freeze a process and all below it, as when a machine hangs."""
        for top in self.processes(name)[:1]:
            _freeze(top)

    def resume(self, name):
        for process in self.processes(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()

    def log(self, name):
        return self.children[name].output.read_text(errors="replace")


def _freeze(process):
    """Parents go first, so that no child is started unseen."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()
        # One thread takes the signal. Until it gets a core, the others go on answering.
        wait_until(lambda: not any(map(_can_run, process.threads())), f"{process} to stop")
        for child in process.children():
            _freeze(child)


def _can_run(thread):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(thread.id).status() in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    return False


@pytest.fixture(scope="module")
def fleet(mongodb_server):
    """Shared by a module's tests. It starts with no workers."""
    with Fleet(mongodb_server) as fleet:
        yield fleet


@pytest.fixture
def own_fleet(mongodb_server):
    with Fleet(mongodb_server) as fleet:
        yield fleet


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [
            ("Logs of the fleet", fleet.log_tails(_LOG_LINES_SHOWN)) for fleet in _running
        ]
    return report
