"""What a worker host does its work with, put together from its options."""

import functools
import logging

from callboard.common import limits
from callboard.common.errors import CallboardError
from callboard.processes import programs
from callboard.settings import Settings
from workers import gpus
from workers.admission import Admission
from workers.api import Api
from workers.autograding import Grader
from workers.autograding.environments import Environments
from workers.cache import Cache, FileCache
from workers.checks import SelfChecks
from workers.gpus import Gpus
from workers.host import Host
from workers.jobs import JobRunner
from workers.kept_replica import Supplies
from workers.live_logs import LiveLogs
from workers.model_environments import ModelEnvironments
from workers.sandbox import Sandbox

log = logging.getLogger(__name__)

_ENVIRONMENTS = "environments"


class Components:
    def __init__(self, settings: Settings, host: Host, api: Api) -> None:
        self.sandbox = _sandbox_for(host, runs_stages=bool(host.slots))
        self.files = FileCache(host.directory / "cache", api.transport)
        grader = Grader(self.sandbox, _builder(host, self.sandbox))
        for_models = functools.cache(lambda: _builder(host, _sandbox_for(host, runs_stages=True)))
        self.for_replicas = Supplies(self.files, ModelEnvironments(for_models), Gpus(gpus.find()))
        self.live_logs = LiveLogs(api)
        self.runner = JobRunner(self.sandbox, grader, self.files, self.live_logs.of)
        caches = [self.files, Cache(host.directory / _ENVIRONMENTS)]
        self.admission = Admission(host.directory, settings.min_free_disk * limits.MIB)
        self.checks = SelfChecks(host, self.sandbox, caches, settings.min_free_disk, self.admission)


def _builder(host: Host, sandbox: Sandbox) -> Environments:
    online = not host.offline_installs
    installer = sandbox.allowing_network() if online else sandbox
    return Environments(host.directory / _ENVIRONMENTS, installer, networking=online)


def _sandbox_for(host: Host, *, runs_stages: bool) -> Sandbox:
    try:
        bwrap = programs.find("bwrap") if runs_stages else None
    except CallboardError as error:  # it may still run containers and serve models
        log.warning("runner.unusable", extra={"runner": "bubblewrap", "why": error})
        bwrap = None
    return Sandbox(
        host.directory / "sandbox",
        owner=host.id,
        allow_network=host.allow_network,
        allow_privileged=host.allow_privileged,
        bwrap=bwrap,
    )
