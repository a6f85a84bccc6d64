from datetime import timedelta

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from callboard.cli import main
from callboard.common.errors import Invalid
from callboard.common.messages import Nudge
from callboard.fleet import cooldown
from callboard.fleet.health import Failure, Health
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.settings import CooldownRange, Settings
from tests.support.doubles import FakeClock
from tests.support.grading import FAILED, Board
from tests.support.health import BROKE, events, resume, row, sit_out_cooldown, standing, wait, work
from tests.support.racing import race

DEFAULT = CooldownRange(10, 600)


@pytest.mark.parametrize(
    ("bounds", "count", "jitter", "seconds"),
    [
        ((10, 600), 1, 0, 10),
        ((10, 600), 1, 0.5, 15),
        ((10, 600), 2, 0, 20),
        ((10, 600), 3, 0.9, 49),
        ((10, 600), 6, 0.5, 325),
        ((10, 600), 7, 0, 600),
        ((10, 100), 4, 0.5, 85),
        ((10, 100), 32, 0.5, 100),
        ((1, 3600), 12, 0.5, 2048.5),
        ((5, 5), 1, 0.9, 5),
    ],
)
def test_the_delay_doubles_up_to_its_cap(bounds, count, jitter, seconds):
    assert cooldown.delay(count, CooldownRange(*bounds), jitter).total_seconds() == seconds


@pytest.mark.parametrize("text", ["2,30", "2 30", "[2,30]", " [2.0, 30] "])
def test_a_range_is_read_in_each_of_its_spellings(monkeypatch, text):
    monkeypatch.setenv("CALLBOARD_COOLDOWN_RANGE", text)
    assert Settings.from_env().cooldown_range == (2, 30)


@pytest.mark.parametrize("text", ["50,10", "10", "1,2,3", "0,5", "-1,5", "a,b", "nan,5", "1,inf"])
def test_a_wrong_range_is_refused_by_name(monkeypatch, text):
    monkeypatch.setenv("CALLBOARD_COOLDOWN_RANGE", text)
    with pytest.raises(Invalid, match=r"--cooldown-range.*Must be"):
        Settings.from_env()


def test_the_flag_also_takes_its_bounds_as_two_words():
    result = CliRunner().invoke(main, ["control", "--cooldown-range", "50", "10"])
    assert result.exit_code == 2
    assert "0 < LO <= HI" in result.output


@given(st.lists(st.tuples(st.sampled_from(["fail", "pass", "idle"]), st.integers(0, 900))))
def test_any_history_keeps_the_rules_of_delay_and_decay(steps):
    clock, health = FakeClock(), Health()
    worker = {"alive": True, "incarnation": "i", "slots": 1}
    healthy_seconds = 0
    for number, (step, seconds) in enumerate(steps):
        count, is_healthy = len(health.counted), not health.probation
        health.catch_up(worker, DEFAULT, clock.advance(seconds))
        forgiven = (healthy_seconds + seconds) // 600 - healthy_seconds // 600 if is_healthy else 0
        healthy_seconds = healthy_seconds + seconds if is_healthy else 0
        assert len(health.counted) == max(0, count - forgiven)

        count, until = len(health.counted), health.cooling_until
        if step == "fail":
            health.fail(Failure(str(number), clock(), "why", []), DEFAULT)
            if until:
                assert (len(health.counted), health.cooling_until) == (count, until)
            else:
                least = min(600, 10 * 2**count)
                rest = (health.cooling_until - clock()) / timedelta(seconds=1)
                assert least <= rest <= 600
                assert rest < least + 10
            healthy_seconds = 0
        elif step == "pass" and not until:
            health.pass_trial(clock(), clock())
        health.catch_up(worker, DEFAULT, clock())


def test_a_host_error_cools_the_worker_and_each_further_one_doubles_that(board):
    board.join("w1")
    board.submit(9)

    for count, least in enumerate([10, 20, 40], 1):
        assert work(board, "w1", BROKE)
        found = row(board, "w1")
        assert (found["status"], found["failures"]) == ("cooling", count)
        assert found["reason"] == "the sandbox is broken"
        assert least <= found["cooldown_left"] < least + 10
        wait(board, found["cooldown_left"] - 0.5)
        assert board.claim("w1") is None
        board.messages.clear()
        board.wait(0.6)
        assert Nudge("w1") in board.messages


