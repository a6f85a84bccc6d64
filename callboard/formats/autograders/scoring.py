"""From how the stages ended, and what they left behind, to a status and a score."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress

from callboard.common.documents import to_document
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders import crashes
from callboard.formats.autograders.grades import Grade, cut_to_size
from callboard.formats.autograders.results import autolab, gradescope, junit, prairielearn
from callboard.formats.autograders.results.values import paragraphs
from callboard.formats.autograders.spec import Autograder, Format, Kind, NoResults
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import RAN_WELL, Status

_SHELL_COULD_NOT_RUN_IT = (126, 127)

ReadResults = Callable[[], list[bytes]]


def scored(
    autograder: Autograder, report: Report, read_results: ReadResults, absent: Sequence[str]
) -> Report:
    """The sandbox's report with its grade. `absent` are expected files that were not handed in."""
    if report.status in RAN_WELL:
        try:
            grade = _grade(autograder, report, read_results)
        except (Invalid, TooLarge) as error:
            return _without_results(autograder, report, absent, str(error))
    elif report.status is Status.GRADER_ERROR:
        return _without_results(autograder, report, absent, report.detail)
    else:
        return report
    return with_grade(report, grade, absent)


def _grade(autograder: Autograder, report: Report, read_results: ReadResults) -> Grade:
    last = report.stages[-1]
    if last["ending"] != "exited":
        if _keeps_results(autograder, report):
            with suppress(Invalid, TooLarge):
                grade = _read(autograder, report, read_results)
                output = paragraphs(f"Partial credit: {report.detail}.", grade.output)
                return dataclasses.replace(grade, output=output)
        return Grade(0, output=f"Stopped: {report.detail}.")
    if autograder.format is Format.EXIT_CODE or len(report.stages) < len(autograder.stages):
        # A compiler that this machine lacks must not fail the whole class.
        if last["exit_code"] in _SHELL_COULD_NOT_RUN_IT:
            raise Invalid(f"{report.detail}: its command could not be run")
        score = (autograder.max_score or 0) if report.success else 0
        return Grade(score, output=report.stdout + report.stderr)
    try:
        return _read(autograder, report, read_results)
    except Invalid as error:
        where = autograder.results_file or "the last line of the output"
        ending = f" ({report.detail})" if report.detail else ""
        raise Invalid(f"no score in {where}: {error}{ending}") from None


def _keeps_results(autograder: Autograder, report: Report) -> bool:
    if autograder.format is Format.AUTOLAB:  # if make was killed, the last line is the student's
        return autograder.partial_credit and report.stages[-1]["exit_code"] == 0
    has_passed_a_limit = report.status in (Status.TIMED_OUT, Status.OUT_OF_MEMORY)
    return autograder.partial_credit and has_passed_a_limit and bool(autograder.results_file)


def _read(autograder: Autograder, report: Report, read_results: ReadResults) -> Grade:
    if autograder.format is Format.AUTOLAB:
        if not report.stdout.rstrip().rpartition("\n")[2].lstrip().startswith("{"):
            raise Invalid(crashes.NOT_PRINTED)
        return autolab.read(report.stdout, autograder.weights)
    # `./tests > results.xml` leaves an empty file when the tests crash.
    if not any(map(bytes.strip, found := read_results())):
        raise Invalid(crashes.NOT_WRITTEN + (", or is empty" if found else ""))
    if autograder.format is Format.JUNIT:
        return junit.read(found, autograder.weights, autograder.hidden)
    if autograder.format is Format.PRAIRIELEARN:
        return prairielearn.read(found[0], autograder.max_score or 1)
    return gradescope.read(found[0])


def _without_results(
    autograder: Autograder, report: Report, absent: Sequence[str], why: str
) -> Report:
    # Only a `callboard.toml` states its files; for the other kinds they are a guess.
    if absent and autograder.kind is Kind.CALLBOARD and report.stages:
        return with_grade(dataclasses.replace(report, status=Status.GRADED), Grade(0), absent)
    failed = dataclasses.replace(report, status=Status.GRADER_ERROR, success=False, detail=why)
    return crashes.as_students_zero(failed) if autograder.no_results == NoResults.ZERO else failed


def with_grade(report: Report, grade: Grade, absent: Sequence[str]) -> Report:
    detail = report.detail
    if report.status is Status.GRADED and grade.tests:
        detail = ""  # test runners exit with 1 whenever a test fails
    if absent:
        detail = "; ".join(filter(None, (f"not handed in: {', '.join(absent)}", detail)))
        output = f"Not handed in: {', '.join(absent)}.\n{grade.output}"
        grade = dataclasses.replace(grade, output=output)
    grade = dataclasses.replace(cut_to_size(grade), score=round(grade.score, 6))
    return dataclasses.replace(report, detail=detail, grade=to_document(grade))
