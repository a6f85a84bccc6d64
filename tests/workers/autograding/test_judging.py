"""`[[tests]]`, run for real."""

import json
import os
import threading

import pytest

from callboard.common import limits
from callboard.formats.autograders import feedback
from callboard.formats.autograders.grades import Visibility
from tests.support.podman import IMAGE


def manifest(*tests, top=""):
    tables = (
        "[[tests]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in test.items())
        for test in ({"name": f"t{number}"} | test for number, test in enumerate(tests))
    )
    return {"callboard.toml": "\n".join([top, *tables])}


def passed(result):
    return [test["passed"] for test in result["tests"]]


@pytest.fixture(params=["host", IMAGE])
def image(request):
    if request.param == IMAGE:
        os.environ["DOCKER_HOST"] = request.getfixturevalue("podman").url
    return request.param


GCD = manifest(
    {"run": "python3 main.py", "stdin": "12 18\n", "stdout": "6\n", "points": 4},
    {"run": "python3 main.py", "stdin": "17 5\n", "stdout": "1\n", "points": 6}
    | {"visibility": "hidden"},
)
READER = """
import tomllib
asked = input() + "\\n"
tests = tomllib.load(open("/autograder/callboard.toml", "rb"))["tests"]
print(next(test["stdout"] for test in tests if test["stdin"] == asked))
"""


@pytest.mark.parametrize(
    ("program", "score"),
    [
        ("import math; print(math.gcd(*map(int, input().split())))", 10),
        ("print(6)", 4),
        (READER, 0),
        ("import json; json.dump({'score': 10}, open('results.json', 'w'))", 0),
    ],
    ids=["right", "wrong", "reader", "forger"],
)
def test_only_right_answers_earn_points(grade, program, score):
    result = grade(GCD, {"main.py": program})

    assert (result["status"], result["score"], result["possible"]) == ("graded", score, 10)


def test_a_failure_shows_the_difference(grade):
    (test, _) = grade(GCD, {"main.py": "print(7)"})["tests"]

    assert test["output"] == (
        "The output differs in line 1.\n  expected: '6'\n  printed:  '7'\n\n"
        "Command:\npython3 main.py\n\nInput:\n12 18\n\nExpected:\n6\n\nPrinted:\n7"
    )


def test_tests_start_from_the_build_and_one_time_out_costs_one_test(grade, image):
    files = manifest(
        {"run": "rm bin/double; sleep 60", "timeout": 0.2},
        {"run": "bin/double", "stdin_file": "1.in", "stdout_file": "1.out"},
        {"run": "cat data/n; exit 3", "provide": ["data"], "stdout": "5", "exit_code": 3},
        top='provide = ["head"]\n[[stages]]\nrun = """ln -s /etc data; mkdir bin\n'
        'cat head body >bin/a; chmod +x bin/a; ln -s a bin/double; echo built"""',
    )
    files |= {"head": "#!/bin/sh\n", "1.in": "21\n", "1.out": "42\r\n", "data/n": "5"}

    result = grade(files, {"head": "theirs", "body": "read n; echo $((2 * n))"}, image=image)

    assert (result["status"], result["output"]) == ("graded", "built\n")
    assert passed(result) == [False, True, True]
    assert result["tests"][0]["output"].startswith("It passed its time limit of 0.2 s.")


def test_nothing_of_a_hidden_test_reaches_the_student(grade):
    spy = """
        cat >seen; cat seen >&2; cat seen; cp seen /tmp; cp seen /dev/shm
        cat /job/* /tmp/* /dev/shm/* /proc/*/environ /proc/*/cmdline
        find /autograder /opt -type f -exec cat {} +; exit 42
    """
    hidden = {"stdin": "SECRET", "stdout": "SECRET!", "provide": ["key"], "visibility": "hidden"}
    files = manifest(
        {"run": "sh spy SECRET", **hidden},
        {"run": "mv seen old || :; sh spy", "stdin": "open", "stdout": "no"},
        top='[[stages]]\nrun = "sh spy || :"',
    )
    live = []

    result = grade(files | {"key": "SECRET"}, {"spy": spy}, on_output=lambda *it: live.append(it))

    shown = feedback.student_view(result, set(Visibility) - {Visibility.HIDDEN})
    report = result["report"]
    assert "SECRET" in result["tests"][0]["output"]
    assert "open" in shown["tests"][0]["output"]
    assert "SECRET" not in repr([shown, live, report.stdout, report.stderr, report.detail])
    assert [stage["exit_code"] for stage in report.stages] == [0, 0]


def test_each_limit_fails_its_own_test_and_says_so(grade, monkeypatch):
    monkeypatch.setattr(limits, "TEST_OUTPUT_BYTES", limits.MIB)
    files = manifest(
        {"run": "head -c 2000000 /dev/zero", "stdout": "", "compare": "contains"},
        {"run": "tail /dev/zero", "memory": "16m"},
        {"run": "head -c 1500000 /dev/zero >big", "disk": "1m"},
        {"run": "sh -c 'kill -SEGV $$'"},
        {"run": "./absent"},
        {"run": "sh -c 'exit 127'"},
    )

    result = grade(files, {"a": ""})

    assert (result["status"], result["score"]) == ("graded", 0)
    causes = ["more than 1 MiB", "memory limit", "disk limit", "Segmentation", "127", "127"]
    for test, cause in zip(result["tests"], causes, strict=True):
        assert cause in test["output"].partition("\n")[0]


def test_an_interpreter_that_the_worker_lacks_is_no_zero(grade):
    result = grade(manifest({"run": "cobra main.cb"}), {"main.cb": ""})

    assert (result["status"], result["score"]) == ("grader_error", None)
    assert result["detail"] == "the tests need 'cobra', which was not found"


@pytest.mark.parametrize(
    ("build", "cause"),
    [("echo no such type; exit 1", "no such type"), ("truncate -s 900M a b c", "more than 2 GiB")],
)
def test_a_failed_build_or_one_too_large_to_copy_earns_nothing(grade, build, cause):
    result = grade(manifest({"run": "true"}, top=f'[[stages]]\nrun = "{build}"'), {"a": ""})

    assert (result["status"], result["score"], result["tests"]) == ("graded", 0, [])
    assert cause in result["output"]


def test_a_job_that_is_stopped_has_no_score(grade):
    (stop := threading.Event()).set()

    result = grade(manifest({"run": "true"}), {"a": ""}, stop=stop)

    assert (result["status"], result["score"]) == ("cancelled", None)
