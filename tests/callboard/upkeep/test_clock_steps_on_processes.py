from datetime import timedelta

import pytest

from callboard.common.clock import utcnow
from tests.support.classes import SHELL_AUTOGRADER, write_tree
from tests.support.fleet import Fleet
from tests.support.stepped_clock import SteppedClock
from tests.support.waiting import wait_until

HOUR = 3600


def wait_for_a_sweep_at(fleet, ahead):
    """Beat, control and web all go on by the new time."""

    def has_swept():
        now = utcnow() + timedelta(seconds=ahead)
        lately = {"$gt": now - timedelta(minutes=1), "$lte": now}
        heard = fleet.store.workers.find_one({"last_seen": lately})
        return heard and fleet.store.meta.find_one({"_id": "reading", "at": lately})

    wait_until(has_swept, f"a sweep {ahead} s ahead")


@pytest.mark.slow
def test_clocks_that_step_cost_no_worker_and_no_score(mongodb_server, tmp_path_factory):
    server, host = (SteppedClock(tmp_path_factory.mktemp("clock")) for _ in range(2))
    fleet = Fleet(mongodb_server)
    fleet.env |= server.env
    folder = write_tree(tmp_path_factory.mktemp("hw"), SHELL_AUTOGRADER)

    def hand_in(student, program):
        work = write_tree(tmp_path_factory.mktemp("work"), {"answer.sh": program})
        return fleet.client.submissions.submit("cs1", "hw", student, work)["id"]

    def job_in(state, job_id):
        return wait_until(lambda: fleet.store.jobs.find_one({"_id": job_id, "state": state}), state)

    with fleet:
        fleet.start_worker("w", slots=2, env=host.env)
        fleet.client.courses.create("cs1")
        fleet.client.submissions.put_autograder("cs1", "hw", folder)
        before = fleet.store.workers.find_one()
        scores = {hand_in("ada", "sleep 8; echo 10"): 10}
        job_in("running", *scores)

        for server_ahead, host_ahead in ((HOUR, 0), (0, HOUR), (-HOUR, -HOUR), (0, 0)):
            server.set_ahead(server_ahead)
            host.set_ahead(host_ahead)
            wait_for_a_sweep_at(fleet, server_ahead)
            scores[hand_in(f"s{len(scores)}", "echo 7")] = 7

        jobs = [job_in("finished", job_id) for job_id in scores]
        assert {job["_id"]: job["result"]["score"] for job in jobs} == scores
        assert [len(job["attempts"]) for job in jobs] == [1] * len(jobs)
        after = fleet.store.workers.find_one()
        assert (after["incarnation"], after["health"]["failures"]) == (before["incarnation"], [])

        server.set_ahead(-HOUR)
        fleet.kill("w")
        wait_until(lambda: not fleet.store.workers.find_one()["alive"], "a real death to be seen")
