import sys
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest

from callboard.common.clock import Step
from callboard.fleet import health_updates, liveness, registration
from callboard.jobs import leases
from callboard.lti import turns
from callboard.models import catalog
from callboard.models.desired_state import DEFAULT_WATCH_SECONDS, Autoscaling
from callboard.models.registry import versions
from callboard.models.rollout import sweeps
from callboard.protocol.job_states import Status
from callboard.protocol.webhook_states import Event
from callboard.protocol.worker_states import Departure
from callboard.settings.sweep_schedule import Pace
from callboard.status import totals
from callboard.upkeep import clock_steps, timers, worker_lifecycle
from callboard.upkeep.sweeps import SWEEPS
from callboard.webhooks import deliveries
from tasks import control
from tests.support import health
from tests.support.grading import STAGE
from tests.support.rollouts import Rollout, deployed

HOUR = 3600
every_way = pytest.mark.parametrize(
    "steps", [[HOUR], [-HOUR], [HOUR, -HOUR], [-HOUR, HOUR]], ids=str
)


def step(board, *steps):
    clock_steps.follow(board.store, board.clock)  # the note that is made every second
    for seconds in steps:
        board.clock.advance(seconds)
        clock_steps.follow(board.store, board.clock)
        health.wait(board, 1)


@pytest.fixture
def board(board):
    """It keeps noting the time, as web and control do."""
    sweep = board.sweep
    board.sweep = lambda: (clock_steps.follow(board.store, board.clock), sweep())
    return board


@every_way
def test_the_healthy_live_on_and_the_silent_expire(board, steps):
    board.join("silent")
    board.join("beating")
    step(board, *steps)

    board.wait(30, beating=["beating"])

    assert [board.worker(name)["alive"] for name in ("silent", "beating")] == [False, True]


@pytest.mark.parametrize("back", [40, 42, HOUR])
def test_a_step_back_does_not_hide_that_a_worker_was_lost_in_our_outage(board, back):
    board.join("lost")
    board.wait(30, api_up=False)
    board.wait(10)

    board.clock.advance(-back)
    clock_steps.follow(board.store, board.clock)
    liveness.stamp(board.store, now=board.clock())

    assert liveness.lost_in_outage(board.store, board.worker("lost"), now=board.clock())


@pytest.mark.parametrize("back", [28, 30, 33])
def test_a_step_back_to_the_last_stamp_does_not_hide_our_outage(board, back):
    board.join("lost")
    board.wait(10, beating=["lost"])
    board.wait(30, api_up=False)

    board.clock.advance(-back)
    clock_steps.follow(board.store, board.clock)
    liveness.stamp(board.store, now=board.clock())

    assert liveness.lost_in_outage(board.store, board.worker("lost"), now=board.clock())


def claimed_for_100_seconds(board):
    board.store.settings = replace(board.store.settings, pull_allowance=20)
    board.join("w")
    board.assign(student_pipeline=[{**STAGE, "timeout": 80}])
    board.submit()
    return board.claim("w")


@every_way
def test_an_attempt_keeps_the_time_that_it_had_left(board, steps):
    job = claimed_for_100_seconds(board)
    health.wait(board, 40)
    step(board, *steps)

    health.wait(board, 50)
    assert board.job(job["_id"])["state"] == "running"
    health.wait(board, 15)
    assert board.job(job["_id"])["state"] == "queued"


def test_a_deadline_worked_out_before_a_step_back_is_not_stored_after_it(board, monkeypatch):
    job = claimed_for_100_seconds(board)
    allowed_seconds = leases._allowed_seconds

    def stalling(*arguments):
        monkeypatch.undo()
        board.clock.advance(-HOUR)
        clock_steps.follow(board.store, board.clock)
        return allowed_seconds(*arguments)

    monkeypatch.setattr(leases, "_allowed_seconds", stalling)
    health.wait(board, 150)

    assert board.job(job["_id"])["state"] == "queued"


@every_way
def test_a_drain_keeps_the_time_that_it_had_left(board, steps):
    board.join("w")
    board.submit()
    job = board.claim("w")
    health.drain(board, "w", 30)
    step(board, *steps)

    health.wait(board, 20)
    assert board.job(job["_id"])["state"] == "running"
    health.wait(board, 15)
    assert board.job(job["_id"])["state"] == "queued"


def test_a_cooldown_and_its_probation_do_not_wait_for_the_old_time(board):
    board.join("w")
    board.submit(2)
    health.work(board, "w", health.BROKE)
    left = health.row(board, "w")["cooldown_left"]
    step(board, -HOUR)

    health.wait(board, left)

    assert health.work(board, "w")
    assert health.events(board, "w")[-1] == "recovered"


@every_way
def test_an_upload_keeps_the_time_that_it_had_left(board, steps):
    versions.announce(board.store, "m", now=board.clock())
    step(board, *(2 * seconds for seconds in steps))

    for seconds, state in ((HOUR - 10, "REGISTERING"), (20, "DEPLOY_FAILED")):
        sweeps.enforce_deadlines(board.store, now=board.clock.advance(seconds))
        assert catalog.named(board.store, "m").state == state


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_a_loading_replica_keeps_the_time_that_it_had_left(seconds):
    rollout = Rollout("a").deploy(1, 1)
    allowed = rollout.model.wanted.load_time.total_seconds()
    step_for(rollout, seconds)

    rollout.wait(allowed - 1)
    assert not rollout.model.failures
    rollout.wait(2)
    assert rollout.model.failures


