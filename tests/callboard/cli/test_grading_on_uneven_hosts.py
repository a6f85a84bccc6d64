"""Two real workers, one of which lacks a program that the autograder needs."""

import csv

import pytest

from tests.support.classes import write_tree
from tests.support.fleet import Fleet
from tests.support.lacking import without
from tests.support.waiting import wait_until

# It reads answers backwards, with tac. Without that, half the class gets 0 and half no result.
AUTOGRADER = {
    "callboard.toml": """
        files = ["answer.sh"]
        max_score = 10
        [[stages]]
        run = "sh /autograder/run.sh"
        [results]
        format = "gradescope"
    """,
    "run.sh": """
        . ./answer.sh
        score=$(echo $points | tac) || [ $lenient = 1 ] || exit 1
        echo "{\\"score\\": ${score:-0}}" > results.json
    """,
}
CLASS = {f"s{n:02}.sh": f"points=10 lenient={n % 2}" for n in range(24)}
CRASH = "kill -SEGV $$"
NEEDS_SETUP = {
    "setup.sh": "adduser student\n",
    "run_autograder": """#!/bin/sh
        id student && . /autograder/submission/answer.sh
        echo "{\\"score\\": ${points:-0}}" > /autograder/results/results.json
    """,
}


def grades(folder):
    with (folder / "grades.csv").open(encoding="utf-8") as file:
        return {it["student"]: (it["status"], it["score"]) for it in csv.DictReader(file)}


@pytest.fixture(scope="module")
def uneven(mongodb_server, tmp_path_factory):
    with Fleet(mongodb_server) as fleet:
        fleet.start_worker("sound", slots=2, wait=False)
        fleet.start_worker("lacking", slots=2, env=without("tac", tmp_path_factory.mktemp("bin")))
        fleet.wait_for_workers("sound")
        fleet.client.courses.create("cs1")
        yield fleet


@pytest.fixture
def here(tmp_path):
    write_tree(tmp_path / "hw", AUTOGRADER)
    return write_tree(tmp_path, {"solution/answer.sh": "points=10 lenient=1"})


def grade(fleet, folder, name, *flags, status=0):
    where = "--course", "cs1", "--assignment", name
    return fleet.cli("grade", "hw", "class", *where, *flags, cwd=folder, status=status)


def test_second_opinions_give_every_correct_submission_its_score(uneven, here):
    write_tree(here / "class", CLASS)

    said = grade(uneven, here, "unsolved").stderr

    assert list(grades(here).values()) == [("graded", "10")] * 24
    assert "Worker lacking is barred" in said
    assert "Worker lacking gets no jobs of cs1/unsolved" in uneven.cli("status").stdout
    assert [(it["status"], it["failures"]) for it in uneven.client.workers.list()] == [
        ("active", 0)
    ] * 2


def test_a_solution_keeps_the_lacking_worker_from_every_job(uneven, here):
    write_tree(here / "class", {**CLASS, "crashes.sh": CRASH})

    grade(uneven, here, "solved", "--solution", "solution")

    assert list(grades(here).values()) == [("graded", "0"), *[("graded", "10")] * 24]
    assert "a segmentation fault" in (here / "grades-feedback/students/crashes.txt").read_text()
    (run,) = uneven.client.runs.list(course="cs1", assignment="solved")
    tried_on = [
        it["worker"] for job in uneven.client.jobs.list(run["id"]) for it in job["attempts"]
    ]
    assert tried_on == ["sound"] * 25
    wait_until(lambda: uneven.client.submissions.soundness("cs1", "solved")["bars"], "the bar")
    shown = uneven.cli("worker", "show", "lacking").stdout
    assert "cs1/solved: the solution earns only 0 of 10" in shown
    assert "tac" in shown


def test_a_solution_that_falls_short_everywhere_grades_nobody(uneven, here):
    write_tree(here, {"class/ada.sh": CLASS["s01.sh"], "solution/answer.sh": "points=4 lenient=1"})

    said = grade(uneven, here, "unsound", "--solution", "solution", status=1).stderr

    assert "No worker could grade this" in said
    assert grades(here) == {"ada": ("grader_error", "")}


def test_locally_a_solution_must_pass_first_and_then_a_crash_is_a_zero(callboard, here):
    write_tree(here, {"class/ada.sh": CRASH, "weak/answer.sh": "points=4"})

    said = callboard("grade", "hw", "class", "--solution", "weak", status=1).stderr
    assert "the solution earns only 4 of 10" in said
    assert not (here / "grades.csv").exists()

    callboard("grade", "hw", "class", "--solution", "solution")
    assert grades(here) == {"ada": ("graded", "0")}


@pytest.mark.parametrize(
    ("setting", "ending"), [("", ("grader_error", "")), ('no_results = "zero"', ("graded", "0"))]
)
def test_a_crash_is_explained_and_a_gradebook_names_who_is_left_out(
    callboard, here, setting, ending
):
    roster = "Student,ID,SIS User ID,SIS Login ID,Section,hw (1)\n"
    roster += "".join(
        f"{name},{n},{name},{name},A,\n" for n, name in enumerate(["ada", "bo", "cy"], 1)
    )
    manifest = setting + AUTOGRADER["callboard.toml"]
    write_tree(here, {"hw/callboard.toml": manifest, "roster.csv": roster})
    write_tree(here / "class", {"ada.sh": CRASH, "bo.sh": CLASS["s00.sh"]})

    said = callboard(
        "grade", "hw", "class", "--roster", "roster.csv", "--gradebook", "up.csv"
    ).stderr

    assert grades(here)["ada"] == ending
    assert "a segmentation fault" in (here / "grades-feedback/students/ada.txt").read_text()
    assert ("Left out of the gradebook: ada (grader_error" in said) == (not setting)
    assert "Left out of the gradebook: cy (missing)" in said


@pytest.mark.parametrize(
    ("need", "expected"),
    [
        ("id student", {"ada": ("grader_error", ""), "bo": ("grader_error", "")}),
        ("true", {"ada": ("graded", "0"), "bo": ("graded", "10")}),
    ],
)
def test_locally_zeros_are_held_if_a_skipped_setup_may_be_why(callboard, tmp_path, need, expected):
    script = NEEDS_SETUP["run_autograder"].replace("id student", need)
    write_tree(tmp_path / "hw", {**NEEDS_SETUP, "run_autograder": script})
    write_tree(tmp_path / "class", {"ada/answer.sh": "points=0", "bo/answer.sh": "points=10"})

    said = callboard("grade", "hw", "class", "--slots", "1", status=int(need != "true")).stdout

    assert grades(tmp_path) == expected
    assert ("name a Docker image" in said) == (need != "true")
