"""The checker can fail: each test takes a safeguard out of the rules, and expects to be caught."""

import re
from itertools import islice

import pytest

from callboard.common.messages import Outcome
from callboard.grading import reviews
from callboard.jobs import attempts, leases, runs, second_opinions
from callboard.models.rollout.sweeps import enforce_deadlines
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.sweeps import SWEEPS
from tests.simulation import features
from tests.simulation.history import Failed, History


def first_failure(*wanted):
    for seed in islice(features.seeds_with(*wanted), 300):
        try:
            History(seed).run()
        except Failed as failure:
            assert f"python -m tests.simulation --replay {seed}" in str(failure)  # noqa: PT017
            return str(failure)
    pytest.fail("no history failed")


def add_sweep(monkeypatch, sweep):
    for pace, sweeps in SWEEPS.items():
        monkeypatch.setitem(SWEEPS, pace, [*sweeps, sweep])


def test_it_catches_a_removed_lease_check(monkeypatch):
    finish = attempts.finish

    def under_any_lease(store, job, lease_id, report, *, now):
        return finish(store, job, job["lease"]["id"] if job["lease"] else lease_id, report, now=now)

    monkeypatch.setattr(attempts, "finish", under_any_lease)
    assert "promise 3" in first_failure()


@pytest.mark.parametrize(
    "removed", [leases.sweep_overdue, worker_lifecycle.expire_silent, enforce_deadlines]
)
def test_it_catches_a_removed_deadline_sweep(monkeypatch, removed):
    for pace, sweeps in SWEEPS.items():
        monkeypatch.setitem(SWEEPS, pace, [sweep for sweep in sweeps if sweep is not removed])
    assert "promise 2 (nothing stays stuck)" in first_failure()


def test_it_catches_a_reply_sent_before_its_write(monkeypatch):
    start, unwritten = runs.start, []

    def reply_first(store, run, *, now):
        unwritten.append(run)
        return Outcome(run["_id"], [])

    def write_later(store, *, now):
        return start(store, unwritten.pop(), now=now).messages if unwritten else []

    monkeypatch.setattr(runs, "start", reply_first)
    add_sweep(monkeypatch, write_later)
    assert "an acknowledged run is not stored" in first_failure("pipelines")


def test_it_catches_a_score_for_a_machines_fault(monkeypatch):
    monkeypatch.setattr(attempts, "_grade", lambda report: {"score": 0, "possible": None})
    assert "promise 5" in first_failure("pipelines")


def test_it_catches_a_result_that_is_lost_after_its_reply(monkeypatch):
    def forget_results(store, *, now):
        store.jobs.delete_many({"state": "finished"})
        return []

    add_sweep(monkeypatch, forget_results)
    assert "promise 1" in first_failure("pipelines")


def test_it_catches_second_opinions_cut_out(monkeypatch):
    monkeypatch.setattr(second_opinions, "is_opinion", lambda job, status: False)
    assert re.search(r"promise 5 .* has \w+, not \d+", first_failure("classes"))


def test_it_catches_a_barred_workers_results_left_standing(monkeypatch):
    monkeypatch.setattr(reviews, "_reviewable", lambda store, which: [])
    assert re.search(r"promise 5 .* has \w+, not \d+", first_failure("classes"))


def test_it_catches_a_solution_that_is_never_tried(monkeypatch):
    monkeypatch.setattr(
        attempts, "_solution_first", lambda store, worker, job, now: Outcome(job, [])
    )
    assert "a host that fails the solution" in first_failure("classes")
