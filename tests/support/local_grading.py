"""Grading one submission in a real sandbox, with no server and no command."""

import io
import threading

import pytest

from callboard.formats.autograders import feedback
from callboard.formats.autograders.bundles import read_bundle
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.processes import programs
from tests.support.classes import zipped
from workers.autograding.environments import Environments
from workers.autograding.grader import Grader
from workers.autograding.unpacking import unpack_bundle
from workers.sandbox import Sandbox


@pytest.fixture
def grade(tmp_path_factory):
    """Takes an autograder's files and a submission's, and gives the staff's view and the report."""

    def run(autograder, submission, stop=None, on_output=None, **overrides):
        home, bundle = tmp_path_factory.mktemp("grade"), io.BytesIO(zipped(autograder))
        spec = read_bundle(bundle, "the autograder", overrides)
        unpack_bundle(bundle, home / "bundle")
        sandbox = Sandbox(home / "jobs", owner="test", bwrap=programs.find("bwrap"))
        grader = Grader(sandbox, Environments(home / "environments", sandbox, networking=False))
        handed_in = blank_submission([Student("ada")]) | {"received_at": "2026-01-01T00:00:00Z"}
        job = {"id": "j", "course": "c", "assignment": "a", "stages": spec.stages}
        job["submission"] = handed_in
        job["autograder"] = {"spec": spec.to_json(), "file": {"sha256": "0"}}
        report = grader.grade(
            job,
            home / "bundle",
            io.BytesIO(zipped(submission)),
            stop=stop or threading.Event(),
            on_output=on_output,
        )
        assert list(home.glob("jobs/job-*")) == []
        return feedback.staff_view(handed_in, vars(report), spec.max_score) | {"report": report}

    return run
