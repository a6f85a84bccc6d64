"""A notebook assignment that the real otter-grader makes and grades."""

import json
import subprocess

import pytest

from tests.support.classes import write_tree, written_grades
from tests.support.paths import ROOT
from tests.support.programs import cannot_run

OTTER = ROOT / ".venv/otter/bin/otter"
ANSWERS = {
    "right": ("x * x", "sum(xs)"),
    "partly": ("2 * x", "sum(xs)"),  # passes the public test of `square` alone
    "broken": ("x +", "None"),
}


def notebook(*cells):
    def cell(text):
        is_raw = text.startswith(("# BEGIN", "# END", "# ASSIGNMENT"))
        kind = {"cell_type": "code", "outputs": [], "execution_count": None}
        return ({"cell_type": "raw"} if is_raw else kind) | {"metadata": {}, "source": text}

    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    about = {"metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(about | {"cells": list(map(cell, cells))})


def functions(square, total):
    return f"def square(x):\n    return {square}", f"def total(xs):\n    return {total}"


def question(name, points, solution, *tests):
    start = f"# BEGIN QUESTION\nname: {name}\npoints: {points}", "# BEGIN SOLUTION"
    end = "# END TESTS", "# END QUESTION"
    return *start, f"{solution} # SOLUTION", "# END SOLUTION", "# BEGIN TESTS", *tests, *end


def otter(*arguments):
    path = f"{OTTER.parent}:/usr/bin:/bin"
    subprocess.run([OTTER, *arguments], check=True, env={"PATH": path, "HOME": "."})


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_otters_zip_scores_what_otter_run_gives(callboard, tmp_path):
    if not OTTER.exists():
        cannot_run("it needs otter-grader (make otter)")
    square, total = functions(*ANSWERS["right"])
    master = notebook(
        "# ASSIGNMENT CONFIG\ngenerate: true\nexport_cell: false\nrun_tests: false",
        *question("q1", 4, square, "assert square(2) == 4", "# HIDDEN\nassert square(3) == 9"),
        *question("q2", 3, total, "assert total([1, 2]) == 3"),
    )
    write_tree(tmp_path, {"hw.ipynb": master})
    otter("assign", "hw.ipynb", "dist")
    (bundle,) = tmp_path.glob("dist/autograder/*.zip")
    expected = {}
    for student, answers in ANSWERS.items():
        write_tree(tmp_path, {f"class/{student}/hw.ipynb": notebook(*functions(*answers))})
        otter("run", "--autograder", bundle, f"class/{student}/hw.ipynb")
        tests = json.loads((tmp_path / "results.json").read_text())["tests"]
        expected[student] = "graded", f"{sum(test.get('score', 0) for test in tests):g}"

    callboard("grade", bundle, "class")

    assert written_grades() == expected
    assert [score for _, score in expected.values()] == ["7", "5", "0"]
