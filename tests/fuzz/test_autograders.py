"""Each system's autograder, and the results that it writes."""

import json

import pytest

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Autograder
from callboard.protocol.job_states import Status
from tests.callboard.formats.test_autograders import GRADESCOPE, STAGE, own, score
from tests.callboard.formats.test_classroom import listing, step, workflow
from tests.callboard.formats.test_other_systems import LAB
from tests.fuzz.mutations import damaged, edit_file, edit_json, edit_text
from tests.fuzz.runs import fuzz
from tests.support.classes import EXAMPLES, autograder
from tests.support.paths import ROOT

RESULTS = {
    "gradescope": {
        "output": "<p>Ran 2 tests</p>",
        "output_format": "html",
        "stdout_visibility": "visible",
        "tests": [
            {"name": "*adds*", "name_format": "md", "number": "1.1", "score": 2, "max_score": 2},
            {"name": "divides", "status": "failed", "output": "1 != 2", "visibility": "hidden"},
        ],
    },
    "prairielearn": {
        "gradable": True,
        "score": 0.5,
        "message": "Half",
        "tests": [{"name": "fib(1)", "points": 1, "max_points": 2, "output": "2"}],
    },
    "autolab": {"scores": {"Correctness": 36, "Style": 2.5}, "scoreboard": [36, "ok"]},
}
QUESTION = {
    "info.json": '{"externalGradingOptions": {"image": "grader", "entrypoint": "/run.sh -v"}}',
    "question.html": '<pl-file-upload file-names="fib.py, a\\,b.py"></pl-file-upload>',
}
BUNDLES = [
    *({"callboard.toml": path.read_text()} for path in sorted(EXAMPLES.glob("[cp]*/*/*.toml"))),
    {"run_autograder": "cp /autograder/submission/calc.py .", "callboard.toml": "timeout = 5"},
    {"autograde-Makefile": "HANDIN = lab.tar\nall:\n\tcd w && tar xf '../$(HANDIN)' >log\n"},
    LAB,
    QUESTION,
    listing({"run": "make test", "setup": "pip install -r requirements.txt", "output": "4"}),
    workflow(step("io", command="./a", setup_command="pip install numpy", max_score=2)),
]


def scores(spec):
    def check(text):
        report = score(spec, text.encode(), stdout=text)
        if report.status is Status.GRADER_ERROR:
            assert report.grade is None
            raise Invalid(report.detail)
        assert len(report.grade["tests"]) <= limits.RESULT_TESTS
        json.dumps(report.grade, allow_nan=False, ensure_ascii=False).encode()

    return check


@pytest.mark.parametrize("system", RESULTS)
def test_damaged_json_results_give_a_score_or_a_graders_error(system):
    specs = {"prairielearn": autograder(QUESTION), "autolab": autograder(LAB)}
    results = RESULTS[system]
    inputs = damaged([results], edit_json).map(json.dumps)
    inputs |= damaged([json.dumps(results)], edit_text)

    fuzz(inputs, scores(specs.get(system, GRADESCOPE)), 120)


def test_a_damaged_junit_report_gives_a_score_or_a_graders_error():
    weights = 'hidden = ["*pop*"]\nweights = { "*push*" = 2, "*" = 1 }'
    spec = own(f'{STAGE}[results]\nformat = "junit"\n{weights}')
    reports = sorted((ROOT / "tests/callboard/formats/junit").glob("*.xml"))

    fuzz(damaged([path.read_text() for path in reports], edit_text), scores(spec), 120)


def test_a_damaged_autograder_is_recognised_or_refused():
    def check(files):
        stored = json.dumps(autograder(files).to_json(), allow_nan=False, ensure_ascii=False)
        assert Autograder.from_json(json.loads(stored.encode())).stages

    fuzz(damaged(BUNDLES, edit_file), check, 150)
