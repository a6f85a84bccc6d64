"""GitHub Classroom's tests, in the shapes that its own editor writes."""

import importlib.metadata
import json

import pytest

from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Kind
from tests.support.classes import autograder, zipped

BLANK = {"setup": "", "input": "", "output": "", "comparison": "included", "timeout": 10}


def listing(*tests):
    written = [{"name": test["run"], **BLANK, "points": None} | test for test in tests]
    return {".github/classroom/autograding.json": json.dumps({"tests": written}, indent=2)}


def workflow(steps):
    text = f"""\
name: Autograding Tests
'on':
- push
- repository_dispatch
jobs:
  run-autograding-tests:
    runs-on: ubuntu-latest
    if: github.actor != 'github-classroom[bot]'
    steps:
    - name: Checkout code
      uses: actions/checkout@v4
{steps}
    - name: Autograding Reporter
      uses: classroom-resources/autograding-grading-reporter@v1
      env:
        A_RESULTS: "${{{{steps.a.outputs.result}}}}"
      with:
        runners: a
    - run: git push badges
"""
    return {".github/workflows/classroom.yml": text}


def step(grader, **inputs):
    lines = "".join(f"\n        {key.replace('_', '-')}: {value}" for key, value in inputs.items())
    return f"    - uses: classroom-resources/autograding-{grader}-grader@v1\n      with:{lines}\n"


def scores(result):
    return [test["score"] for test in result["tests"]]


def test_the_json_tests_share_a_folder_and_compare_as_classroom_does(grade):
    files = listing(
        {"run": "cp echo.txt echo.sh", "comparison": "exact", "points": 1},
        {"run": "sh echo.sh", "input": "a\r\nb", "output": "\r\na\r\nb", "points": 2}
        | {"comparison": "exact"},
        {"run": "echo 'a '; echo b", "output": "a\nb", "comparison": "exact", "points": 4},
        {"run": "false; echo it is 42", "output": "(?<n>\\d+)$", "comparison": "regex"}
        | {"points": 8},
        {"run": "echo yes; exit 1", "output": "yes", "points": 16},
        {"setup": "echo noise; false", "run": "true", "points": 32},
        {"setup": "sudo apt-get install -y cowsay", "run": "sh tests/run.sh", "points": 64},
    )
    repository = {f"hw-main/{name}": text for name, text in files.items()}
    theirs = {"echo.txt": "cat", "tests/run.sh": "true"}

    result = grade(repository | {"hw-main/tests/run.sh": "false"}, theirs)

    assert (scores(result), result["max_score"]) == ([1, 2, 0, 8, 0, 0, 0], 127)


def test_a_workflows_graders_and_the_steps_before_them_run(grade):
    steps = "    - run: |\n        [[ -f a ]] && cp a built\n"
    steps += step("command", test_name="builds", command="test -f built", max_score=3)
    io = {"command": "cat", "comparison_method": "exact", "timeout": 1, "max_score": 5}
    steps += step("io", test_name="no", setup_command="''", input="no", expected_output="no", **io)
    steps += step("io", test_name="octal", input="8", expected_output="010", **io)

    result = grade(workflow(steps) | listing({"run": "older"}), {"a": ""})

    assert [test["name"] for test in result["tests"]] == ["builds", "no", "octal"]
    assert (scores(result), result["max_score"]) == ([3, 5, 0], 13)


@pytest.mark.slow
def test_the_python_grader_shares_its_points_among_pytests_tests(grade):
    files = workflow(step("python", timeout=1, max_score=30))
    files["a_test.py"] = "import a\n" + "".join(
        f"def test_{n}(): assert a.N > {n}\n" for n in range(3)
    )
    files |= wheels_of("pytest", "pluggy", "iniconfig", "packaging", "pygments")

    result = grade(files | {"requirements.txt": "--find-links wheels"}, {"a.py": "N = 2"})

    assert (scores(result), result["score"]) == ([10, 10, 0], 20)


def wheels_of(*names):
    """This environment's own packages, packed again for an install with no network."""
    wheels = {}
    for package in map(importlib.metadata.distribution, names):
        paths = [it for it in package.files if it.parts[0] != ".." and it.suffix != ".pyc"]
        content = zipped({str(path): path.read_binary() for path in paths})
        wheels[f"wheels/{package.name}-{package.version}-py3-none-any.whl"] = content
    return wheels


def test_a_program_that_the_worker_lacks_is_no_zero(grade):
    result = grade(listing({"setup": "cd . && cobra build", "run": "./a"}), {"a": ""})

    assert result["detail"] == "the tests need 'cobra', which was not found"


def test_installs_become_requirements_and_notes():
    files = listing(
        {"setup": "sudo -H pip3 install pytest 'numpy>=2'", "run": "pytest", "timeout": 2},
        {"setup": "python -m pip install -U pip -r requirements.txt -e . && make", "run": "./a"},
        {"setup": "sudo apt-get update; sudo apt install -y valgrind >log", "run": "npm ci"},
    )

    found = autograder(files | {"requirements.txt": "flask\r\n"})

    assert (found.kind, found.max_score, found.has_requirements) == (Kind.CLASSROOM, 3, True)
    assert found.requirements == ["flask", "pytest", "numpy>=2"]
    assert (found.tests[0].run, found.tests[0].settings["timeout"]) == ("set +e; pytest", 120)
    assert ": && make" in found.tests[1].run
    notes = "\n".join(found.notes)
    assert [
        it for it in ("each is worth 1", "needs 'valgrind'", "'npm ci'") if it not in notes
    ] == []


def test_the_templates_test_files_are_provided_unless_a_manifest_names_others():
    tests = [
        "a/StackTest.java",
        "a_test.py",
        "b.spec.js",
        "src/test/x/A.java",
        "test.c",
        "test_a.py",
    ]
    files = listing({"run": "a"}) | dict.fromkeys([*tests, "contest.py", "latest/main.c"], "")

    assert autograder(files).provide == [name.removesuffix("/x/A.java") for name in tests]
    chosen = autograder(files | {"callboard.toml": 'provide = ["test.c"]\ntimeout = 5'})
    assert (chosen.provide, chosen.tests[0].settings["timeout"]) == (["test.c"], 5)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (listing(), "must have 1 to"),
        (listing({"run": "a", "points": -1}), r"tests\[0\].points"),
        (listing({"run": "a", "output": "(", "comparison": "regex"}), "not a regular expression"),
        (workflow(step("command", test_name="a")), "'a' has no command"),
        (workflow(step("io", test_name="a", command="a", max_score="many")), "max-score"),
        (workflow(step("io", test_name="[")), "classroom.yml can't be read"),
    ],
)
def test_a_mistake_is_refused_by_name(files, cause):
    with pytest.raises(Invalid, match=cause):
        autograder(files)
