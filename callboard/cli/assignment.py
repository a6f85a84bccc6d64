from pathlib import Path
from typing import Any

import click

from callboard.cli.assignment_policy import edit, extend, extensions, policy, publish
from callboard.cli.deleting import confirm_deletion
from callboard.cli.options import JsonFile, WrongCall, json_option, with_client, yes_option
from callboard.cli.output import print_json, print_rows
from callboard.cli.run_progress import wait_with_progress
from callboard.client import Client


@click.group()
def assignment() -> None:
    """Set up assignments, extend and publish them.

    \b
    Example:
      callboard assignment edit cs101 hw1 --autograder hw1/ --due 2026-03-01
    """


for _command in (edit, policy, publish, extend, extensions):
    assignment.add_command(_command)


@assignment.command("set")
@click.argument("course")
@click.argument("name")
@click.argument("config", type=JsonFile())
@with_client
def set_assignment(client: Client, course: str, name: str, config: Any) -> None:
    """Create or replace an assignment from a JSON file, or `-` for standard input.

    \b
    Example:
      echo '{"student_pipeline": [{"image": "host", "entrypoint": ["true"]}]}' |
        callboard assignment set cs101 hw1 -
    """
    client.assignments.put(course, name, config)


@assignment.command()
@click.argument("course")
@click.argument("name")
@json_option
@with_client
def show(client: Client, course: str, name: str, as_json: bool) -> None:
    """Print an assignment's configuration, as `set` reads it.

    \b
    Example:
      callboard assignment show cs101 hw1
    """
    found = client.assignments.get(course, name)
    print_json(found if as_json else found["config"])


@assignment.command()
@click.argument("course")
@click.argument("name")
@click.argument("solution", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--remove", is_flag=True, help="Go back to second opinions.")
@with_client
def solution(client: Client, course: str, name: str, solution: Path | None, remove: bool) -> None:
    """Set the folder, zip or file that each worker must pass before it grades anyone.

    \b
    Example:
      callboard assignment solution cs101 hw1 hw1-solution/
    """
    if remove == bool(solution):
        raise WrongCall("give either SOLUTION or --remove")
    if solution:
        client.submissions.put_solution(course, name, solution)
        click.echo(f"Each worker must now pass this solution before it grades {course}/{name}.")
    else:
        client.submissions.remove_solution(course, name)
        click.echo(f"{course}/{name} has no solution now, so workers check each other's zeros.")


@assignment.command()
@click.argument("course")
@click.argument("name")
@yes_option
@with_client
def delete(client: Client, course: str, name: str, yes: bool) -> None:
    """Delete an assignment for good, with its submissions, runs and grades.

    \b
    Example:
      callboard assignment delete cs101 hw1
    """
    if not yes:
        confirm_deletion(name, client.courses.contents(course, assignment=name))
    client.assignments.delete(course, name, confirm=name)
    click.echo(f"Deleted {name} from {course}", err=True)


@assignment.command()
@click.argument("course")
@click.argument("name")
@json_option
@with_client
def check(client: Client, course: str, name: str, as_json: bool) -> None:
    """Try the autograder on the fleet, with its solution and an empty submission.

    Exits with 1 if the solution falls short, or the empty submission earns points.

    \b
    Example:
      callboard assignment check cs101 hw1
    """
    started = client.submissions.check(course, name)
    if why := next(filter(None, (it["waiting_for"] for it in started["trials"])), None):
        click.echo(f"Waiting: {why}.", err=True)
    wait_with_progress(client, started["run"])
    found = client.submissions.last_check(course, name)
    columns = ["name", "status", "score", "max_score", "job", "problem"]
    print_rows(found["trials"], columns, as_json=as_json, empty="")
    if not found["is_sound"]:
        raise click.exceptions.Exit(1)


@assignment.command("list")
@click.argument("course")
@json_option
@with_client
def list_assignments(client: Client, course: str, as_json: bool) -> None:
    """List a course's assignments.

    \b
    Example:
      callboard assignment list cs101
    """
    rows = client.assignments.list(course)
    print_rows(rows, ["name", "updated_at"], as_json=as_json, empty="No assignments yet.")
