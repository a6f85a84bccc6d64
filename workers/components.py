"""What a worker host does its work with, put together from its options."""

import logging

from callboard.common import limits
from callboard.common.errors import CallboardError
from callboard.processes import programs
from callboard.settings import Settings
from workers.admission import Admission
from workers.api import Api
from workers.autograding import Grader
from workers.autograding.environments import Environments
from workers.cache import Cache, FileCache
from workers.checks import SelfChecks
from workers.host import Host
from workers.jobs import JobRunner
from workers.live_logs import LiveLogs
from workers.sandbox import Sandbox

log = logging.getLogger(__name__)


class Components:
    def __init__(self, settings: Settings, host: Host, api: Api) -> None:
        self.sandbox = _sandbox_for(host)
        self.files = FileCache(host.directory / "cache", api.transport)
        environments = host.directory / "environments"
        online = not host.offline_installs
        installer = self.sandbox.allowing_network() if online else self.sandbox
        grader = Grader(self.sandbox, Environments(environments, installer, networking=online))
        self.live_logs = LiveLogs(api)
        self.runner = JobRunner(self.sandbox, grader, self.files, self.live_logs.of)
        caches = [self.files, Cache(environments)]
        self.admission = Admission(host.directory, settings.min_free_disk * limits.MIB)
        self.checks = SelfChecks(host, self.sandbox, caches, settings.min_free_disk, self.admission)


def _sandbox_for(host: Host) -> Sandbox:
    try:
        bwrap = programs.find("bwrap") if host.slots else None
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
