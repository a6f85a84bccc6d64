"""One submission's result: whole for staff, and without what is hidden for students."""

import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import TypedDict, final

from callboard.common.text import one_line
from callboard.common.wording import spell_points
from callboard.formats.autograders import crashes
from callboard.formats.autograders.grades import Markup, Visibility
from callboard.formats.autograders.markup import as_plain_text, without_controls
from callboard.formats.gradebooks.lines import Line, above_maximum
from callboard.formats.submissions.records import Author, Submission
from callboard.protocol.job_reports import ReportedGrade, ReportedTest, ReportFields
from callboard.protocol.job_states import RAN_WELL, Status


class _Score(TypedDict):
    students: list[Author]
    late: bool
    status: Status
    score: float | None  # None if there is none, or it is withheld
    max_score: float | None


class Scored(_Score):
    """What a gradebook needs of a result."""

    detail: str  # one line on why it did not succeed
    notes: list[str]  # the submission's


class _View(_Score):
    output: str
    output_format: str
    tests: list[ReportedTest]
    stdout: str
    stderr: str


@final
class StudentView(_View):
    """Without what is hidden."""


class StaffView(_View, Scored):
    possible: float | None  # what this one result's tests add up to
    visibility: str  # of the score and of `output`
    log_visibility: str


def staff_view(submission: Submission, report: ReportFields, max_score: float | None) -> StaffView:
    graded = report.get("grade")
    grade = graded or {"score": 0, "possible": None}
    crash = crashes.explanation(report["status"], report["detail"], report.get("stages", []))
    return {
        "students": list(map(_printable, submission["students"])),
        "late": submission["late"],
        "notes": submission["notes"],
        "status": report["status"],
        "detail": report["detail"],
        "score": graded["score"] if graded else None,
        "max_score": max_score,
        "possible": grade["possible"],
        "output": grade.get("output", crash),
        "output_format": grade.get("output_format", Markup.TEXT),
        "tests": [{**test, "name": one_line(test["name"])} for test in grade.get("tests", [])],
        "visibility": grade.get("visibility", Visibility.VISIBLE),
        "log_visibility": grade.get("log_visibility", Visibility.HIDDEN),
        "stdout": report.get("stdout", ""),
        "stderr": report.get("stderr", ""),
    }


def _printable(student: Author) -> Author:
    return {**student, "name": one_line(student["name"])}


def released(due: str | None, now: datetime, *, published: bool) -> set[Visibility]:
    """What students may see by now."""
    if published:
        return set(Visibility) - {Visibility.HIDDEN}
    is_past_due = due is not None and now > datetime.fromisoformat(due)
    return {Visibility.VISIBLE, Visibility.AFTER_DUE_DATE} if is_past_due else {Visibility.VISIBLE}


def shows_total(result: StaffView | ReportedGrade, shown: set[Visibility]) -> bool:
    """The total would give hidden tests away, so it is withheld with them until publication."""
    parts = [test["visibility"] for test in result.get("tests", [])]
    parts.append(result.get("visibility", Visibility.VISIBLE))
    return Visibility.AFTER_PUBLISHED in shown or shown.issuperset(parts)


def student_view(result: StaffView, shown: set[Visibility]) -> StudentView:
    tests = [test for test in result["tests"] if test["visibility"] in shown]
    is_open, has_total = result["visibility"] in shown, shows_total(result, shown)
    has_log = result["log_visibility"] in shown
    return {
        "students": result["students"],
        "late": result["late"],
        "status": result["status"],
        "max_score": result["max_score"],
        "score": result["score"] if has_total else None,
        "output": result["output"] if is_open else "",
        "output_format": result.get("output_format", Markup.TEXT),
        "tests": tests,
        "stdout": result["stdout"] if has_log else "",
        "stderr": result["stderr"] if has_log else "",
    }


def lines(result: Scored) -> Iterator[Line]:
    """A line in the gradebook for each student who shares the result."""
    flag = above_maximum(result["score"], result["max_score"])
    for student in result["students"]:
        yield Line(
            student=student["id"],
            status=result["status"],
            score=result["score"],
            max_score=result["max_score"],
            name=one_line(student["name"]),
            late=result["late"],
            detail="; ".join(filter(None, (flag, result["detail"], *result["notes"]))),
        )


def as_text(view: StudentView | StaffView) -> str:
    """Either view, as a page of plain text that is safe to print."""
    who = ", ".join(one_line(f"{it['id']} {it['name']}") for it in view["students"])
    for_staff = [view["detail"], *view["notes"]] if "notes" in view else []
    parts = [f"{who}\n{verdict(view)}", *for_staff, _output(view)]
    parts += map(_test_as_text, view["tests"])
    parts += [f"--- {name} ---\n{view[name]}" for name in ("stdout", "stderr") if view[name]]
    return without_controls("\n\n".join(part.strip("\n") for part in parts if part)) + "\n"


def verdict(view: _View) -> str:
    status = view["status"].replace("_", " ") + (", late" if view["late"] else "")
    if view["score"] is not None:
        flag = above_maximum(view["score"], view["max_score"])
        return f"Score: {_out_of(view)} ({status}{flag and ', '}{flag})"
    if view["status"] in RAN_WELL:
        return f"The score is withheld while some tests are hidden ({status})"
    excuse = view["status"] in (Status.GRADER_ERROR, Status.HOST_ERROR)
    return f"No score ({status})" + (". This is not a zero; ask the staff." if excuse else "")


def _test_as_text(test: ReportedTest) -> str:
    mark = {True: "PASS ", False: "FAIL ", None: ""}[test["passed"]]
    points = f" ({_out_of(test)})" if test["score"] is not None else ""
    private = f" [{test['visibility']}]" if test["visibility"] != Visibility.VISIBLE else ""
    return f"{mark}{test['name']}{points}{private}\n{textwrap.indent(_output(test), '    ')}"


def _output(of: _View | ReportedTest) -> str:
    return as_plain_text(of["output"], of.get("output_format", Markup.TEXT))


def _out_of(scored: _View | ReportedTest) -> str:
    return " / ".join(filter(None, map(spell_points, (scored["score"], scored["max_score"]))))
