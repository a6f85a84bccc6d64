"""`callboard submit --git`."""

import re
import shutil
import subprocess

import click

from callboard.cli import submit_retry
from callboard.cli.output import cell
from callboard.client import Client, Unavailable
from callboard.client.fetches import OwnFetch
from callboard.formats.submissions import git_refs, receipts
from callboard.protocol.fetch_states import PENDING


def hand_in(
    client: Client, course: str, assignment: str, ref: str, key: str, *, anyway: bool, wait: bool
) -> OwnFetch:
    """Gives it once it has ended, or sooner if the student does not wait."""
    found = client.me.assignment(course, assignment)
    ref = _pinned(git_refs.checked_ref(ref), found["repository"])
    with submit_retry.advised(key):
        fetch = client.me.ask_for_commit(
            course, assignment, ref, anyway=anyway, idempotency_key=key
        )
    when = receipts.local_time(fetch["asked_at"], found["time_zone"], seconds=True)
    _say(f"Asked for {fetch['ref']} of {fetch['url']} at {when}, which is the time that counts.")
    return _waited_for(client, course, assignment, fetch) if wait else fetch


def _waited_for(client: Client, course: str, assignment: str, fetch: OwnFetch) -> OwnFetch:
    told = {""}

    def tell(it: OwnFetch) -> None:
        if it["state"] in PENDING and it["problem"] not in told:
            told.add(it["problem"])
            _say(
                f"Not fetched yet: {it['problem']}. Callboard keeps trying, even if you stop this."
            )

    try:
        return client.me.wait_for_fetch(course, assignment, fetch["id"], tell)
    except (Unavailable, KeyboardInterrupt):
        _say(f"Stopped waiting. To see how it ends: callboard me {course} {assignment}")
        return fetch


def _pinned(ref: str, repository: str | None) -> str:
    """In a clone of their repository, the hash: no later push can then be taken for it."""
    if not (repository and shutil.which("git")):
        return ref
    remotes = _git("config", "--get-regexp", r"^remote\..*\.url$").splitlines()
    if _name(repository) not in map(_name, remotes):
        return ref
    if not (commit := _git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")):
        return ref
    _say(f"{ref} in this clone is {_git('log', '-1', '--format=%h %s', commit)}")
    if _git("status", "--porcelain", "--untracked-files=no"):
        _say("Changes that you have not committed are not handed in.")
    return commit


def _name(url: str) -> list[str]:
    """Its last two parts, which are the same over SSH and HTTPS."""
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-2:]


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    return done.stdout.strip()


def _say(line: str) -> None:
    click.echo(cell(line), err=True)
