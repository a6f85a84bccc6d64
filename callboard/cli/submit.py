import sys
import uuid
from pathlib import Path

import click

from callboard.cli import own_names, submit_git, submit_retry
from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import cell, print_json
from callboard.client import CallboardError, Client, FilesMissing
from callboard.client.fetches import OwnFetch
from callboard.client.me import Accepted, Place, SubmissionInFull
from callboard.common.text import listed
from callboard.formats.submissions import receipts
from callboard.protocol.fetch_states import PENDING
from callboard.protocol.job_states import RAN_WELL

NO_SCORE = 3  # the exit status when the work is in, but has no score to show
_ANYWAY = "; --anyway hands in what there is"
_LINE_WIDTH = 44  # of the longest line of progress


@click.command()
@click.argument("course")
@click.argument("assignment")
@click.argument(
    "files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option("--git", "ref", metavar="REF", help="A branch, tag or commit that you have pushed.")
@click.option("--anyway", is_flag=True, help="Even without files that the assignment expects.")
@click.option("--no-wait", is_flag=True, help="Stop at the receipt.")
@click.option("--key", help="The same key and files are handed in only once.")
@json_option
@with_client
def submit(
    client: Client,
    course: str,
    assignment: str,
    files: tuple[Path, ...],
    ref: str | None,
    anyway: bool,
    no_wait: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Hand in your work, wait for it to be graded, and print the feedback.

    Name files, folders or a zip. With none, it takes the files that the assignment expects from
    this folder. It needs the token from your page. It exits with 0 whatever you score, with 1 if
    the work was refused, and with 3 if it was handed in but got no score.

    \b
    Example:
      callboard submit cs101 hw1 main.py util.py
    """
    key = key or uuid.uuid4().hex[:12]
    if files and ref is not None:
        raise WrongCall("give either files or --git")
    with own_names.suggested(client, course, assignment):
        if ref is None:
            work = list(files) or _expected(client, course, assignment)
            submission = _hand_in(client, course, assignment, work, anyway, key)
        else:
            anyway = anyway or no_wait  # or they would not hear of the refusal
            fetch = submit_git.hand_in(
                client, course, assignment, ref, key, anyway=anyway, wait=not no_wait
            )
            if fetch["submission"] is None:
                _end_unfetched(fetch, wait=not no_wait, as_json=as_json)
                return
            submission = client.me.submission(fetch["submission"])
    follow(client, submission, wait=not no_wait, as_json=as_json)


def _end_unfetched(fetch: OwnFetch, *, wait: bool, as_json: bool) -> None:
    if fetch["state"] not in PENDING:
        advice = _ANYWAY if fetch["lacks_files"] else ""
        raise click.ClickException(cell(f"the commit was not taken: {fetch['problem']}{advice}"))
    if as_json:
        print_json(fetch)
    if wait:
        sys.exit(NO_SCORE)


def _expected(client: Client, course: str, assignment: str) -> list[Path]:
    """Only from within this folder, whatever the server names."""
    names = client.me.assignment(course, assignment)["files"]
    if not names:
        raise WrongCall(f"{assignment} does not list its files; name yours, or . for this folder")
    paths = (Path(it) for it in names if not Path(it).is_absolute() and ".." not in Path(it).parts)
    if not (present := [path for path in paths if path.exists()]):
        raise WrongCall(
            f"{assignment} expects {listed(names)}, which this folder lacks; "
            "go to the folder with your work, or name your files"
        )
    return present


def _hand_in(
    client: Client, course: str, assignment: str, work: list[Path], anyway: bool, key: str
) -> Accepted:
    try:
        with submit_retry.advised(key):
            return client.me.submit(course, assignment, *work, anyway=anyway, idempotency_key=key)
    except FilesMissing as error:
        if not (_is_asked() and click.confirm(f"{error}. Hand in anyway?", err=True)):
            raise FilesMissing(f"{error}{_ANYWAY}") from None
    return _hand_in(client, course, assignment, work, True, key)


def _is_asked() -> bool:
    return sys.stdin.isatty()


def follow(client: Client, submission: Accepted, *, wait: bool, as_json: bool) -> None:
    """Print its receipt, and its feedback when that comes. As JSON, they are one object."""
    if not as_json:
        click.echo(receipts.as_text(submission), nl=False)
    graded = _waited_for(client, submission) if wait else None
    if as_json:
        print_json(graded or submission)
    elif graded:
        click.echo(f"\n{receipts.result(graded)}", nl=False)
    if wait and not (graded and graded["status"] in RAN_WELL):
        sys.exit(NO_SCORE)


def _waited_for(client: Client, submission: Accepted) -> SubmissionInFull | None:
    try:
        return client.me.wait(submission["id"], _show)
    except (CallboardError, KeyboardInterrupt) as error:
        named = " ".join((submission["course"], submission["assignment"], submission["id"]))
        click.echo("\n" + cell(f"Stopped waiting: {str(error) or 'interrupted'}."), err=True)
        click.echo(cell(f"The work is handed in. For its feedback: callboard me {named}"), err=True)
        return None


def _show(place: Place) -> None:
    """On a terminal, each place in the queue replaces the last."""
    line = receipts.progress(place["state"], place["position"])
    if sys.stderr.isatty():
        click.echo(f"{line:<{_LINE_WIDTH}}\r", err=True, nl=False)
    else:
        click.echo(line, err=True)
