import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.formats.autograders import feedback
from callboard.formats.autograders.scoring import scored
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from tests.support.classes import autograder

STAGE = '[[stages]]\nrun = "true"\n'
GRADESCOPE = autograder({"run_autograder": ""})


def own(text):
    return autograder({"callboard.toml": text})


def score(spec, *results, exit_code=0, stdout="", stages=None):
    ran = [{"ending": "exited", "exit_code": exit_code}] * (stages or len(spec.stages))
    report = Report(Status.GRADED, exit_code == 0, "", ran, stdout)
    files = [it if isinstance(it, bytes) else json.dumps(it).encode() for it in results]
    return scored(spec, report, lambda: files, [])


def test_a_gradescope_zip_is_recognised_inside_its_folder_and_says_that_setup_is_not_run():
    script = "cp /autograder/submission/calc.py .\ncp /autograder/submission/*.txt ."
    files = {"hw/run_autograder": script, "hw/setup.sh": "", "hw/requirements.txt": ""}

    on_host, in_image = autograder(files), autograder(files, image="ubuntu:24.04")

    assert (on_host.root, on_host.files) == ("hw/", ["calc.py"])
    assert (on_host.has_setup, on_host.has_requirements) == (False, True)
    assert "setup.sh is not run" in on_host.notes[0]
    assert (in_image.has_setup, in_image.has_requirements, in_image.notes) == (True, False, [])


def test_every_file_that_a_gradescope_script_names_outside_a_comment_is_expected():
    script = "cp submission/a.py submission/b.py source  # once submission/old.py"

    assert autograder({"run_autograder": script}).files == ["a.py", "b.py"]


def test_a_file_that_a_gradescope_script_writes_is_not_expected():
    script = "gcc submission/a.c -o submission/a.out 2>/autograder/submission/errors.txt"

    assert autograder({"run_autograder": script}).files == ["a.c"]


def test_autolabs_makefile_names_the_hand_in():
    makefile = "all:\n\ttar xvf autograde.tar\n\tcp hello.c hello-autograde\n"

    assert autograder({"autograde-Makefile": makefile, "autograde.tar": ""}).files == ["hello.c"]


def test_a_manifest_without_stages_adds_settings_to_a_gradescope_autograder():
    spec = autograder({"run_autograder": "", "callboard.toml": "max_score = 20\ntimeout = 5"})

    assert (spec.kind, spec.max_score, spec.stages[0]["timeout"]) == ("gradescope", 20, 5)


def test_a_stages_own_limit_beats_the_files_and_a_flag_beats_both():
    text = f'timeout = 5\nmemory = "64m"\n{STAGE}{STAGE}timeout = 9\nmemory = "1g"'

    stages = autograder({"callboard.toml": text.encode("utf-16")}, memory="32m").stages

    assert [(it["timeout"], it["memory"]) for it in stages] == [(5, "32m"), (9, "32m")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a stage"),
        ("name = \u201chw\u201d", "curly quotes"),
        (f"timout = 3\n{STAGE}", "timout: Unknown field"),
        (f'{STAGE}memory = "lots"', "stages.0.memory: Must be a size"),
        (f'files = ["../x"]\n{STAGE}', "inside the submission"),
        (f"due = 2026-03-01T23:59:00\n{STAGE}", "with its offset"),
        (f'{STAGE}[results]\nformat = "junit"', "give max_score or results.weights"),
    ],
)
def test_a_wrong_manifest_names_the_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        own(text)


def test_a_top_level_score_of_zero_wins_over_the_tests():
    tests = [{"score": "2", "max_score": 2}, {"status": "failed"}]

    assert score(GRADESCOPE, {"tests": tests}).grade["score"] == 2
    assert score(GRADESCOPE, {"score": 0, "tests": tests}).grade["score"] == 0


@pytest.mark.parametrize(
    ("status", "earned", "passed"),
    [("Passed", 0, True), ("FAILED ", 1, False), ("ok", 1, True), (None, 0, False)],
)
def test_a_test_passes_by_its_status_or_else_by_its_points(status, earned, passed):
    results = {"tests": [{"status": status, "score": earned, "max_score": 1}]}

    assert score(GRADESCOPE, results).grade["tests"][0]["passed"] is passed


@pytest.mark.parametrize("points", [{}, {"score": 0, "max_score": 0}])
def test_a_test_with_an_unknown_status_and_no_points_has_failed(points):
    results = {"score": 0, "tests": [{"status": "error", **points}]}

    assert score(GRADESCOPE, results).grade["tests"][0]["passed"] is False


@pytest.mark.parametrize(
    "results", [[], [b""], [b"{"], [{}], [{"score": "nan"}], [{"score": True}], [{"tests": [3]}]]
)
def test_unusable_results_are_the_graders_error_and_never_a_zero(results):
    report = score(GRADESCOPE, *results)

    assert (report.status, report.grade) == (Status.GRADER_ERROR, None)
    assert "results.json" in report.detail


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["score", "tests", "visibility", "name"]), inner)
    ),
    max_leaves=8,
)


