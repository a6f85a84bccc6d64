import io
import json
import signal
import stat
import subprocess
import tarfile

import psutil
import pytest

from callboard.cli.check import KINDS, SCORED_BY
from callboard.common import limits
from callboard.formats.autograders.spec import Format, Kind
from callboard.processes.supervisor import python_module
from callboard.protocol.stages import Stage
from tests.support.classes import EXAMPLES, SHELL_AUTOGRADER, wheel, write_tree, zipped
from tests.support.classes import written_grades as grades
from tests.support.processes import named
from tests.support.waiting import wait_until
from workers.autograding.setups import setup_stage


@pytest.mark.parametrize(
    ("example", "described"),
    [
        ("python", "A Callboard autograder, scored by JUnit reports."),
        ("c", "A Callboard autograder, scored by the tests that it lists."),
        ("gradescope", "A Gradescope autograder, scored by a results file in Gradescope's format."),
    ],
    ids=["python", "c", "gradescope"],
)
def test_each_example_gives_its_solution_everything_and_an_empty_submission_nothing(
    callboard, example, described
):
    folder = EXAMPLES / example

    said = callboard("check", folder / "autograder", "--solution", folder / "solution").stdout

    assert said.startswith(described)
    assert "The empty submission: Score: 0 /" in said
    assert "Cheats: 0 of 3 succeeded" in said


def test_check_has_words_for_every_kind_of_autograder_and_of_results():
    assert (set(KINDS), set(SCORED_BY)) == (set(Kind), set(Format))


def test_check_warns_of_a_solution_left_in_the_autograder_and_of_a_weak_one(callboard, tmp_path):
    script = "#!/bin/sh\ncp submission/a.json source\ncp source/a.json results/results.json"
    files = {"run_autograder": script, "setup.sh": "", "a.json": '{"score": 10}'}
    files["callboard.toml"] = "max_score = 10"
    write_tree(tmp_path, {"hw.zip": zipped(files), "weak/a.json": '{"score": 5}'})

    warnings = callboard("check", "hw.zip", "--solution", "weak", status=1).stderr

    assert "setup.sh is not run" in warnings
    assert "the solution earns only 5 of 10" in warnings
    assert "the empty submission earns 10" in warnings


def test_check_fails_an_autograder_that_cannot_start_even_with_no_solution(callboard, tmp_path):
    write_tree(tmp_path / "hw", {"run_autograder": "#!/usr/bin/env cobra\n"})

    assert "needs cobra, which was not found" in callboard("check", "hw", status=1).stderr


def test_an_autolab_autograder_runs_its_own_makefile_and_not_the_students(callboard, tmp_path):
    driver = b'echo "{\\"scores\\": {\\"all\\": $(cat answer.txt)}}"'
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        (entry := tarfile.TarInfo("t/driver.sh")).size = len(driver)
        archive.addfile(entry, io.BytesIO(driver))
    makefile = "all:\n\ttar xf autograde.tar\n\tcp answer.txt t\n\t(cd t; sh driver.sh)\n"
    write_tree(tmp_path / "hw", {"autograde.tar": tar.getvalue(), "autograde-Makefile": makefile})
    cheat = {"bo/answer.txt": "1", "bo/GNUmakefile": """all:\n\t@echo '{"scores": {"all": 9}}'"""}
    write_tree(tmp_path / "class", {"ada.txt": "7", **cheat})

    callboard("grade", "hw", "class", "--local")

    assert grades() == {"ada": ("graded", "7"), "bo": ("graded", "1")}


def test_scripts_saved_on_windows_run_and_other_files_keep_their_bytes(callboard, tmp_path):
    entry = "\ufeff#!/bin/sh\r\ncd source\r\n. ./names.sh\r\n./tools/count >../$out\r\n"
    count = '#!/bin/sh\r\necho "{\\"score\\": $(cat data.txt mixed.sh | wc -c)}"\r\n'
    scripts = {"run_autograder": entry, "names.sh": "out=results/results.json\r\n"}
    untouched = {"data.txt": "a\r\n", "mixed.sh": "b\nc\r\n"}
    bundle = zipped({**scripts, "tools/count": count, **untouched})
    write_tree(tmp_path, {"hw.zip": bundle, "class/ada/a": ""})

    callboard("grade", "hw.zip", "class")

    assert grades() == {"ada": ("graded", "8")}


def test_a_results_file_that_a_student_hands_in_is_not_read(callboard, tmp_path):
    manifest = (
        'max_score = 1\n[[stages]]\nrun = "true"\n[results]\nformat = "junit"\nfile = "r/*.xml"'
    )
    forged = '<testsuite><testcase name="a"/></testsuite>'
    write_tree(
        tmp_path, {"hw/callboard.toml": manifest, "class/ada/r/a.xml": forged, "class/ada/b": ""}
    )

    callboard("grade", "hw", "class", status=1)

    assert grades() == {"ada": ("grader_error", "")}


