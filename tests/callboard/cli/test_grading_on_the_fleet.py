import csv
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.classes import EXAMPLES, SHELL_AUTOGRADER, write_tree
from tests.support.processes import named
from tests.support.waiting import wait_until

TUTORIAL = EXAMPLES.parents[1] / "docs" / "staff" / "first-assignment.md"

# The student's script runs, and must itself leave a results file: `ok` writes one.
AUTOGRADER = {
    "callboard.toml": """
        files = ["answer.sh"]
        max_score = 10
        memory = "64m"
        processes = 16
        disk = "4m"
        timeout = 8
        [[stages]]
        run = "bash /autograder/run.sh"
        [results]
        format = "gradescope"
    """,
    "run.sh": """ok() { echo '{"score": 10}' > results.json; }; . ./answer.sh""",
}
FORKS = """python3 -c '
import os, time
for _ in range(100):
    if not os.fork(): time.sleep(60); os._exit(0)
' || echo '{"score": 2}' > results.json"""
UNRULY = {
    "fine": ("ok", "graded", "10"),
    "loops": ("while :; do sleep 0.1; done", "timed_out", "0"),
    "detaches": ("setsid sleep 86399 & ok", "graded", "10"),
    "forks": (FORKS, "graded", "2"),
    "allocates": (
        "python3 -c 'import time; a = b\"x\" * 300_000_000; time.sleep(5)'",
        "out_of_memory",
        "0",
    ),
    "floods": ("yes | head -c 30000000; ok", "graded", "10"),
    "fills": ("ok; head -c 20000000 /dev/zero > big", "graded", "0"),
    "garbles": (r"printf '\377\376\0'; ok", "graded", "10"),
    "links": ("ln -s SECRET results.json", "grader_error", ""),
}


@pytest.fixture(scope="module")
def working(fleet):
    fleet.start_worker("w", slots=2)
    return fleet


def test_the_fleet_gives_each_tests_points_to_grade_and_to_export(working, tmp_path):
    results = '{"tests": [{"name": "adds", "score": 3}]}'
    write_tree(tmp_path, {"class/ada.sh": f"echo '{results}' > results.json"})
    write_tree(tmp_path / "hw", AUTOGRADER)
    working.client.courses.create("tested")

    working.cli("grade", "hw", "class", "--course", "tested", "--per-test", cwd=tmp_path)
    working.cli("export", "tested", "hw", "--per-test", "--out", "again.csv", cwd=tmp_path)

    for name in ("grades.csv", "again.csv"):
        with (tmp_path / name).open() as file:
            assert [it["test: adds"] for it in csv.DictReader(file)] == ["3"]


def test_each_unruly_submission_gets_its_status_and_nothing_is_left(working, tmp_path):
    (secret := tmp_path / "secret.json").write_text('{"score": 10}')
    scripts = {f"{who}.sh": it[0].replace("SECRET", str(secret)) for who, it in UNRULY.items()}
    write_tree(tmp_path / "class", scripts)
    write_tree(tmp_path / "hw", AUTOGRADER)
    working.client.courses.create("unruly")

    working.cli("grade", "hw", "class", "--course", "unruly", cwd=tmp_path)

    with (tmp_path / "grades.csv").open() as file:
        graded = {it["student"]: (it["status"], it["score"]) for it in csv.DictReader(file)}
    assert graded == {who: it[1:] for who, it in UNRULY.items()}
    assert "disk limit" in (tmp_path / "grades-feedback/students/fills.txt").read_text()
    home = working.worker_folder("w")
    assert not any("answer.sh" in names for _, _, names in os.walk(home))
    everyone = psutil.process_iter(["cmdline"])
    assert not [it for it in everyone if it.info["cmdline"] == ["sleep", "86399"]]
    # The worker's check of itself has a sandbox too, now and then.
    wait_until(lambda: not any(home.glob("sandbox/job-*")), "no sandbox's folder to be left")
    wait_until(lambda: not named("bwrap", working.processes("w")), "no sandbox to be left")


def test_a_front_end_submits_a_folder_and_reads_the_students_feedback(working, tmp_path):
    client = working.client
    client.courses.create("portal")
    client.submissions.put_autograder("portal", "hw", write_tree(tmp_path / "hw", SHELL_AUTOGRADER))
    work = write_tree(tmp_path / "work", {"hw/answer.sh": "echo 7"})

    job = client.submissions.submit("portal", "hw", "ada/king", work, name="Ada")

    wait_until(lambda: client.jobs.get(job["id"])["result"], "the result")
    assert client.grades.feedback(job["id"])["score"] == 7
    assert [it["id"] for it in client.submissions.history("portal", "hw", "ada/king")] == [
        job["id"]
    ]


def test_a_worker_judges_tests_and_the_feedback_leaves_out_the_hidden_one(working, tmp_path):
    client = working.client
    client.courses.create("judged")
    client.submissions.put_autograder("judged", "gcd", EXAMPLES / "c/autograder")

    job = client.submissions.submit("judged", "gcd", "ada", EXAMPLES / "c/solution")

    assert wait_until(lambda: client.jobs.get(job["id"])["result"], "the result")["score"] == 8
    shown = client.grades.feedback(job["id"])
    assert (shown["score"], [test["passed"] for test in shown["tests"]]) == (None, [True] * 3)


