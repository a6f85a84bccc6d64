"""cgroup v2, on plain folders laid out as the kernel's are."""

import os

import pytest

from callboard.protocol.stages import Stage
from workers.sandbox import capacity, cgroups


@pytest.fixture
def service(tmp_path):
    (folder := tmp_path / "worker.service").mkdir()
    (folder / "cgroup.controllers").write_text("cpu memory pids\n")
    (folder / "cgroup.procs").write_text("4242\n")
    (tmp_path / "cgroup").write_text("0::/worker.service\n")
    (tmp_path / "mountinfo").write_text(f"3 2 0:9 / {tmp_path} rw shared:9 - cgroup2 cgroup2 rw\n")
    return folder


def test_a_cgroup_that_was_not_delegated_is_left_alone(service, tmp_path):
    assert cgroups.find(tmp_path).folders == {}
    assert not (service / "cgroup.subtree_control").exists()


def test_in_a_delegated_cgroup_the_worker_steps_down_beside_its_jobs(
    service, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "listxattr", lambda _: ["user.delegate"])

    assert cgroups.find(tmp_path).folders == dict.fromkeys(["memory", "pids", "cpu"], service)
    assert (service / "callboard-worker" / "cgroup.procs").read_text() == "4242"
    assert (service / "cgroup.subtree_control").read_text() == "+memory +pids +cpu"

    (tmp_path / "cgroup").write_text("0::/worker.service/callboard-worker\n")
    assert cgroups.find(tmp_path).folders["memory"] == service


def test_limits_and_counts_use_the_files_of_v2(service):
    group = cgroups.Cgroups({"memory": service, "pids": service}, unified=True)
    (service / "memory.swap.max").write_text("max")
    (service / "memory.events").write_text("max 7\noom 1\noom_kill 3\n")

    group.limit(Stage("host", memory="64m"), cpus="")

    assert (service / "memory.max").read_text() == str(64 << 20)
    assert (service / "memory.swap.max").read_text() == "0"
    assert group.entrances == [f"{service}/cgroup.procs"]
    assert (group.memory_kills(), group.reached(64 << 20)) == (3, True)


@pytest.mark.parametrize("delegate", ["yes", "no"])
def test_without_a_mark_on_the_cgroup_systemd_is_asked(service, tmp_path, monkeypatch, delegate):
    script = f'#!/bin/sh\ncase "$*" in --system*worker.service) echo Delegate={delegate}; esac\n'
    (tmp_path / "systemctl").write_text(script)
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert bool(cgroups.find(tmp_path).folders) == (delegate == "yes")


def test_the_tightest_cgroup_above_a_worker_is_its_room_and_cached_files_are_free(service):
    (leaf := service / "callboard-worker").mkdir()
    (leaf / "memory.max").write_text("max\n")
    (leaf / "cpu.max").write_text("max 100000\n")
    (service / "memory.max").write_text("9000\n")
    (service / "memory.current").write_text("5000\n")
    (service / "memory.stat").write_text("anon 2000\ninactive_file 2500\nactive_file 500\n")
    (service / "cpu.max").write_text("250000 100000\n")

    assert capacity.free_memory_bytes({"": leaf}) == 7000
    assert (capacity.cpus({"": leaf}, 8), capacity.cpus({"": leaf}, 2)) == (3, 2)
