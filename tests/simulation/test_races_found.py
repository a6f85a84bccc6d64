"""Each defect that the simulation has found, as the shortest story that shows it."""

import dataclasses
import sys
from contextlib import suppress

import pytest

from callboard.access import invites, machines
from callboard.common.errors import StaleIncarnation
from callboard.courses import extensions, policy_edits
from callboard.courses.extensions import Grant
from callboard.fleet import registration
from callboard.jobs import attempts
from callboard.protocol.webhook_states import Event
from callboard.protocol.worker_states import Departure
from callboard.upkeep import machine_access, worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from callboard.webhooks import hooks
from tests.support.health import standing, work


@pytest.fixture
def settings(settings):
    return dataclasses.replace(settings, webhook_hosts="lms.example")


@pytest.fixture
def just_before(monkeypatch):
    """Runs `rival` once, just before the next call of `owner.name`."""

    def arrange(owner, name, rival):
        original = getattr(owner, name)

        def interrupted(*args, **options):
            monkeypatch.setattr(owner, name, original)
            rival()
            return original(*args, **options)

        monkeypatch.setattr(owner, name, interrupted)

    return arrange


def test_a_worker_whose_two_tries_to_register_cross_is_not_refused(board, store, just_before):
    just_before(store.workers, "find_one_and_update", lambda: board.join("a", key="mine"))
    welcome = board.join("a", key="mine")
    assert board.worker("a")["incarnation"] == welcome["incarnation"]


def test_a_sign_off_costs_nothing_even_if_a_later_departure_is_on_record(board, store, clock):
    board.submit()
    as_read = board.join("a")
    worker_lifecycle.leave(store, as_read, Departure.SIGNED_OFF, now=clock())
    back = board.join("a")
    job = attempts.claim(store, as_read, now=clock()).value  # a claim that had stalled
    registration.end(store, back, Departure.RESTARTED, now=clock())
    board.sweep()
    assert board.job(job["_id"])["attempts"][0]["excused"]
    assert standing(board, "a") == ("active", 0)


def test_a_heartbeat_that_is_stored_late_does_not_undo_a_later_one(board, store, clock):
    beat, received_at = Heartbeat(board.join("a")["incarnation"]), clock()
    board.wait(25, beating=["a"])
    worker_lifecycle.heartbeat(store, "a", beat, now=received_at)
    board.sweep()
    assert board.worker("a")["alive"]


def test_a_heartbeat_that_crosses_a_restart_is_not_taken_for_the_successors(
    board, store, clock, just_before
):
    beat = Heartbeat(board.join("a", key="mine")["incarnation"], leaving_within=60)
    just_before(worker_lifecycle.drains, "begin", lambda: board.join("a", key="mine"))

    with pytest.raises(StaleIncarnation):
        worker_lifecycle.heartbeat(store, "a", beat, now=clock())

    assert standing(board, "a")[0] == "active"


def add_hook(board):
    hooks.add(board.store, "cs1", "https://lms.example/", [Event.JOB_FINISHED], now=board.clock())


def test_a_webhook_added_while_jobs_are_being_queued_hears_of_them(board, store, just_before):
    board.join("a")
    just_before(store.jobs, "insert_many", lambda: add_hook(board))
    board.submit(2)
    job = work(board, "a")
    board.sweep()
    assert store.deliveries.distinct("subject") == [job["_id"]]


def test_it_hears_of_them_even_if_the_submit_then_crashes(board, store, just_before):
    board.join("a")
    just_before(store.jobs, "insert_many", lambda: add_hook(board))
    just_before(hooks, "mark_missed", sys.exit)
    with suppress(SystemExit):
        board.submit()
    job = work(board, "a")
    board.sweep()
    assert store.deliveries.distinct("subject") == [job["_id"]]


def test_of_two_extensions_that_are_granted_at_once_both_hold(board, store, clock, just_before):
    def grant(**asked):
        whose = {"student": "ada", "reason": "ill", "by": "staff"}
        extensions.grant(store, "cs1", "essay", Grant(**asked), **whose, now=clock())

    board.assign()
    policy_edits.edit(store, "cs1", "essay", {"due": "2030-03-01"}, now=clock())
    just_before(store.extensions, "insert_one", lambda: grant(days=2))
    grant(extra_submissions=1)

    (in_force,) = extensions.in_force(store, "cs1", "essay")
    assert (in_force["due"].day, in_force["extra_submissions"]) == (3, 1)


def test_a_removal_frees_the_id_even_if_it_is_dated_before_the_machine_registered(
    board, store, clock
):
    invite, asked_at = invites.create(store, "code", uses=2, now=clock()), clock()
    machines.enrol(store, "a", invite, "first", now=clock())
    clock.advance(1)
    board.join("a")
    machine_access.remove(store, "a", now=asked_at)

    machines.enrol(store, "a", invite, "second", now=clock())

    assert machines.is_enrolled(store, "a", "second")
