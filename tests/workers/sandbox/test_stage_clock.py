"""What a stage is charged, on a clock and processes that the test moves."""

import pytest

from callboard.protocol.room import Void
from workers.sandbox.cpu_use import CpuUse
from workers.sandbox.endings import Voided
from workers.sandbox.stage_clock import StageClock

STEP = 0.0625


def seconds_until_up(timeout, *, threads, share, cpus=4):
    """For a stage that always has `threads` runnable, and gets `share` CPUs."""
    now = 0
    clock = StageClock(timeout, lambda: CpuUse(share * now, [0] * threads, cpus), lambda: now)
    while not clock.is_up():
        now += STEP
    return now


@pytest.mark.parametrize(
    ("threads", "share", "seconds"),
    [
        (0, 0, 10),  # asleep
        (1, 1, 10),
        (32, 4, 10),  # it waits only for its own threads
        (1, 0.25, 40),
        (4, 2, 20),
        (32, 1, 40),
    ],
)
def test_a_stage_has_the_time_that_it_would_have_had_alone(threads, share, seconds):
    assert seconds_until_up(10, threads=threads, share=share) == pytest.approx(seconds, abs=0.3)


def test_a_host_too_slow_to_tell_gives_no_time_out():
    with pytest.raises(Voided, match=r"in 100 s the stage got only 5\.0 s of its 10 s") as raised:
        seconds_until_up(10, threads=1, share=0.05)

    assert raised.value.cause is Void.CPU


def test_many_spinning_processes_on_a_large_busy_host_are_still_the_students_fault():
    assert seconds_until_up(10, threads=64, share=1, cpus=64) == pytest.approx(100, abs=0.3)


def test_what_was_not_charged_is_told():
    now = 0
    clock = StageClock(10, lambda: CpuUse(now / 4, [0], 1), lambda: now)
    while now < 8:
        now += STEP
        clock.is_up()

    assert clock.waited == pytest.approx(6)
