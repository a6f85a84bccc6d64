"""Grades broken down by test."""

from collections.abc import Sequence

from callboard.common.documents import unpack
from callboard.formats.gradebooks.exports import per_test_csv, plain_csv
from callboard.formats.gradebooks.lines import Breakdown, Mark, marks
from callboard.grading import grades
from callboard.grading.grade_lines import GradeLine
from callboard.store import Store

_JOBS_AT_A_TIME = 500


class GradeBreakdown(GradeLine, Breakdown):
    pass


def grades_csv(
    store: Store, course: str, assignment: str, run_id: str | None, per_test: bool
) -> str:
    lines = grades.current(store, course, assignment, run_id)
    return per_test_csv(with_tests(store, lines)) if per_test else plain_csv(lines)


def with_tests(store: Store, lines: Sequence[GradeLine]) -> list[GradeBreakdown]:
    """Each line with the tests of the job behind it, hidden ones too. An override changes none."""
    ids = list({line["job"] for line in lines if line["job"]})
    tests: dict[str, list[Mark]] = {}
    for start in range(0, len(ids), _JOBS_AT_A_TIME):
        some = {"_id": {"$in": ids[start : start + _JOBS_AT_A_TIME]}}
        for job in store.jobs.find(some, ["result.grade"]):
            if (result := job.get("result")) and result["grade"]:
                tests[job["_id"]] = marks(unpack(result["grade"]).get("tests", []))
    return [{**line, "tests": tests.get(line["job"] or "", [])} for line in lines]
