"""`callboard check`."""

import tempfile
from pathlib import Path

import click

from callboard.cli import grade_options
from callboard.cli.check_cheats import tell_of, try_cheats
from callboard.cli.grade_options import note
from callboard.cli.output import cell, print_output
from callboard.common.text import listed
from callboard.formats.autograders import feedback
from callboard.formats.autograders.bundles import write_bundle
from callboard.formats.autograders.feedback import StaffView
from callboard.formats.autograders.spec import Autograder, Format, Kind, Overrides
from callboard.formats.submissions import solutions
from callboard.formats.submissions.classes import Keep
from callboard.formats.submissions.downloads import as_one_file
from callboard.formats.submissions.records import Submission
from callboard.protocol.job_reports import ReportFields
from workers.autograding.local import local_run

KINDS = {
    Kind.CALLBOARD: "A Callboard",
    Kind.GRADESCOPE: "A Gradescope",
    Kind.AUTOLAB: "An Autolab",
    Kind.PRAIRIELEARN: "A PrairieLearn",
    Kind.CLASSROOM: "A GitHub Classroom",
}
SCORED_BY = {
    Format.EXIT_CODE: "whether every stage succeeds",
    Format.GRADESCOPE: "a results file in Gradescope's format",
    Format.PRAIRIELEARN: "a results file in PrairieLearn's format",
    Format.JUNIT: "JUnit reports",
    Format.AUTOLAB: "the last line that it prints",
    Format.TESTS: "the tests that it lists",
}


@click.command()
@click.argument("autograder", type=grade_options.EXISTING)
@click.option(
    "--solution", type=grade_options.EXISTING, help="A folder, zip or file that earns full marks."
)
@click.option("--no-cheats", is_flag=True, help="Try no submissions that cheat.")
@grade_options.overrides
def check(autograder: Path, solution: Path | None, no_cheats: bool, overrides: Overrides) -> None:
    """Try an autograder on this machine: with the solution, an empty submission, and some cheats.

    Exits with 1 if it can't be run, the solution falls short, or the empty submission earns points.
    A cheat that succeeds is only warned of.

    \b
    Example:
      callboard check hw1/ --solution hw1-solution/
    """
    with tempfile.TemporaryFile() as bundle:
        write_bundle(autograder, bundle)
        spec = grade_options.read_autograder(bundle, autograder, overrides)
        with local_run(grade_options.assignment_name(spec, autograder), spec, bundle) as run:
            trials = {"solution": _solution(solution, spec, run.keep)} if solution else {}
            trials["empty submission"] = solutions.empty_submission(run.keep)
            reports = {name: run.grade(trial) for name, trial in trials.items()}
            could_run = any(report["stages"] for report in reports.values())
            cheating = (
                try_cheats(run, spec, bundle, solution) if could_run and not no_cheats else None
            )
    if not could_run:
        first = next(iter(reports.values()))
        print_output(first["stdout"] + first["stderr"], err=True)
        raise click.ClickException(f"the autograder could not be run: {cell(first['detail'])}")
    results = {name: feedback.staff_view(trials[name], reports[name], None) for name in trials}
    maximum = spec.max_score or max(result["possible"] or 0 for result in results.values()) or None
    click.echo(f"{KINDS[spec.kind]} autograder, scored by {SCORED_BY[spec.format]}.")
    is_sound = [_judge(name, result | {"max_score": maximum}) for name, result in results.items()]
    if cheating is not None:
        tell_of(cheating)
    if solution:
        is_sound.append(_all_names_fit(reports["solution"]))
    if not all(is_sound):
        raise click.exceptions.Exit(1)


def _solution(source: Path, spec: Autograder, keep: Keep) -> Submission:
    with as_one_file(source) as (name, content):
        return solutions.as_submission(solutions.pack_solution({name: content}, spec, keep), spec)


def _judge(name: str, result: StaffView) -> bool:
    click.echo(f"The {name}: {feedback.verdict(result)}")
    warning = solutions.shortfall(result) if name == "solution" else solutions.excess(result)
    if warning:
        click.echo("\n" + feedback.as_text(result))
        note(f"Warning: the {name} {warning}.")
    return not warning


def _all_names_fit(report: ReportFields) -> bool:
    """A misspelt `hidden` entry would show a secret test, and nothing else would tell."""
    if unmatched := (grade := report.get("grade")) and grade.get("unmatched"):
        note(f"Warning: in results.weights or results.hidden, no test fits {listed(unmatched)}.")
    return not unmatched
