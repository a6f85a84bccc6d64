import os
import subprocess

import pytest

from callboard.common import limits
from callboard.common.errors import Unavailable
from callboard.local.disk import Disk
from callboard.processes.supervisor import python_module
from tests.support.programs import cannot_run


@pytest.fixture
def leave_free(monkeypatch):
    def leave(mib, inodes=10**6):
        found = os.statvfs_result((limits.MIB, limits.MIB, 9**9, mib, mib, 9**9, 0, inodes, 0, 255))
        monkeypatch.setattr(os, "statvfs", lambda _: found)

    return leave


def test_up_on_a_disk_that_mongodb_fills_says_so(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        cannot_run("a small disk takes root")
    small = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs -o size=64k small "$0"; exec "$@"']
    up = python_module("callboard", "up", "--dir", tmp_path / "data", "--port", 0)

    done = subprocess.run([*small, tmp_path, *up], capture_output=True, text=True, timeout=150)

    assert done.returncode == 1
    assert f"the disk of {tmp_path / 'data'} is full" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("free", "said"), [((50,), "is full, with 50 MiB"), ((999, 3), "inodes"), ((999,), "^exited$")]
)
def test_a_failure_is_put_down_to_the_disk_only_if_that_is_full(tmp_path, leave_free, free, said):
    leave_free(*free)

    with pytest.raises(Unavailable, match=said), Disk(tmp_path).explaining_failure():
        raise Unavailable("exited")


def test_each_filling_is_logged_once(tmp_path, leave_free, caplog):
    disk = Disk(tmp_path)

    for mib in (999, 50, 40, 999, 30):
        leave_free(mib)
        disk.warn_if_filled()

    assert [record.message for record in caplog.records] == ["disk.full"] * 2
