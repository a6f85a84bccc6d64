"""Other systems' autograders, run on the image "host"."""

import json
import os
from pathlib import Path

import pytest

from tests.support.classes import wheel, write_tree, written_grades, zipped
from tests.support.programs import cannot_run
from workers.autograding import pip_settings
from workers.sandbox import Sandbox, cgroups

RESULTS = "/autograder/results/results.json"
LATE_HALVES = f"""#!/usr/bin/env python3
import json
from datetime import datetime

about = json.load(open("/autograder/submission_metadata.json"))
times = about["created_at"], about["users"][0]["assignment"]["due_date"]
created, due = (datetime.strptime(it, "%Y-%m-%dT%H:%M:%S.%f%z") for it in times)
assert about["assignment"]["due_date"] == times[1] and abs(created - due).days == 0
json.dump({{"score": 10 if created < due else 5}}, open("{RESULTS}", "w"))
"""


@pytest.fixture
def grade(callboard, tmp_path):
    def grade(autograder, submissions, *flags, status=0):
        folders = write_tree(tmp_path / "hw", autograder), write_tree(tmp_path / "in", submissions)
        grade.said = callboard("grade", *folders, *flags, status=status).output
        return written_grades()

    return grade


def test_work_of_unknown_time_looks_as_late_as_its_download_says(grade):
    files = {"run_autograder": LATE_HALVES, "callboard.toml": "due = 2020-03-01T23:59:00-06:00"}

    found = grade(files, {"kingada_1_52_main.py": "a", "leo_LATE_2_53_main.py": "a"})

    assert found == {"1": ("graded", "10"), "2": ("graded", "5")}


def test_results_without_points_are_no_zero(grade):
    results = json.dumps({"status": "pass", "tests": [{"name": "a", "status": "pass"}]})
    script = f"#!/bin/sh\necho '{results}' >{RESULTS}"

    assert grade({"run_autograder": script}, {"ada/a": "a"}, status=1)["ada"][0] == "grader_error"
    assert "it has no score" in grade.said


def test_a_forged_total_sets_no_maximum_and_is_flagged(grade):
    script = f"#!/bin/sh\ncp submission/r {RESULTS}"
    claims = {"ada": (10, 10), "bo": (7, 10), "eve": (1000, 1000)}
    work = {
        f"{name}/r": json.dumps({"tests": [{"score": score, "max_score": most}]})
        for name, (score, most) in claims.items()
    }

    grade({"run_autograder": script}, work)

    rows = Path("grades.csv").read_text().splitlines()
    assert rows[1:] == [
        "ada,graded,10,10,,,",
        "bo,graded,7,10,,,",
        "eve,graded,1000,10,,,above the maximum of 10",
    ]
    assert "'eve' is above the maximum" in grade.said
    assert "above the maximum" in Path("grades-feedback/students/eve.txt").read_text()


@pytest.mark.parametrize(("setting", "score"), [("true", "9"), ("false", "0")])
def test_partial_credit_keeps_what_was_written_before_a_time_out(grade, setting, score):
    script = f"""#!/bin/sh\n[ -e submission/early ] || echo '{{"score": 9}}' >{RESULTS}; sleep 99"""
    files = {"run_autograder": script, "callboard.toml": f"partial_credit = {setting}\ntimeout = 1"}

    found = grade(files, {"ada/a": "a", "bo/early": "a"})

    assert found == {"ada": ("timed_out", score), "bo": ("timed_out", "0")}


def test_partial_credit_survives_a_childs_memory_kill(grade):
    if "memory" not in cgroups.find().folders:
        cannot_run("only a memory cgroup kills the child alone")
    script = f"""#!/bin/sh\npython3 submission/a.py || echo '{{"score": 9}}' >{RESULTS}"""
    files = {"run_autograder": script, "callboard.toml": 'partial_credit = true\nmemory = "32m"'}

    assert grade(files, {"ada/a.py": "bytearray(10**8)"}) == {"ada": ("out_of_memory", "9")}


def test_a_score_that_a_student_prints_before_hanging_is_no_partial_credit(grade):
    files = {"autograde-Makefile": "all:\n\t@sh a.sh", "callboard.toml": "partial_credit = true"}
    work = {"eve/a.sh": """echo '{"scores": {"a": 9}}'; sleep 99"""}

    assert grade(files, work, "--timeout", "0.5") == {"eve": ("timed_out", "0")}


