import csv
from pathlib import Path

import pytest

from tests.support.classes import write_tree
from tests.support.downloads import AUTOGRADER, BLACKBOARD, DOWNLOADS

PER_TEST = {
    "run_autograder": """#!/bin/sh
        sh submission/main.sh && points=10 || points=0
        echo '{"tests": [{"name": "runs", "score": '$points'}]}' > results/results.json
    """
}


def lay_out(folder, download, autograder):
    write_tree(folder / "hw", autograder)
    write_tree(folder / "class", download.files)
    write_tree(folder, {"roster.csv": download.roster})


def column(path, heading):
    with Path(path).open(encoding="utf-8") as file:
        return {it["student"]: int(it[heading]) for it in csv.DictReader(file)}


@pytest.mark.parametrize("lms", DOWNLOADS)
def test_each_lms_download_is_graded_locally(callboard, tmp_path, lms):
    lay_out(tmp_path, DOWNLOADS[lms], AUTOGRADER)

    callboard("grade", "hw", "class", "--roster", "roster.csv")

    assert column("grades.csv", "score") == DOWNLOADS[lms].scores


def test_one_command_writes_each_tests_points_and_blackboards_upload(callboard, tmp_path):
    lay_out(tmp_path, BLACKBOARD, PER_TEST)

    callboard("grade", "hw", "class", "--roster=roster.csv", "--per-test", "--gradebook=up.csv")

    assert column("grades.csv", "test: runs") == BLACKBOARD.scores
    assert Path("up.csv").read_bytes().startswith(b'\xef\xbb\xbf"Last Name"')
