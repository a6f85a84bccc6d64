import hashlib

import pytest

from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from workers.replay import replay
from workers.sandbox.daemon import Daemon


def test_the_evidence_has_the_hashes_and_the_hidden_tests(hw, good):
    test = {"name": "secret", "passed": False, "score": 0, "max_score": 1, "output": "no"}
    test["visibility"] = "hidden"
    job = hw.graded(good, score=0, tests=[test])

    evidence = hw.staff.get(f"/api/v2/jobs/{job['id']}/evidence").json

    answer = {"name": "answer.sh", "size": 6, "sha256": hashlib.sha256(b"echo 1").hexdigest()}
    assert (evidence["files"], evidence["tests"]) == ([answer], [test])
    bundle = hw.staff.get(hw.route).json["config"]["autograder"]["file"]["id"]
    stored = hw.staff.get(f"/api/v2/files/{bundle}").data
    assert evidence["autograder_sha256"] == hashlib.sha256(stored).hexdigest()


def test_each_attempts_log_and_the_images_digest_are_kept(board, operator):
    board.assign(student_pipeline=[{"image": "gcc:14"}, {"image": "never-reached"}])
    for worker in "ab":
        board.join(worker, abilities=["docker"])
    board.submit()
    board.finish(board.claim("a"), Report(Status.HOST_ERROR, stderr="disk died"))
    job = board.claim("b")
    board.finish(job, Report(Status.GRADED, stages=[{"image_digest": "sha256:ab"}], stderr="fine"))

    route = f"/api/v2/jobs/{job['_id']}"
    evidence = operator.get(f"{route}/evidence").json
    assert [each["digest"] for each in evidence["images"]] == ["sha256:ab", None]
    assert evidence["log"]["stderr"] == "fine"
    assert operator.get(f"{route}/log?attempt=1").json["stderr"] == "disk died"
    assert operator.get(f"{route}/log?attempt=3").status_code == 404


def test_the_recipe_is_what_the_worker_was_given_whatever_has_changed_since(hw, good):
    hw.upload()
    claimed = good.claim()
    hw.put_autograder(timeout=1)
    del claimed["lease"]
    assert hw.staff.get(f"/api/v2/jobs/{claimed['id']}/recipe").json == claimed


def test_a_replay_runs_the_image_that_ran_though_its_tag_has_moved(podman, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", podman.url)
    monkeypatch.delattr(Daemon, "_pull")  # both images are here, so no registry is asked
    recipe = {"id": "job", "stages": [{"image": "localhost/course:live", "networking": False}]}

    def publish(version):
        with podman.client() as api:
            changes = ["ENV PATH=/bin", f'CMD ["echo", "{version}"]']
            api.import_image_from_file(str(podman.rootfs), f"localhost/{version}", changes=changes)
            api.tag(f"localhost/{version}", "localhost/course", "live", force=True)

    publish("old")
    recorded = replay(recipe, [], transport=None)
    publish("new")

    assert replay(recipe, [], transport=None).stdout == "new\n"
    assert replay(recipe, recorded.stages, transport=None).stdout == "old\n"


def test_an_override_stands_over_later_results_until_it_is_withdrawn(hw, good):
    hw.graded(good, score=4)
    hw.graded(good, "bob", score=5)
    hw.override(9.5)
    hw.graded(good, score=6)

    assert hw.scores() == {"ada": 9.5, "bob": 5}
    assert "(was 6): test 4 was wrong" in hw.staff.get(f"{hw.route}/grades.csv").text
    hw.override(None, reason="she resubmitted")
    assert hw.scores() == {"ada": 6, "bob": 5}
    kept = hw.staff.get(f"{hw.route}/overrides?student=ada").json["items"]
    assert [(each["score"], each["reason"]) for each in kept] == [
        (None, "she resubmitted"),
        (9.5, "test 4 was wrong"),
    ]


@pytest.mark.parametrize("step", [0, -3600], ids=["at once", "with the clock set back"])
def test_the_last_override_counts_whatever_the_clock_says(hw, good, clock, step):
    hw.graded(good, score=4)
    for score in range(10):
        hw.staff.post(
            f"{hw.route}/overrides", json={"student": "ada", "score": score, "reason": "x"}
        )
        assert hw.scores() == {"ada": score}
        clock.advance(step)


def test_an_override_of_zero_gives_a_score_to_work_that_has_none(hw, good):
    hw.graded(good, status="grader_error")
    hw.override(0)
    line = hw.lines()["ada"]
    assert (line["status"], line["score"]) == ("graded", 0)


def test_an_override_counts_while_the_students_only_job_still_waits(hw):
    hw.upload()
    hw.override(7)
    assert hw.scores() == {"ada": 7}


@pytest.mark.parametrize(
    ("decision", "refusal"),
    [
        ({"score": 1, "reason": " "}, "reason: Must say why."),
        ({"score": "9"}, "score: Not a valid number."),
        ({"score": 1, "student": "eve"}, "assignment 'hw' has no student 'eve'"),
        ({"score": None}, "the score of 'ada' is not overridden"),
    ],
)
def test_a_senseless_override_is_refused(hw, store, good, decision, refusal):
    hw.graded(good, score=4)
    assert hw.override(**decision).json["error"]["message"] == refusal
    assert store.overrides.count_documents({}) == 0