@pytest.mark.parametrize(
    "status", [Status.GRADED, Status.TIMED_OUT, Status.OUT_OF_MEMORY, Status.GRADER_ERROR]
)
def test_a_fault_of_the_student_or_the_assignment_is_not_retried_and_counts_for_nothing(
    board, status
):
    board.join("w1")
    board.submit()

    job = work(board, "w1", Report(status))

    assert board.job(job["_id"])["result"]["status"] == status
    assert standing(board, "w1") == ("active", 0)


def test_failures_during_a_cooldown_and_a_resent_report_neither_count_nor_extend_it(board):
    board.join("w1")
    board.submit(2)
    first, second = board.claim("w1"), board.claim("w1")
    board.finish(first, BROKE)
    left = row(board, "w1")["cooldown_left"]

    wait(board, 5)
    board.finish(first, BROKE)
    board.finish(second, BROKE)

    assert standing(board, "w1") == ("cooling", 1)
    assert row(board, "w1")["cooldown_left"] == pytest.approx(left - 5)


def test_one_death_counts_once_and_registering_again_does_not_end_the_cooldown(board):
    board.join("w1", key="k")
    board.submit(3)
    for _ in range(3):
        board.claim("w1")
    wait(board, 1)

    board.join("w1", key="k")
    board.join("w1", key="k")

    assert standing(board, "w1") == ("cooling", 1)
    assert board.claim("w1") is None
    assert events(board, "w1") == ["joined", "restarted", "joined", "cooled", "restarted", "joined"]


def test_a_worker_that_dies_idle_counts_no_failure(board):
    board.join("w1")
    board.wait(30)

    assert events(board, "w1") == ["joined", "expired"]
    assert standing(board, "w1") == ("active", 0)


def test_nobody_is_cooled_for_what_happened_while_the_api_was_down(board):
    for worker in ("died", "failed"):
        board.join(worker)
    board.submit(2)
    board.claim("died")
    job = board.claim("failed")

    board.wait(50, api_up=False)
    board.finish(job, BROKE)
    board.wait(30, beating=["failed"])

    assert not board.worker("died")["alive"]
    assert [standing(board, worker) for worker in ("died", "failed")] == [("active", 0)] * 2


def test_on_probation_it_gets_one_job_at_a_time_until_one_goes_well(board):
    board.join("w1")
    board.submit(9)
    work(board, "w1", BROKE)
    resume(board, "w1")

    trial = board.claim("w1")
    wait(board, 60)
    assert board.claim("w1") is None
    board.finish(trial, Report(Status.GRADER_ERROR))
    assert row(board, "w1")["probation"]

    work(board, "w1", FAILED)
    assert all(board.claim("w1") for _ in range(3))
    assert events(board, "w1") == ["joined", "cooled", "resumed", "recovered"]


def test_slots_that_claim_at_once_get_one_trial_between_them(real_store, clock):
    board = Board(real_store, clock)
    board.join("w1")
    board.submit(9)
    work(board, "w1", BROKE)
    resume(board, "w1")

    assert sum(job is not None for job in race(lambda _: board.claim("w1"), 8)) == 1


def test_failures_reported_at_once_count_once(real_store, clock):
    board = Board(real_store, clock)
    board.join("w1")
    board.submit(8)
    jobs = [board.claim("w1") for _ in range(8)]

    assert race(lambda n: board.finish(jobs[n], BROKE), 8) == [None] * 8

    assert standing(board, "w1") == ("cooling", 1)
    assert len(board.worker("w1")["health"]["failures"]) == 8


def test_only_healthy_time_forgives_a_failure(board):
    board.join("w1")
    board.submit(3)
    work(board, "w1", BROKE)
    sit_out_cooldown(board, "w1")
    wait(board, 610)
    assert standing(board, "w1") == ("active", 1), "it has yet to do a job well"

    work(board, "w1")
    board.wait(610)
    board.join("w1")
    wait(board, 590)
    assert standing(board, "w1") == ("active", 1), "it was dead for most of that time"
    wait(board, 15)
    assert standing(board, "w1") == ("active", 0)
    assert board.worker("w1")["check_at"] is None
