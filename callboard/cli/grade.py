"""`callboard grade`."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar, Unpack

import click
from tqdm import tqdm

from callboard.cli import grade_course, grade_options, grade_review
from callboard.cli.grade_options import DestinationFlags, Destinations, note
from callboard.cli.grade_output import Views, print_summary, write_feedback
from callboard.cli.options import WrongCall, json_option, with_settings
from callboard.cli.output import cell, print_json, print_output, print_rows
from callboard.cli.run_progress import wait_with_progress
from callboard.client import CallboardError, Client
from callboard.common.clock import utcnow
from callboard.formats.autograders import feedback, skipped_setup
from callboard.formats.autograders.bundles import write_bundle
from callboard.formats.autograders.spec import Autograder, Overrides
from callboard.formats.gradebooks.lines import Line
from callboard.formats.gradebooks.rosters import Roster
from callboard.formats.submissions import solutions
from callboard.formats.submissions.classes import Class, open_class
from callboard.formats.submissions.downloads import as_one_file
from callboard.formats.submissions.matching import Fit
from callboard.formats.submissions.records import Submission
from callboard.protocol.job_states import JobState, Status
from callboard.settings import Settings

if TYPE_CHECKING:
    from workers.autograding.local import LocalRun

T = TypeVar("T")

_SAYS_NOTHING = ("autograder", "autograde", "grader", "source", "tests")


class _Flags(DestinationFlags):
    local: bool
    course: str | None
    assignment: str | None
    solution: Path | None
    dry_run: bool
    skip_unknown: bool
    feedback_folder: Path | None
    published: bool
    slots: int | None
    overrides: Overrides
    as_json: bool


@click.command()
@click.argument("autograder", type=grade_options.EXISTING)
@click.argument("submissions", type=grade_options.EXISTING)
@click.option("--local", is_flag=True, help="Grade on this machine, with no server.  [default]")
@click.option("--course", metavar="NAME", help="Grade on the fleet, in this course.")
@click.option("--assignment", metavar="NAME", help="Its name.  [default: the autograder's]")
@click.option(
    "--solution",
    type=grade_options.EXISTING,
    help="Work that earns full marks. A machine grades nobody until it has passed this.",
)
@click.option("--dry-run", is_flag=True, help="Show who is matched with what, and grade nothing.")
@click.option(
    "--skip-unknown", is_flag=True, help="Leave out those whom the course's roster lacks."
)
@grade_options.destinations(default_out="grades.csv")
@click.option(
    "--feedback",
    "feedback_folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where each student's feedback goes.  [default: beside --out, as grades-feedback]",
)
@click.option("--published", is_flag=True, help="Show students the tests held back until now.")
@click.option(
    "--slots", type=click.IntRange(1), help="Jobs at a time with --local.  [default: cores]"
)
@grade_options.overrides
@json_option
@with_settings("url", "token", "ca_file")
def grade(
    settings: Settings, autograder: Path, submissions: Path, **options: Unpack[_Flags]
) -> None:
    """Grade a class.

    AUTOGRADER is a folder or zip: one with a callboard.toml, or Gradescope's, otter-grader's,
    Autolab's, PrairieLearn's or GitHub Classroom's.
    SUBMISSIONS has a folder, zip or file for each student, or is the download of Canvas, Moodle,
    Blackboard, Brightspace, Gradescope, GitHub Classroom or Autolab.

    Exits with 1 if a job was cancelled or ended as host_error, or all ended as grader_error.

    \b
    Example:
      callboard grade hw1/ submissions.zip --local --roster canvas.csv --gradebook upload.csv
    """
    course = options["course"]
    if course and (options["local"] or options["slots"]):
        raise WrongCall("--course grades on the fleet, so it goes with neither --local nor --slots")
    if course and not settings.token and not options["dry_run"]:
        raise WrongCall("--course needs a token: set CALLBOARD_TOKEN or pass --token")
    with tempfile.TemporaryFile() as bundle:
        write_bundle(autograder, bundle)
        spec = grade_options.read_autograder(bundle, autograder, options["overrides"])
        name = options["assignment"] or grade_options.assignment_name(spec, autograder)
        if course and not options["assignment"] and name.lower() in _SAYS_NOTHING:
            raise WrongCall(
                f"give --assignment: as {name!r}, its grades would mix with other assignments'"
            )
        to = Destinations(options, name)
        known = _stored(settings, options)
        roster = to.roster or known.roster
        with open_class(submissions, str(submissions), roster, spec, known.zone) as found:
            if options["dry_run"]:
                return _show_matches(found, options["as_json"])
            _warn_of_mismatches(found, roster)
            folder = options["feedback_folder"] or to.feedback_folder
            to.prepare(folder)
            keep = partial(write_feedback, folder=folder, spec=spec, per_test=to.per_test)
            if course:
                with Client(settings.url, settings.require("token")) as client:
                    client.submissions.put_autograder(
                        course, name, autograder, **options["overrides"]
                    )
                    if options["solution"]:
                        client.submissions.put_solution(course, name, options["solution"])
                    rows = keep(_on_the_fleet(client, course, name, found, options))
                    grades = grade_course.standing(client, course, name, rows, to.per_test)
            else:
                grades = rows = keep(_locally(name, spec, bundle, found, options))
    _finish(grades, to, folder, options["as_json"])
    _check_graded(rows)
    return None


def _stored(settings: Settings, options: _Flags) -> grade_course.Stored:
    if not (options["course"] and settings.token):
        return grade_course.Stored()
    try:
        with Client(settings.url, settings.token) as client:
            return grade_course.stored(client, options["course"])
    except CallboardError as error:
        if not options["dry_run"]:
            raise
        note(f"Matching without the course's roster: {error}")
        return grade_course.Stored()


def _show_matches(found: Class, as_json: bool) -> None:
    rows = list(map(found.preview, found.matches))
    print_rows(rows, ["students", "match", "source", "late", "notes"], as_json=as_json, empty="")


def _warn_of_mismatches(found: Class, roster: Roster | None) -> None:
    for member in roster.repeated if roster else ():
        note(f"Listed twice on the roster: {member.student.id} (line {member.row.line})")
    for it in found.matches:
        if it.handin and it.fit is not Fit.MATCHED:
            note(f"{it.fit.capitalize()}: {it.handin.source}: {it.note}")


def _locally(
    name: str, spec: Autograder, bundle: IO[bytes], found: Class, options: _Flags
) -> Iterator[Views]:
    from workers.autograding.local import local_run

    shown = feedback.released(spec.due, utcnow(), published=options["published"])
    with local_run(name, spec, bundle) as run, ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):  # what has been graded is still written
            before = signal.signal(number, lambda *_: run.stop.set())
            handlers.callback(signal.signal, number, before)
        if options["solution"]:
            with as_one_file(options["solution"]) as (filename, content):
                file = solutions.pack_solution({filename: content}, spec, run.keep)
            _prove(run, solutions.as_submission(file, spec), spec)
        submissions = (found.submission(it, run.keep) for it in found.matches)
        graded = run.grade_all(submissions, options["slots"] or len(os.sched_getaffinity(0)))
        graded = _with_bar(graded, len(found.matches), "Grading")
        if skipped_setup.applies_to(spec) and not run.is_proven:
            graded = skipped_setup.with_zeros_held(graded)
        for submission, report in graded:
            result = feedback.staff_view(submission, report, spec.max_score)
            yield result, feedback.student_view(result, shown)


def _prove(run: "LocalRun", solution: Submission, spec: Autograder) -> None:
    result = feedback.staff_view(solution, run.grade(solution), spec.max_score)
    if short := solutions.shortfall(result):
        print_output(feedback.as_text(result), err=True)
        raise click.ClickException(cell(f"nobody was graded: on this machine the solution {short}"))
    run.is_proven = True


def _on_the_fleet(
    client: Client, course: str, name: str, found: Class, options: _Flags
) -> Iterator[Views]:
    uploaded = grade_course.upload(client, course, found)
    submissions = list(_with_bar(uploaded, len(found.matches), "Uploading"))
    run = client.submissions.submit_class(
        course, name, submissions, skip_unknown=options["skip_unknown"]
    )
    note(
        f"Started run {run['id']}. `callboard export {course} {name}` gives its grades at any time."
    )
    waiting = next(client.jobs.list(run["id"], state=JobState.QUEUED), None)
    if waiting and (why := client.jobs.get(waiting["id"])["waiting_for"]):
        note(f"Waiting: {why}.")
    wait_with_progress(client, run["id"])
    grade_review.wait_for_review(client, run)
    jobs = grade_review.counting_jobs(client, run)
    yield from grade_course.views(client, course, name, jobs, published=options["published"])


def _with_bar(items: Iterator[T], total: int, doing: str) -> Iterator[T]:
    return iter(tqdm(items, doing, total, unit="submission", disable=None, leave=False))


def _finish(rows: list[Line], to: Destinations, folder: Path, as_json: bool) -> None:
    written = [*to.write(rows), f"{folder}/"]
    if as_json:
        print_json(rows)
    else:
        print_summary(rows)
    note(f"Wrote {', '.join(written)}")


def _check_graded(rows: list[Line]) -> None:
    statuses = {row["status"] for row in rows} - {Status.MISSING}
    if statuses & {Status.HOST_ERROR, Status.CANCELLED} or statuses == {Status.GRADER_ERROR}:
        raise click.ClickException("the class is not fully graded; the feedback for staff says why")
