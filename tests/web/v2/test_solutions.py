import io

from callboard.access import tokens
from callboard.protocol.scopes import Scope
from tests.support.api import client_with
from tests.support.classes import Worker, unzipped, zipped


def put_solution(hw):
    reply = hw.staff.put(f"{hw.route}/solution", data=zipped({"mine/answer.sh": "echo 10"}))
    return reply.json["config"]["autograder"]["solution"]


def test_a_solution_is_tidied_and_outlives_a_new_autograder(hw):
    solution = put_solution(hw)
    hw.put_autograder(timeout=5)

    assert hw.staff.get(hw.route).json["config"]["autograder"]["solution"] == solution
    stored = hw.staff.get(f"/api/v2/files/{solution['id']}").data
    assert unzipped(io.BytesIO(stored)) == {"answer.sh": b"echo 10"}
    assert "solution" not in hw.staff.delete(f"{hw.route}/solution").json["config"]["autograder"]


def test_neither_a_students_job_nor_a_front_end_is_given_the_solution(
    hw, app, cluster, store, clock
):
    solution, worker = put_solution(hw), Worker(cluster)
    tokens.grant(store, "front-end", Scope.QUERY, "cs1", name="site", now=clock())
    front_end, job = client_with(app, "front-end"), hw.upload()

    proof = worker.claim()
    assert proof["submission"]["file"] == solution
    for route in (f"jobs/{proof['id']}", f"files/{solution['id']}"):
        assert front_end.get(f"/api/v2/{route}").status_code in (403, 404)
    worker.report(proof, score=10)

    claimed = worker.claim()
    assert claimed["id"] == job["id"]
    shown = [
        front_end.get(f"/api/v2/{it}").json for it in (f"jobs/{job['id']}", f"runs/{job['run']}")
    ]
    assert solution["id"] not in str([claimed, shown])


def test_a_retest_has_the_same_seed_as_the_job_that_was_got_wrong(hw, cluster, clock):
    broken, sound = Worker(cluster, "broken"), Worker(cluster, "sound")
    job = hw.graded(broken, score=0)
    sound.report(sound.claim(), score=10)
    clock.advance(10)

    assert broken.claim()["regrade_of"] == job["id"]
    attempts = hw.staff.get(f"/api/v2/jobs/{job['id']}").json["attempts"]
    assert [(it["worker"], it["score"]) for it in attempts] == [("broken", 0), ("sound", 10)]
