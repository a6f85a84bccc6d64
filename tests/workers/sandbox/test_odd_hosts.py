"""Hosts that differ from this one. tests/hosts has what needs a real systemd or AppArmor."""

import os
import threading

import pytest

from callboard.protocol.room import Void
from callboard.protocol.stages import BUBBLEWRAP, Stage
from workers.sandbox import Sandbox, apparmor, cgroups


def test_the_sandbox_works_on_a_python_without_memfd_create(tmp_path, bwrap, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)

    assert BUBBLEWRAP in Sandbox(tmp_path, owner="test", bwrap=bwrap).probe().abilities


@pytest.mark.parametrize("restricted", [0, 1])
@pytest.mark.parametrize(
    "complaint",
    [
        "setting up uid map: Permission denied",
        "loopback: Failed RTM_NEWADDR: Operation not permitted",
    ],
)
def test_under_ubuntus_restriction_the_advice_is_a_profile_for_the_bwrap_in_use(
    tmp_path, monkeypatch, complaint, restricted
):
    (real := tmp_path / "real-bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2\n")
    real.chmod(0o755)
    (tmp_path / "bwrap").symlink_to(real)
    (tmp_path / "sysctl").write_text(f"{restricted}\n")
    monkeypatch.setattr(apparmor, "_RESTRICTION", tmp_path / "sysctl")

    probe = Sandbox(tmp_path / "jobs", owner="test", bwrap=tmp_path / "bwrap").probe()

    problem = probe.problems[BUBBLEWRAP]
    assert complaint in problem
    assert (f'"{real}" flags=(unconfined) {{ userns, }}' in problem) == restricted
    assert ("sudo apparmor_parser -r /etc/apparmor.d/" in problem) == restricted


@pytest.mark.parametrize(("oom_group", "void"), [(1, Void.MEMORY), (0, None)])
def test_a_job_is_stopped_before_a_container_that_dies_whole_is_full(
    tmp_path, bwrap, monkeypatch, oom_group, void
):
    for name, value in {"oom.group": oom_group, "max": 1000, "current": 950}.items():
        (tmp_path / f"memory.{name}").write_text(f"{value}\n")
    monkeypatch.setattr(cgroups, "find", lambda: cgroups.Cgroups({}))
    monkeypatch.setattr(cgroups, "own_folders", lambda: {"": tmp_path})
    sandbox = Sandbox(tmp_path / "jobs", owner="test", bwrap=bwrap)
    stage = Stage("host", entrypoint=("sleep", "20" if void else "0.3"))

    with sandbox.workspace() as workspace:
        report = sandbox.run([stage], workspace, stop=threading.Event())

    assert (report.void, report.success) == (void, not void)