def step_for(rollout, seconds):
    now = rollout.clock.advance(seconds)
    timers._move_model(Step(timedelta(seconds=seconds), now), rollout.model)
    rollout.reconcile()


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_scaling_down_keeps_the_time_that_it_had_left(seconds):
    rollout = Rollout().deploy(1, autoscaling=Autoscaling(3, scale_down_after=60))
    rollout.settle()
    rollout.report(requests=6)
    rollout.settle()
    step_for(rollout, seconds)

    rollout.wait(59)
    assert rollout.model.target == 3
    rollout.report(sender="another web", requests=1)
    rollout.wait(2)
    assert rollout.model.target == 1


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_the_watch_over_a_new_version_keeps_the_time_that_it_had_left(seconds):
    rollout = deployed(1).deploy(2, 1)
    rollout.settle()
    step_for(rollout, seconds)

    rollout.wait(DEFAULT_WATCH_SECONDS - 1)
    assert rollout.model.wanted.watch
    rollout.wait(2)
    assert not rollout.model.wanted.watch


def test_a_webhook_hears_of_what_ended_before_a_step_back(board):
    board.assign()
    hook = {
        "_id": "h",
        "course": "cs1",
        "events": [Event.JOB_FINISHED],
        "created_at": board.clock(),
    }
    board.store.webhooks.insert_one(hook)
    board.join("w")
    board.submit(2)
    health.work(board, "w")
    board.sweep()
    health.work(board, "w")  # this one is not announced yet

    step(board, -HOUR)

    assert all(deliveries.take(board.store, "h", now=board.clock()) for _ in range(2))


def test_totals_count_each_result_once_after_a_step_back(board):
    board.skipped_sweeps.remove(totals.sweep)
    board.join("w")
    board.submit(2)
    step(board, 60)
    health.work(board, "w")
    health.wait(board, 15)
    step(board, -60)
    health.work(board, "w")

    health.wait(board, 15)
    assert totals.finished(board.store)[Status.GRADED] == 1
    health.wait(board, 90)
    assert totals.finished(board.store)[Status.GRADED] == 2


@pytest.mark.parametrize("steps", [[-HOUR], [-HOUR, 600]], ids=str)
def test_a_write_that_straggles_in_with_the_old_time_is_pulled_back_too(board, steps):
    worker, old_time = board.join("w"), board.clock()
    step(board, *steps)

    liveness.touch(board.store, liveness.Heard("w", worker["incarnation"], old_time), 10)
    liveness.stamp(board.store, now=old_time)
    board.wait(35)

    assert not board.worker("w")["alive"]


def test_a_wait_that_straggles_in_with_the_old_time_lasts_ten_minutes_at_most(board):
    old_time = board.clock()
    step(board, -HOUR)

    board.store.lti_ties.insert_one({"_id": "tie", "due_at": old_time})
    clock_steps.follow(board.store, lambda: board.clock.advance(1))

    assert turns.sweep(board.store, now=board.clock.advance(600))


def test_a_note_of_the_time_that_is_stored_late_does_not_hide_a_step_back(board):
    board.join("w")
    step(board)
    old_time = board.clock.advance(1)

    def overtaken():
        step(board, HOUR)
        return old_time

    clock_steps.follow(board.store, overtaken)
    clock_steps.follow(board.store, lambda: board.clock.advance(-HOUR))
    board.wait(35)

    assert not board.worker("w")["alive"]


def test_a_step_ahead_that_is_followed_late_moves_no_timer_back(board):
    ahead = Step(timedelta(hours=1), board.clock())
    board.clock.advance(30)
    board.join("w")
    board.submit()
    job_id = board.claim("w")["_id"]
    before = board.worker("w"), board.job(job_id)

    timers.move(board.store, ahead)

    assert (board.worker("w"), board.job(job_id)) == before


def test_a_departure_that_is_cut_short_is_looked_at_even_after_a_step_back(board, monkeypatch):
    board.join("w")
    health.drain(board, "w", 30)
    with monkeypatch.context() as crash, suppress(SystemExit):
        crash.setattr(health_updates, "change", lambda *_, **__: sys.exit())
        registration.end(board.store, board.worker("w"), Departure.SIGNED_OFF, now=board.clock())

    worker_lifecycle.sweep_health(board.store, now=board.clock.advance(-HOUR))

    assert board.worker("w")["status"] == "active"


def test_nothing_is_deleted_as_old_just_after_a_leap(board, dispatcher, monkeypatch):
    swept = []
    monkeypatch.setitem(SWEEPS, Pace.MINUTE, [lambda _, now: swept.append(now) or []])
    step(board, 365 * 24 * HOUR)

    control._run_sweeps(board.store, dispatcher, Pace.MINUTE, board.clock)
    board.clock.advance(600)
    control._run_sweeps(board.store, dispatcher, Pace.MINUTE, board.clock)

    assert swept == [board.clock()]
