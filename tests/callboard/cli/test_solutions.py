from tests.support.classes import Worker


def test_a_job_says_that_it_is_unconfirmed_until_its_worker_is_proven(command, hw, cluster):
    only = Worker(cluster, "only")
    zero, points = hw.graded(only, score=0), hw.graded(only, "bob", score=4)

    assert "Unconfirmed" in command("job", "show", zero["id"]).stdout
    assert "Unconfirmed" not in command("job", "show", points["id"]).stdout


def test_setting_and_removing_a_solution_say_what_follows(command, hw, tmp_path):
    (tmp_path / "answer.sh").write_text("echo 10")
    solution = "assignment", "solution", "cs1", "hw"

    assert "must now pass" in command(*solution, "answer.sh").stdout
    assert "has no solution now" in command(*solution, "--remove").stdout


def test_a_grades_detail_says_that_its_zero_is_unconfirmed(command, hw, cluster):
    only = Worker(cluster, "only")
    zero, _ = hw.graded(only, score=0), hw.graded(only, "bob", score=4)

    for route in ("grades.csv", f"grades.csv?run={zero['run']}"):
        assert "unconfirmed" in hw.staff.get(f"{hw.route}/{route}").text.splitlines()[1]
    assert "unconfirmed" in command("score", "show", "cs1", "hw", "ada").stdout
    assert "unconfirmed" not in command("score", "show", "cs1", "hw", "bob").stdout
