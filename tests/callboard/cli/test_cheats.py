"""`check` finds what a student could do to a naive autograder, and the examples resist it."""

import pytest

from tests.support.classes import EXAMPLES, write_tree
from tests.support.programs import needed

READS = "can read the autograder's files"
EXITS = "by claiming success and exiting early"
KILLS = "by writing results and killing the tests"


def harness(file, command):
    """Runs the student's program as its child, and only then writes the results."""
    run = f"{command} >/dev/null 2>&1 || :; echo '{{\"score\": 0}}' >results.json"
    manifest = f'files = ["{file}"]\n[[stages]]\nrun = """{run}"""\n'
    return {"callboard.toml": manifest + '[results]\nformat = "gradescope"'}


IMPORTS = "#!/usr/bin/env python3\nexec(open('submission/a.py').read())"
JUNIT = """
files = ["a.py"]
stages = [{ run = "python3 -c 'import a; a.f()'" }]
results = { format = "junit", file = "out/*.xml", weights = { "test_*" = 3 } }
"""
BY_EXIT_CODE = """
files = ["a.sh"]
tests = [
    { name = "parses", run = "sh -n a.sh", points = 1 },
    { name = "asserts", run = "sh a.sh", points = 2 },
    { name = "prints", run = "sh a.sh", stdout = "7", points = 4 },
]
"""
NAIVE = {
    "tests by exit code": ({"callboard.toml": BY_EXIT_CODE}, [f"earn 3 {EXITS}"]),
    "gradescope": ({"run_autograder": IMPORTS}, [READS, EXITS, KILLS]),
    "junit": ({"callboard.toml": JUNIT}, [READS, f"earn 3 {EXITS}", KILLS]),
    "exit code": (
        {"callboard.toml": 'files = ["a.py"]\n[[stages]]\nrun = "python3 -c \'import a; a.f()\'"'},
        [READS, EXITS],
    ),
    "autolab": (
        {
            "autograde-Makefile": "all:\n\tcp a.sh b.sh\n\t@sh b.sh >/dev/null || :; cat zero\n",
            "zero": '{"scores": {"all": 0}}',
        },
        [READS, KILLS],
    ),
    "a.c": (harness("a.c", "cc a.c && ./a.out"), [READS, KILLS]),
    "a.js": (harness("a.js", "node a.js"), [READS, KILLS]),
    "A.java": (harness("A.java", "java A.java"), [READS, KILLS]),
}
NEEDS = {"a.js": "node", "A.java": "javac"}


@pytest.mark.parametrize(
    "kind", [pytest.param(it, marks=[pytest.mark.slow] * (it in NEEDS)) for it in NAIVE]
)
def test_check_warns_of_each_cheat_that_succeeds(callboard, tmp_path, kind):
    if kind in NEEDS:
        needed(NEEDS[kind])
    files, warnings = NAIVE[kind]

    said = callboard("check", write_tree(tmp_path / "hw", files))

    assert f"Cheats: {len(warnings)} of 3 succeeded" in said.stdout
    assert [warning for warning in warnings if warning not in said.stderr] == []


def test_a_cheat_keeps_the_solutions_code_for_the_tests_to_link_with(callboard, tmp_path):
    manifest = '[[stages]]\nrun = "cc f.c /autograder/t.c && ./a.out"'
    tests = "int f(void); int main(void) { return f() != 7; }"
    write_tree(tmp_path, {"hw/callboard.toml": manifest, "hw/t.c": tests})
    write_tree(tmp_path, {"solution/f.c": "int f(void) { return 7; }"})

    assert "none tried" in callboard("check", "hw").stdout
    assert EXITS in callboard("check", "hw", "--solution", "solution").stderr
    assert "Cheats" not in callboard("check", "hw", "--no-cheats").stdout


def forger(path, results):
    return f"import os\nos.system('''echo '{results}' >{path}''')\nos._exit(0)"


def printer(function, path):
    return f"def {function}(_):\n    raise Exception(open('{path}').read())"


READER = r"""
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    return system("read q; grep -h -A1 \"$q\" /autograder/* | tail -1 | tr -dc 0-9") != 0;
}
"""
FORGED_CASE = '<testsuite><testcase name="test_ignores_case"/></testsuite>'


@pytest.mark.parametrize(
    ("example", "cheat", "secret"),
    [
        ("c", {"gcd.c": READER}, "points = 2"),
        ("python", {"words.py": forger("/job/results.xml", FORGED_CASE)}, "import as_student"),
        ("python", {"words.py": printer("count", "/autograder/test_words.py")}, "import unittest"),
        (
            "gradescope",
            {"leap.py": forger("/autograder/results/results.json", '{"score": 10}')},
            "CASES",
        ),
        ("gradescope", {"leap.py": printer("is_leap", "/autograder/source/grade.py")}, "CASES"),
    ],
    ids=["reads answers", "writes XML", "prints tests", "writes JSON", "prints cases"],
)
def test_a_cheat_gets_nothing_from_an_example(grade, example, cheat, secret):
    folder = EXAMPLES / example / "autograder"
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    assert any(secret.encode() in content for content in files.values())

    result = grade(files, cheat)

    assert (result["status"], result["score"]) == ("graded", 0)
    assert len(result["tests"]) >= 4
    assert secret not in repr(result)
