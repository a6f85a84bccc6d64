import csv

import pytest

from callboard.common.limits import GIB, MIB
from tests.support import students
from tests.support.classes import write_tree
from workers.sandbox import account, capacity
from workers.sandbox.shortages import DiskGauge


@pytest.mark.parametrize(
    ("free", "has_room", "is_short"),
    [
        ([130 * MIB, 70 * MIB, 10 * MIB, 500 * MIB], False, True),
        ([130 * MIB, 70 * MIB, 10 * MIB, 500 * MIB], True, False),
        ([12 * MIB, 11 * MIB, 10 * MIB], False, False),
        ([2 * GIB, GIB, 2 * GIB], False, False),
    ],
)
def test_a_disk_that_may_have_been_full_between_two_looks_counts_as_short(
    tmp_path, monkeypatch, free, has_room, is_short
):
    readings = iter(free)
    monkeypatch.setattr(capacity, "free_disk_bytes", lambda _: next(readings))
    gauge = DiskGauge(tmp_path, looks_ahead=not has_room)

    assert any(gauge.is_short() for _ in free[1:]) == is_short


@pytest.mark.parametrize(("room_helps", "row"), [(True, "graded,7"), (False, "host_error,")])
def test_locally_too_a_voided_job_runs_again_with_its_room(
    callboard, tmp_path, monkeypatch, room_helps, row
):
    def is_short(_):
        in_a_job = account.current().doubts_kills
        return in_a_job and not (room_helps and account.current().has_room)

    monkeypatch.setattr(DiskGauge, "is_short", is_short)
    write_tree(tmp_path / "hw", students.autograder())
    write_tree(tmp_path, {"class/ada.sh": "echo 7"})

    callboard("grade", "hw", "class", status=int(not room_helps))

    with (tmp_path / "grades.csv").open(encoding="utf-8") as file:
        (found,) = csv.DictReader(file)
    assert f"{found['status']},{found['score']}" == row
