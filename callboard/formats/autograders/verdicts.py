"""From how one of the `[[tests]]` ended, and what it printed, to its score and its message."""

import signal
from dataclasses import dataclass, replace

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.text import cut_middle
from callboard.formats.autograders import comparing
from callboard.formats.autograders.grades import Check, Grade
from callboard.formats.autograders.results import junit
from callboard.formats.autograders.spec import Compare, JudgedTest
from callboard.protocol.job_reports import Report

_SHOWN_BYTES = 2 * limits.KIB  # of each of the input and the outputs
_SIGNALS = {128 + each.value: signal.strsignal(each) for each in signal.Signals}
_HEADINGS = {Compare.CONTAINS: "Expected text", Compare.PATTERN: "Expected pattern"}


@dataclass(frozen=True)
class Trial:
    """One run of a test."""

    report: Report  # of its one stage
    printed: bytes  # longer than the limit, if more was printed than that
    given: bytes  # the start of its input
    expected: bytes | None
    junit: bytes  # what it wrote to its `junit_file`


def judge(test: JudgedTest, trial: Trial) -> list[Check]:
    """One check, or one for each case of its JUnit report."""
    fault = _bad_ending(test, trial.report) or _bad_output(test, trial)
    if test.junit_file and not fault:
        try:
            return junit.read([trial.junit], {"*": test.points}, []).tests
        except Invalid:
            fault = "It reported no tests."
    message = fault and "\n\n".join([fault, *_details(test, trial)])
    score = 0 if fault else test.points
    return [Check(test.name, not fault, score, test.points, message, test.visibility)]


def _bad_ending(test: JudgedTest, report: Report) -> str:
    (stage,) = report.stages
    if stage["ending"] != "exited":
        return f"It{report.detail.removeprefix('stage 1')}."
    code = stage["exit_code"]
    if test.exit_code in (None, code):
        return ""
    cause = f" ({_SIGNALS[code]})" if code in _SIGNALS else ""
    return f"It exited with code {code}{cause}, not {test.exit_code}."


def _bad_output(test: JudgedTest, trial: Trial) -> str:
    if trial.expected is None:
        return ""
    if len(trial.printed) > limits.TEST_OUTPUT_BYTES:
        return f"It printed more than {limits.spell_bytes(limits.TEST_OUTPUT_BYTES)}."
    return comparing.difference(test, trial.expected, trial.printed)


def _details(test: JudgedTest, trial: Trial) -> list[str]:
    texts = {
        "Command": test.run,
        "Input": trial.given.decode(errors="replace"),
        _HEADINGS.get(test.compare, "Expected"): (trial.expected or b"").decode(errors="replace"),
        "Printed": trial.report.stdout,
        "Errors": trial.report.stderr,
    }
    return [
        f"{heading}:\n{cut_middle(text, _SHOWN_BYTES).rstrip()}"
        for heading, text in texts.items()
        if text
    ]


def grade_of(checks: list[Check], build_output: str) -> Grade:
    """Each message has a fixed share, so that a hidden one's length shortens no other."""
    share = limits.FEEDBACK_BYTES // (len(checks) + 2)
    return Grade(
        score=sum(check.score or 0 for check in checks),
        possible=sum(check.max_score or 0 for check in checks),
        output=cut_middle(build_output, share),
        tests=[replace(check, output=cut_middle(check.output, share)) for check in checks],
    )
