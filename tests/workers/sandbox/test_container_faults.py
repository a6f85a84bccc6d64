"""What Docker Engine does only now and then, or under systemd. tests/hosts has the real one."""

import json
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from callboard.protocol.stages import Stage
from tests.support.waiting import wait_until
from workers.sandbox import capacity, cgroups, container_view
from workers.sandbox.container_faults import Diagnosis
from workers.sandbox.container_view import ContainerView
from workers.sandbox.daemon import Daemon
from workers.sandbox.endings import Ending, HostFault, Voided
from workers.sandbox.watch import Watch

PLENTY = SimpleNamespace(machine_ran_short=False, reached_its_limit=False, was_seen=True)


def docker(*actions, kernel=None):
    daemon = Daemon()
    daemon.version = {"Components": [{"Name": "Engine"}]}
    daemon.info = {"KernelVersion": kernel or os.uname().release, "NCPU": 2}
    daemon.api = Mock()
    daemon.api.info.return_value = {"SystemTime": "2026-03-01T10:00:00.123456789Z"}
    daemon.api.inspect_container.return_value = {"State": {"OOMKilled": False, "Pid": os.getpid()}}
    lines = [json.dumps({"Type": "container", "Action": action}) + "\n" for action in actions]
    daemon.api.get.return_value.content = "".join(lines).encode()
    return daemon


def diagnosis(daemon, *, killed_before=False):
    watch = Watch(Stage("busybox"), Mock(path=Path()), threading.Event(), 0)
    watch.account = SimpleNamespace(doubts_kills=not killed_before)
    return Diagnosis(daemon, "c0ffee", watch)


@pytest.mark.parametrize("kernel", [None, "6.10.14-linuxkit"])
def test_an_exit_counts_only_if_the_daemon_saw_it_and_sent_no_signal(kernel):
    assert diagnosis(docker("die", kernel=kernel)).ending(0, PLENTY) is Ending.EXITED
    for daemon in (docker("kill", "die", kernel=kernel), docker(kernel=kernel)):
        with pytest.raises(HostFault, match="daemon stopped"):
            diagnosis(daemon).ending(0, PLENTY)


def test_a_kill_for_memory_that_docker_misses_is_named_the_second_time(monkeypatch):
    monkeypatch.setattr(capacity, "memory_kills", lambda _: 7)
    first, second = diagnosis(docker("die")), diagnosis(docker("die"), killed_before=True)
    monkeypatch.setattr(capacity, "memory_kills", lambda _: 8)

    with pytest.raises(Voided):
        first.ending(137, PLENTY)
    assert second.ending(137, PLENTY) is Ending.OUT_OF_MEMORY


@pytest.mark.parametrize("ended", [True, False])
def test_a_shortage_at_a_containers_end_counts_however_late_the_daemon_tells_of_that(
    tmp_path, monkeypatch, ended
):
    (own := tmp_path / "c0ffee").mkdir()
    (tmp_path / "memory.max").write_text("1000\n")
    monkeypatch.setattr(cgroups, "own_folders", lambda of: {"": own})
    view = ContainerView(docker(), "c0ffee", Stage("busybox", memory="32m"))
    wait_until(lambda: view.sample_cpu() and view.machine_ran_short, "the shortage to be seen")

    if ended:
        own.rmdir()
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(container_view, "time", Mock(monotonic=lambda: time.monotonic() + 60))
    view.sample_cpu()

    assert view.machine_ran_short == ended


def test_a_kill_for_memory_in_a_container_that_was_never_seen_counts_the_second_time():
    daemon = docker("die")
    daemon.api.inspect_container.return_value["State"]["OOMKilled"] = True
    unseen = SimpleNamespace(**vars(PLENTY) | {"was_seen": False})

    with pytest.raises(Voided, match="perhaps the machine's"):
        diagnosis(daemon).ending(137, unseen)
    assert diagnosis(daemon, killed_before=True).ending(137, unseen) is Ending.OUT_OF_MEMORY
    assert diagnosis(daemon).ending(137, PLENTY) is Ending.OUT_OF_MEMORY


def test_a_full_slice_is_seen_though_its_container_ends_before_the_first_sample(
    tmp_path, monkeypatch
):
    (own := tmp_path / "c0ffee").mkdir()
    monkeypatch.setattr(cgroups, "own_folders", lambda of: {"": own})
    daemon, stage = docker(), Stage("busybox", memory="32m")
    earlier = ContainerView(daemon, "c0ffee", stage)
    wait_until(lambda: earlier.sample_cpu() and earlier.was_seen, "a container to be seen")
    assert not ContainerView(daemon, "decade", stage).machine_ran_short

    (tmp_path / "memory.max").write_text("1000\n")

    assert ContainerView(daemon, "decade", stage).machine_ran_short