def test_grading_a_class_again_keeps_overrides_and_the_grades_of_those_now_absent(
    working, tmp_path
):
    working.client.courses.create("again")
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path / "first", {"ada.sh": "echo 5", "bo.sh": "echo 6"})
    write_tree(tmp_path / "second", {"ada.sh": "echo 7", "cy.sh": "echo 8"})
    (tmp_path / "roster.csv").write_text("ada\nbo\ncy\n")
    flags = ["--course", "again", "--roster", "roster.csv"]
    working.cli("grade", "hw", "first", *flags, cwd=tmp_path)
    bonus = working.cli("score", "override", "again", "hw", "ada", "11", "--reason", "bonus")
    assert "above the maximum of 10" in bonus.stderr

    said = working.cli("grade", "hw", "second", *flags, cwd=tmp_path).stderr

    with (tmp_path / "grades.csv").open() as file:
        scores = {it["student"]: it["score"] for it in csv.DictReader(file)}
    assert scores == {"ada": "11", "bo": "6", "cy": "8"}
    assert "gives the grade of 'ada', 'bo'" in said
    latest = next(working.client.runs.list(course="again"))
    assert re.search(r"cy +finished +graded +8", working.cli("job", "list", latest["id"]).stdout)
    penalty = working.cli_json("score", "override", "again", "hw", "cy", "-2.5", "--reason", "late")
    assert penalty["score"] == -2.5


def test_an_export_says_that_a_run_goes_on(working, tmp_path):
    client = working.client
    client.courses.create("early")
    manifest = 'labels = { gpu = "true" }\n[[stages]]\nrun = "true"'
    client.submissions.put_autograder(
        "early", "hw", write_tree(tmp_path / "hw", {"callboard.toml": manifest})
    )
    job = client.submissions.submit("early", "hw", "ada", write_tree(tmp_path / "a", {"a": "1"}))

    assert job["run"] in working.cli("export", "early", "hw").stderr


def test_a_stored_submission_that_is_no_zip_counts_against_no_worker(working, tmp_path):
    client = working.client
    client.courses.create("junk")
    client.submissions.put_autograder("junk", "hw", write_tree(tmp_path / "hw", SHELL_AUTOGRADER))
    file = client.submissions.upload("junk", io.BytesIO(b"echo 7"))

    run = client.submissions.submit_class("junk", "hw", [{"students": [{"id": "a"}], "file": file}])

    (job,) = client.jobs.list(run["id"])
    (attempt,) = wait_until(
        lambda: [it for it in client.jobs.get(job["id"])["attempts"] if it["status"]], "its end"
    )
    assert (attempt["status"], "not a zip" in attempt["detail"]) == ("grader_error", True)
    assert client.workers.get("w")["failures"] == 0


def test_the_tutorials_commands_print_what_it_shows(working, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples/autograders")
    path = f"{Path(sys.executable).parent}{os.pathsep}{working.env['PATH']}"
    env = working.env | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    text = TUTORIAL.read_text("utf-8")
    steps = re.findall(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.DOTALL)
    script = "\necho @@@\n".join(commands for commands, _ in steps)

    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    for (commands, shown), printed in zip(steps, done.stdout.decode().split("@@@"), strict=True):
        assert not shown or printed.split() == shown.split(), commands
    assert sum(bool(shown) for _, shown in steps) >= 5


def test_a_score_above_the_maximum_is_flagged_in_a_jobs_line_and_page(working, tmp_path):
    working.client.courses.create("extra")
    working.client.submissions.put_autograder("extra", "hw", write_tree(tmp_path, SHELL_AUTOGRADER))
    work = write_tree(tmp_path / "ada", {"ada.sh": "echo 12"})
    job = working.client.submissions.submit("extra", "hw", "ada", work)
    working.client.runs.wait(job["run"])

    for command in (["list", job["run"]], ["show", job["id"]]):
        assert "12 (above the maximum of 10)" in working.cli("job", *command).stdout


def test_a_download_graded_again_keeps_the_policy_the_roster_and_a_resubmission(working, tmp_path):
    client = working.client
    client.courses.create("mended")
    rows = (f"{who},{101 + n},{n},{who},A" for n, who in enumerate(("ada", "bo", "cy")))
    canvas = "\n".join(["Student,ID,SIS User ID,SIS Login ID,Section", *rows])
    client.roster.load("mended", canvas.encode())
    names = ("ada_101_1", "bo_LATE_102_2", "eve_999_3")
    write_tree(tmp_path / "class", {f"{name}_answer.sh": "echo 6" for name in names})
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    client.assignments.edit("mended", "hw", due="2999-01-01", late_penalty="50%/day")
    grade = ("grade", "hw", "class", "--course", "mended", "--skip-unknown")
    working.cli(*grade, cwd=tmp_path)
    work = write_tree(tmp_path / "work", {"answer.sh": "echo 10"})
    client.runs.wait(client.submissions.submit("mended", "hw", "ADA", work)["run"])

    write_tree(tmp_path / "hw", {"mended": ""})
    working.cli(*grade, cwd=tmp_path)

    with (tmp_path / "grades.csv").open() as file:
        graded = {it["student"]: it["score"] for it in csv.DictReader(file)}
    assert graded == {"ada": "10", "bo": "3", "cy": ""}