NEEDS_TWO_WHEELS = {
    "run_autograder": """#!/usr/bin/env python3
import bundled, mirrored, json
json.dump({"score": bundled.POINTS + mirrored.POINTS}, open("results/results.json", "w"))
""",
    "requirements.txt": "--find-links wheels\nbundled\nmirrored\n",
    "wheels/bundled-1-py3-none-any.whl": wheel("bundled"),
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The only place that this machine's pip knows."""
    folder = write_tree(tmp_path / "mirror", {"mirrored-1-py3-none-any.whl": wheel("mirrored")})
    (tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {folder}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    return folder


def test_requirements_are_installed_once_with_the_hosts_pip_settings(callboard, tmp_path, mirror):
    write_tree(tmp_path / "hw", NEEDS_TWO_WHEELS)
    write_tree(tmp_path / "class", {"ada/a": "", "bo/a": ""})

    callboard("grade", "hw", "class")
    (mirror / "mirrored-1-py3-none-any.whl").unlink()
    callboard("grade", "hw", "class", "--out", "again.csv")

    (installed,) = (settings.parent for settings in tmp_path.glob("cache/**/pyvenv.cfg"))
    paths = [path for path in (installed, *installed.rglob("*")) if not path.is_symlink()]
    assert [path for path in paths if path.stat().st_mode & stat.S_IWOTH] == []
    assert grades() == grades("again.csv") == {"ada": ("graded", "6"), "bo": ("graded", "6")}


def test_a_requirement_that_does_not_exist_is_nobodys_zero(callboard, tmp_path, mirror):
    write_tree(tmp_path / "hw", NEEDS_TWO_WHEELS | {"requirements.txt": "absent"})
    write_tree(tmp_path / "class", {"ada/a": "", "bo/a": ""})

    said = callboard("grade", "hw", "class", status=1).stdout

    assert grades() == {"ada": ("grader_error", ""), "bo": ("grader_error", "")}
    assert "No matching distribution found for absent" in said


def test_with_an_image_setup_runs_once_and_each_job_starts_from_what_it_left(
    callboard, tmp_path, podman, monkeypatch
):
    monkeypatch.setenv("DOCKER_HOST", podman.url)
    with podman.client() as api:
        container = api.create_container(podman.image, user="1234")
        image = api.commit(container)["Id"]
        api.remove_container(container)
    script = """#!/bin/sh -e
    test ! -e submission/solution
    grep -q sid submission_metadata.json; mv submission source/; cat source/submission/n >>source/n
    printf '{"score": %s, "output": "%s"}' $(cat source/n) $(id -u):$(cat /made kept) \\
        >results/results.json"""
    setup = "printf 1 >n\r\nprintf a >/made\r\ncat /proc/sys/kernel/random/uuid >../kept\r\n"
    setup += "mkdir ../submission; touch ../submission/solution\r\n"
    write_tree(tmp_path / "hw", {"run_autograder": script, "setup.sh": setup})
    write_tree(tmp_path / "class", {"ada/n": "1", "bo/n": "2"})

    callboard("grade", "hw", "class", "--image", image)

    assert grades() == {"ada": ("graded", "11"), "bo": ("graded", "12")}
    (said,) = {path.read_text().split()[-1] for path in tmp_path.glob("grades-feedback/students/*")}
    assert said[:-36] == "1234:a"


def test_setup_has_the_disk_of_an_install_and_not_of_a_stage(tmp_path):
    stage = setup_stage("ubuntu", write_tree(tmp_path, {"setup.sh": ""}))

    assert stage.disk_bytes == limits.INSTALL_BYTES > Stage("ubuntu").disk_bytes


def test_a_dry_run_shows_the_matching_and_writes_nothing(callboard, tmp_path):
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path, {"class/ada.sh": "", "class/eve.sh": "", "roster.csv": "id\nada\nbo\n"})

    shown = callboard(
        "grade", "hw", "class", "--roster", "roster.csv", "--dry-run", "--json"
    ).stdout

    assert [it["match"] for it in json.loads(shown)] == ["matched", "missing", "unmatched"]
    assert not list(tmp_path.glob("grades*"))


def test_students_whose_ids_differ_only_in_odd_characters_get_a_file_each(callboard, tmp_path):
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path, {"class/x.sh": "echo 1", "roster.csv": "id\n../a\n..\\a\nx\n"})

    callboard("grade", "hw", "class", "--roster", "roster.csv", "--out", "out/all.json")

    assert len(list(tmp_path.glob("out/all-feedback/students/*.txt"))) == 3
    assert json.loads((tmp_path / "out/all.json").read_text())[-1]["score"] == 1


def test_the_roster_is_never_written_over(callboard, tmp_path):
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path, {"class/x.sh": "", "grades.csv": "id\nx\n"})

    said = callboard("grade", "hw", "class", "--roster", "grades.csv", status=2).stderr

    assert "must be different files" in said


def test_ctrl_c_keeps_what_was_graded_and_marks_the_rest_cancelled(callboard, tmp_path):
    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path / "class", {"a.sh": "echo 5", "b.sh": "sleep 25", "c.sh": "echo 5"})

    with subprocess.Popen(
        python_module("callboard", "grade", "hw", "class", "--slots", 1)
    ) as command:
        below = psutil.Process(command.pid).children
        wait_until(lambda: named("sleep", below(recursive=True)), "b's job")
        command.send_signal(signal.SIGINT)

    assert command.returncode == 1
    assert grades() == {"a": ("graded", "5"), "b": ("cancelled", ""), "c": ("cancelled", "")}


def test_on_the_fleet_an_autograder_called_just_that_needs_an_assignment(callboard, tmp_path):
    write_tree(tmp_path, {"autograder/run_autograder": "", "class/ada/a": ""})

    refused = callboard("grade", "autograder", "class", "--course", "c", "--token", "t", status=2)

    assert "give --assignment" in refused.stderr
