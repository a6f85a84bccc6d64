"""Finding and sharing out devices, which a stand-in for `nvidia-smi` lists."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gpus import install_nvidia_smi
from workers import gpus
from workers.gpus import Gpus

LISTING = """\
GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-aa11)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-bb22)
  MIG 3g.20gb     Device  0: (UUID: MIG-cc33)
  MIG 1g.5gb      Device  1: (UUID: MIG-dd44)
GPU 2: Tesla T4 (UUID: GPU-ee55)
"""


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, "GPU-aa11 MIG-cc33 MIG-dd44 GPU-ee55"),
        ("0, 2", "GPU-aa11 GPU-ee55"),
        ("GPU-bb", "MIG-cc33 MIG-dd44"),
        ("MIG-dd44,GPU-e", "MIG-dd44 GPU-ee55"),
        ("", ""),
        ("-1", ""),
    ],
)
def test_a_worker_offers_the_cards_and_slices_that_it_may_use(
    tmp_path, monkeypatch, visible, expected
):
    monkeypatch.setenv("PATH", install_nvidia_smi(tmp_path, LISTING))
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    if visible is not None:
        monkeypatch.setenv(gpus.VISIBLE, visible)

    assert [gpu["id"] for gpu in gpus.find()] == expected.split()


def test_no_driver_or_a_broken_one_means_no_devices(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (gpus.find(), caplog.records) == ([], [])

    words = "Failed to initialize NVML: Driver/library version mismatch"
    monkeypatch.setenv("PATH", install_nvidia_smi(tmp_path, words, status=18))
    assert (gpus.find(), caplog.records[0].why) == ([], words)


def test_a_device_has_one_holder_and_the_next_waits_for_it_or_gives_up():
    pool, never, given_up = Gpus(["a", "b", "c"]), threading.Event(), threading.Event()

    def take(count, until):
        with pool.held(count, until) as own:
            return own

    with ThreadPoolExecutor() as threads:
        with pool.held(2, never) as first:
            waiting, leaving = threads.submit(take, 3, never), threads.submit(take, 2, given_up)
            assert (first, take(1, never)) == (["a", "b"], ["c"])
            given_up.set()
            assert (leaving.result(30), waiting.done()) == ([], False)
        assert sorted(waiting.result(30)) == ["a", "b", "c"]