@given(JSON)
def test_any_json_gives_a_score_or_a_grader_error(results):
    report = score(GRADESCOPE, results)

    assert (report.grade is None) == (report.status is Status.GRADER_ERROR)
    json.dumps(report.grade, allow_nan=False)


def test_oversized_and_broken_feedback_is_cut_and_the_score_kept():
    tests = [{"score": 1, "output": "x" * 2_000_000}, {"score": 1, "output": "short \ud800"}]
    tests += [{"score": 1}] * limits.RESULT_TESTS
    results = json.dumps({"tests": tests}).encode().replace(b"short", b"short\xff\x01")

    grade = score(GRADESCOPE, results).grade

    assert grade["score"] == limits.RESULT_TESTS + 2
    assert len(grade["tests"]) == limits.RESULT_TESTS
    assert len(grade["tests"][0]["output"]) <= limits.FEEDBACK_BYTES
    assert grade["tests"][1]["output"] == "short\ufffd\x01 ?"


def test_prairielearns_fraction_is_of_the_assignments_maximum():
    spec = own(f'max_score = 40\n{STAGE}[results]\nformat = "prairielearn"')

    assert score(spec, {"score": 0.25}).grade["score"] == 10
    assert "no main.c" in score(spec, {"gradable": False, "format_errors": ["no main.c"]}).detail
    assert score(spec, {"score": 25}).status is Status.GRADER_ERROR


def test_autolabs_score_is_the_last_line_even_with_bare_keys():
    spec = autograder({"autograde-Makefile": ""})
    stdout = '{"scores": {"a": 99}}\n{scores: {Part1: 4, "b: c": 1.5}}\n\n'

    assert score(spec, stdout=stdout).grade["score"] == 5.5


JUNIT = own(
    f'max_score = 20\n{STAGE}[results]\nformat = "junit"\nhidden = ["*twice"]\n[results.weights]\n'
    'add = 4\n"Calc.twice" = 1\noff = 1\nflaky = 2\ngone = 2'
)


def test_junit_gives_nothing_for_failed_disabled_or_absent_tests():
    first = b"""<testsuites><testsuite tests="99">
        <testcase classname="m.Calc" name="add[1]"/>
        <testcase classname="m.Calc" name="add[2]"><skipped/></testcase>
        <testcase classname="m.Calc" name="twice"/>
        <testcase classname="m.Calc" name="twice"><error message="\x1b teardown"/></testcase>
        <testcase name="off" status="notrun"/><testcase name="extra"/>
    </testsuite></testsuites>"""
    second = b'<testsuite><testcase name="flaky"><flakyFailure/></testcase></testsuite>'

    grade = score(JUNIT, first, second).grade

    assert (grade["score"], grade["possible"]) == (8, 20)
    assert [it["name"] for it in grade["tests"] if it["visibility"] == "hidden"] == ["twice"]


def test_an_import_error_scores_zero_out_of_the_whole():
    report = b'<testsuite><testcase classname="" name="test_m"><error/></testcase></testsuite>'

    grade = score(JUNIT, report, exit_code=2).grade

    assert (grade["score"], grade["possible"]) == (0, 20)


def test_junit_with_entities_is_refused():
    report = b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="add"/></testsuite>'

    assert score(JUNIT, report).status is Status.GRADER_ERROR


def test_a_failed_build_is_a_zero_but_a_missing_compiler_is_not():
    spec = own(f'{STAGE}{STAGE}[results]\nformat = "gradescope"')

    failed = score(spec, {"score": 9}, exit_code=1, stages=1, stdout="syntax error")

    assert (failed.grade["score"], failed.grade["output"]) == (0, "syntax error")
    assert score(spec, exit_code=127, stages=1).status is Status.GRADER_ERROR


@pytest.mark.parametrize(
    ("day", "published", "seen", "total"),
    [(1, False, "a", None), (3, False, "ab", None), (1, True, "abc", 4)],
)
def test_students_see_only_what_is_released(day, published, seen, total):
    kinds = {"a": "visible", "b": "after_due_date", "c": "after_published", "d": None}
    tests = [{"name": name, "score": 1, "visibility": kind} for name, kind in kinds.items()]
    report = score(GRADESCOPE, {"visibility": "hidden", "tests": tests}, stdout="secret")
    result = feedback.staff_view({"students": [], "late": False, "notes": []}, vars(report), 4)
    now = datetime(2026, 3, day, tzinfo=UTC)

    shown = feedback.released("2026-03-02T00:00:00+00:00", now, published=published)
    view = feedback.student_view(result, shown)

    assert "".join(test["name"] for test in view["tests"]) == seen
    assert view["score"] == total
    assert "secret" not in json.dumps(view)


@pytest.mark.parametrize(
    ("results", "status"),
    [([], "graded"), ([b""], "graded"), ([b"<testsuite><testca"], "grader_error")],
)
def test_no_results_may_be_a_zero_but_malformed_ones_are_not(results, status):
    spec = own(f'no_results = "zero"\nmax_score = 5\n{STAGE}[results]\nformat = "junit"')

    report = score(spec, *results, exit_code=134)

    assert report.status == status
    assert ("a failed assertion" in str(report.grade)) == (status == "graded")
