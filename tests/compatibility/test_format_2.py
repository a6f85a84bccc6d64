"""The upgrade from format 1, on that format's backup."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest

from callboard.common.documents import pack, unpack
from callboard.courses import assignments, policy
from callboard.grading import autograders, grades
from callboard.store import migrations, schema
from tests.compatibility.cutting import not_yet_upgraded
from tests.compatibility.record import HERE
from tests.support import semester
from tests.support.classes import SHELL_AUTOGRADER, zipped

# Upgrades in batches of one, and is killed once the first is written.
KILLED = """
import os, signal, sys
from callboard.settings import Settings
from callboard.store import Store, format_2, insert_missing, migrations

def insert_and_die(*arguments):
    insert_missing(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

format_2._BATCH, format_2.insert_missing = 1, insert_and_die
migrations.bring_up_to_date(Store.connect(Settings(mongodb_url=sys.argv[1])))
"""


@pytest.fixture
def old(mongodb_server):
    with not_yet_upgraded(mongodb_server, HERE / "format-1.zip") as store:
        yield store


def test_an_upgrade_that_was_killed_is_finished_by_the_next_start(old, mongodb_server, monkeypatch):
    url = f"{mongodb_server.url}/{old.db.name}"
    assert subprocess.run([sys.executable, "-c", KILLED, url], check=False).returncode == -9
    assert (migrations.check(old), old.submissions.count_documents({})) == (1, 1)

    monkeypatch.setattr(migrations, "_PRESUMED_DEAD_AFTER", timedelta(milliseconds=200))
    schema.prepare(old)

    replies = json.loads((HERE / "format-1.json").read_text())["replies"]
    then = replies[f"/api/v2/{semester.HOMEWORK}/grades"]["items"]
    now = grades.current(old, "cs1", "hw")
    assert [{key: line[key] for key in then[0]} for line in now] == then
    assert (migrations.check(old), old.submissions.count_documents({})) == (2, 2)


def test_what_was_given_as_a_flag_becomes_policy_and_outlasts_the_autograder(old, clock):
    config = unpack(assignments.get(old, "cs1", "hw")["config"])
    config["autograder"]["spec"] |= {"counts": "best", "due": "2026-03-01T23:59:00-06:00"}
    old.assignments.update_one({"_id": "cs1/hw"}, {"$set": {"config": pack(config)}})

    schema.prepare(old)
    mended = autograders.put(old, "cs1", "hw", [zipped(SHELL_AUTOGRADER)], {}, now=clock())

    kept = policy.of(mended)
    assert (kept.counts, kept.due.isoformat()) == ("best", "2026-03-01T23:59:00-06:00")
