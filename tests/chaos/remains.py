"""What a fleet with nothing to do still holds, and what its logs confess."""

import re
from contextlib import suppress

import psutil

from tests.chaos.history import Crashed
from tests.support.jobs import processes_with
from tests.support.processes import is_gone, marked
from workers.sandbox import Sandbox, cgroups

# Workers' calls are in no client's history, so the 500s that they got are found here.
_CRASH = re.compile(r"[a-z]+\.\w*crashed|child\.exited|Exception in thread|Unrecoverable error")
_CONSUMERS = 2


def crashes(fleet):
    for name in (*fleet.roles, *fleet.workers, *fleet.stand_ins):
        for sign in sorted(set(_CRASH.findall(fleet.log(name)))):
            if sign != "child.exited" or not was_starved(fleet, name):
                yield Crashed(name, f"its log has '{sign}'")


def was_starved(fleet, name):
    return name in fleet.machines and fleet.machines[name].has_starved_the_worker


def leaks(fleet, job_mark, podmans=()):
    """For a fleet that has no job and no deployed model."""
    found = [*_stray_processes(fleet, job_mark)]
    for service in podmans:
        with service.client() as api:
            found += [f"the container {it['Id']}, {it['State']}" for it in api.containers(all=True)]
    for worker in fleet.workers:
        machine = fleet.machines.get(worker)
        folder = machine.folder if machine else fleet.worker_folder(worker)
        for pattern in ("sandbox/job-*", "outbox/*", "cache/*.partial"):
            found += [f"the file or folder {path}" for path in folder.glob(pattern)]
        prefix = sandbox_of(fleet, worker)._bubblewrap._cgroup_prefix
        own = machine.cgroups if machine else cgroups.find()
        found += [f"the cgroup {path}" for path in own.children(prefix)]
    return found


def sandbox_of(fleet, worker):
    return Sandbox(fleet.worker_folder(worker) / "sandbox", owner=worker)


def _stray_processes(fleet, job_mark):
    expected = {process for name in fleet.roles for process in fleet.processes(name)}
    everyone = {*marked("TEST_FLEET", fleet.env["TEST_FLEET"]), *processes_with(job_mark)}
    for worker in fleet.workers:
        tree = fleet.processes(worker)
        consumers = [each for each in tree if "workers.consumer" in _command(each)]
        expected.update(tree[:1], consumers[:_CONSUMERS])
        everyone.update(tree)
    for process in everyone - expected:
        if not is_gone(process):
            yield f"the process {process.pid}: {_command(process)}"


def _command(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""