def test_an_autolab_hand_in_stays_packed_for_its_makefile(grade):
    makefile = "all:\n\tmkdir w && cd w && python3 -m zipfile -e ../handin.zip .\n\t@cat w/lab/r"
    work = {"ada/mine.zip": zipped({"lab/r": '{"scores": {"a": 3}}'})}

    assert grade({"autograde-Makefile": makefile}, work) == {"ada": ("graded", "3")}


def test_check_fails_on_a_hidden_name_that_fits_no_test(callboard, tmp_path):
    manifest = '[[stages]]\nrun = "cp r results.xml"\n[results]\nformat = "junit"\n'
    manifest += 'weights = { adds = 1 }\nhidden = ["secert"]'
    report = '<a><testcase name="adds()"/><testcase name="secret()"/></a>'
    write_tree(tmp_path, {"hw/callboard.toml": manifest, "solution/r": report})

    assert "fits 'secert'" in callboard("check", "hw", "--solution", "solution", status=1).stderr


ENTRY = """#!/usr/bin/env python3
import base64, json, os
data = json.load(open("/grade/data/data.json"))
(file,), (name,) = data["submitted_answers"]["_files"], data["params"]["names_from_user"]
assert base64.b64decode(file["contents"]) == open("/grade/student/a.py", "rb").read()
assert os.listdir("/grade/serverFilesCourse") == ["lib"]
exec(open("/grade/student/a.py").read())
right = globals()[name["name"]] == int(open("/grade/tests/n").read()) + data["params"]["more"]
os.mkdir("/grade/results")
json.dump({"score": 1 if right else 0.25}, open("/grade/results/results.json", "w"))
"""
PAGE = """<pl-file-editor file-name="a.py"></pl-file-editor>
<pl-external-grader-variables params-name="names_from_user">
  <pl-variable name="x" type="integer">The answer</pl-variable>
</pl-external-grader-variables>"""


@pytest.mark.parametrize("given", ["course/questions/q", "course"])
def test_a_prairielearn_question_runs_with_its_courses_files(callboard, tmp_path, given):
    options = {"image": "grader", "serverFilesCourse": ["lib/"]}
    options["entrypoint"] = "/grade/serverFilesCourse/lib/run"
    info = json.dumps({"externalGradingOptions": options})
    question = {"info.json": info, "question.html": PAGE, "tests/n": "40"}
    question["callboard-data.json"] = '{"params": {"more": 2}}'
    write_tree(tmp_path / "course/questions/q", question)
    write_tree(tmp_path / "course/serverFilesCourse", {"lib/run": ENTRY, "exam.txt": ""})
    write_tree(tmp_path, {"course/infoCourse.json": "{}", "in/ada.py": "x=42", "in/bo.py": "x=1"})

    callboard("grade", given, "in", "--image", "host", "--max-score", "8")

    assert written_grades() == {"ada": ("graded", "8"), "bo": ("graded", "2")}
    callboard("check", given, "--image", "host", "--solution", "in/ada.py")


def test_a_mirror_in_a_folder_is_lent_with_its_packages_and_nothing_else(
    grade, tmp_path, monkeypatch
):
    name = "a/b/needed-1-py3-none-any.whl"
    page = f'<a href="../../packages/{name}#x">{Path(name).name}</a>'
    files = {"simple/needed/index.html": page, f"packages/{name}": wheel("needed"), "key": ""}
    mirror = write_tree(tmp_path / "my mirror", files)
    for variable in [it for it in os.environ if it.startswith("PIP_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (mirror / "simple").as_uri())
    script = f"""#!/bin/sh\npython3 -c 'import needed' && echo '{{"score": 3}}' >{RESULTS}"""

    found = grade({"run_autograder": script, "requirements.txt": "needed"}, {"ada/a": "a"})
    with Sandbox(tmp_path / "jobs", owner="w").workspace() as workspace:
        pip_settings.online(workspace)

    assert found == {"ada": ("graded", "3")}
    lent = {bind.source for bind in workspace.binds if bind.source.is_relative_to(mirror)}
    assert lent == {mirror / "simple", mirror / "packages"}
