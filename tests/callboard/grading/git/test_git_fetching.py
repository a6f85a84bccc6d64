"""What is taken from a real git host, and what is refused."""

import logging
import os
import random
import subprocess
import tempfile
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.grading.git import requests
from tests.support.api import OPERATOR_TOKEN
from tests.support.dashboard import Visitor
from tests.support.git_host import BASIC, SECRET, git
from tests.support.source_server import source_server

WORK = {"answer.sh": "echo 10"}


def test_a_branch_a_tag_and_a_hash_each_give_their_own_files(course, host):
    first = host.push("ada", {"answer.sh": "echo 1"})
    tagger = "-c", "user.name=A", "-c", "user.email=a@b"
    git(host.repository("ada"), *tagger, "tag", "-a", "-m", "Done", "v1", first)
    second = host.push("ada", {"answer.sh": "echo 2"})
    other = host.push("ada", {"answer.sh": "echo 3"}, branch="try/ü")

    wanted = {None: second, "v1": first, "try/ü": other, first.upper(): first, other[:7]: other}
    for ref, commit in wanted.items():
        assert course.hand_in(ref=ref)["commit"] == commit
        assert course.files() == {"answer.sh": f"echo {[first, second, other].index(commit) + 1}"}
    assert course.commits() == list(wanted.values())
    assert {it["origin"] for it in course.standing()["submissions"]} == {"git"}


def test_a_repository_with_sha256_hashes_is_read(course, host):
    host.repository("ada", "--object-format=sha256")
    commit = host.push("ada", WORK)
    assert (course.hand_in()["commit"], course.files()) == (commit, WORK)


def test_files_are_stored_as_committed_and_what_is_not_fetched_is_said(course, host):
    with source_server() as elsewhere:
        kept = {
            ".gitattributes": "a.c export-ignore\nb.c export-subst eol=crlf\n*.bin filter=lfs\n",
            ".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {elsewhere.url}/lib.git\n',
            ".lfsconfig": f"[lfs]\nurl = {elsewhere.url}\n",
            "a.c": "",
            "b.c": "$Format:%H$\n",
            "data.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n",
            "src/é.txt": "text",
        }
        odd = {"lib": ("160000", "1" * 40), "link": ("120000", "a.c"), "run": ("100755", "ls")}
        host.push("ada", kept | odd)

        fetch = course.hand_in()

    assert course.files() == kept | {"run": "ls"}
    with course.zip_of() as zipped:
        assert [it.filename for it in zipped.infolist() if it.external_attr >> 16 & 1] == ["run"]
    assert fetch["notes"] == [
        "submodules are not fetched: 'lib'",
        "Git LFS files are not fetched, only their pointers: 'data.bin'",
        "links are left out: 'link'",
    ]
    assert elsewhere.asked == []


def test_only_the_assignments_folder_of_its_branch_is_taken(course, host):
    host.push("ada", {"hw[1]/answer.sh": "main"})
    host.push("ada", {"hw[1]/answer.sh": "done", "hw1/a": "1", "hw[1].txt": "2"}, branch="final")
    course.policy(branch="final", folder="./hw[1]/")
    course.hand_in()
    assert course.files() == {"answer.sh": "done"}

    course.policy(folder="hw2")
    assert course.hand_in()["problem"] == "the commit has no files in 'hw2'"


def test_history_is_not_fetched(course, host, monkeypatch):
    monkeypatch.setattr(limits, "GIT_FETCH_BYTES", 100_000)
    host.push("ada", {"video": random.Random(1).randbytes(300_000)})
    host.push("ada", WORK)
    assert course.hand_in()["state"] == "taken"


@pytest.mark.parametrize(
    ("limit", "files", "why"),
    [
        ("GIT_FETCH_BYTES", {"video": random.Random(1).randbytes(300_000)}, "to fetch"),
        ("SUBMISSION_BYTES", {"zeros": bytes(300_000)}, "files are over the limit"),
        ("SUBMISSION_FILES", {f"{n}.c": "" for n in range(11)}, "limit of 10 files"),
    ],
)
def test_an_oversized_repository_is_refused_and_spends_no_quota(
    course, host, monkeypatch, limit, files, why
):
    monkeypatch.setattr(limits, limit, 10 if limit == "SUBMISSION_FILES" else 100_000)
    course.policy(max_submissions=1)
    host.push("ada", files)

    fetch = course.hand_in()

    assert (fetch["state"], fetch["needs_attention"]) == ("refused", False)
    assert why in fetch["problem"]
    assert course.standing()["allowance"]["left"] == 1


def test_a_small_repository_that_lists_a_billion_files_is_refused(course, host, monkeypatch):
    monkeypatch.setattr(limits, "SUBMISSION_FILES", 100)
    folder = host.repository("ada")
    entry = "100644 blob " + git(folder, "hash-object", "-w", "--stdin")
    for _ in range(5):
        listing = "".join(f"{entry}\t{n}\n" for n in range(64))
        entry = "040000 tree " + git(folder, "mktree", stdin=listing.encode())
    author = "-c", "user.name=A", "-c", "user.email=a@b"
    commit = git(folder, *author, "commit-tree", "-m", "Many", entry.split()[-1])
    git(folder, "update-ref", "refs/heads/main", commit)

    assert "more than the limit of 100 files" in course.hand_in()["problem"]


def test_what_does_not_exist_is_refused_by_name(course, host):
    assert "does not exist" in course.hand_in()["problem"]
    folder = host.repository("ada")
    assert "is empty" in course.hand_in()["problem"]
    host.push("ada", WORK)
    tree = git(folder, "rev-parse", "main^{tree}")
    for ref, why in {
        "mian": "no branch or tag 'mian'",
        "abcdef0": "give a commit's whole hash",
        "a" * 40: "never pushed",
        tree: "is not a commit",
    }.items():
        fetch = course.hand_in(ref=ref)
        assert fetch["state"] == "refused"
        assert why in fetch["problem"]
    assert course.standing()["allowance"]["used"] == 0


@pytest.mark.parametrize("ref", ["--upload-pack=x", "-h", "a:b", "a b", "*", "main~1", "a\nb", " "])
def test_a_ref_that_git_would_read_as_something_else_is_refused_at_once(course, ref):
    with pytest.raises(Invalid, match="not the name of a branch"):
        course.ask(ref=ref)


def test_the_folder_that_a_killed_control_left_is_removed(course, host, tmp_path, monkeypatch):
    left, in_use, other = (tmp_path / it for it in ("callboard-git-1", "callboard-git-2", "other"))
    for folder in (left, in_use, other):
        (folder / "repository").mkdir(parents=True)
    for folder in (left, other):
        os.utime(folder, (0, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    host.push("ada", WORK)
    course.hand_in()

    assert [it.exists() for it in (left, in_use, other)] == [False, True, True]


@pytest.mark.parametrize(
    ("seconds_left", "delay", "state"), [(600, 1, "refused"), (600, 90, "taken"), (30, 1, "taken")]
)
def test_a_commit_that_lacks_a_file_is_refused_only_while_that_can_be_mended(
    course, host, store, clock, seconds_left, delay, state
):
    host.push("ada", {"a.txt": "", "b.txt": ""})
    clock.now = datetime(2026, 1, 10, 12, tzinfo=UTC) - timedelta(seconds=seconds_left)
    requests.ask(store, "cs1", "hw", "ada", None, complete=True, now=clock())
    clock.advance(delay)
    course.work()

    (fetch,) = course.fetches()
    assert (fetch["state"], "'answer.sh' is missing" in fetch["problem"]) == (
        state,
        state == "refused",
    )
    assert (fetch["lacks_files"], "--anyway" in fetch["problem"]) == (state == "refused", False)


def test_the_jobs_page_names_the_commit(course, host, app):
    commit, visitor = host.push("ada", WORK), Visitor(app)
    visitor.sign_in(OPERATOR_TOKEN)
    assert commit in visitor.text(f"/jobs/{course.hand_in()['submission']}", "#commit")


def test_a_redirect_is_not_followed(course, host):
    with source_server() as elsewhere:
        host.trouble, host.moved_to = 302, elsewhere.url
        fetch = course.hand_in()
    assert (fetch["state"], elsewhere.asked) == ("refused", [])
    assert "redirects" in fetch["problem"]


def test_the_git_configuration_of_controls_user_has_no_say(course, host, tmp_path, monkeypatch):
    host.push("ada", WORK)
    with source_server() as elsewhere:
        (tmp_path / ".gitconfig").write_text(f'[url "{elsewhere.url}"]\ninsteadOf = {host.url}\n')
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(tmp_path / ".gitconfig"))
        assert (course.hand_in()["state"], elsewhere.asked) == ("taken", [])


def test_a_host_that_hangs_is_left_and_tried_again(course, host, monkeypatch):
    monkeypatch.setattr(limits, "GIT_LOOKUP_SECONDS", 0.2)
    released = threading.Event()
    host.gate = lambda _: released.wait(30)
    fetch = course.hand_in()
    released.set()
    assert (fetch["state"], fetch["problem"]) == (
        "asked",
        "the git host did not finish within 0.2 s",
    )


@pytest.mark.parametrize("status", [403, 429])
def test_a_hosts_rate_limit_is_waited_out(course, host, status):
    commit = host.push("ada", WORK)
    host.trouble = status
    assert course.hand_in()["state"] == "asked"

    host.trouble = None
    course.clock.advance(5)
    course.work()
    assert course.commits() == [commit]


def test_a_transfer_that_breaks_off_is_tried_again_for_the_same_commit(course, host):
    commit = host.push("ada", {"data": random.Random(1).randbytes(100_000)})
    host.cuts_packs = True
    assert course.hand_in()["problem"] == "the transfer from the git host broke off"

    host.push("ada", WORK)
    host.cuts_packs = False
    course.clock.advance(5)
    course.work()
    assert course.commits() == [commit]


def test_wrong_credentials_are_the_operators_to_mend(course, host, store):
    host.push("ada", WORK)
    right = store.settings
    store.settings = replace(right, git_credentials=host.url.replace("//", "//robot:expired@"))
    assert course.hand_in()["problem"] == "the git host refuses the operator's credentials"

    store.settings = right
    course.clock.advance(5)
    course.work()
    assert course.files() == WORK


def test_credentials_are_in_no_argument_record_log_or_job(
    course, host, store, good, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda argv, **rest: started.append(argv) or popen(argv, **rest)
    )
    host.push("ada", WORK)
    course.hand_in()
    for host.trouble in (403, 500, 418):  # each page repeats the request's headers
        course.hand_in()

    records = [list(store.db[name].find()) for name in store.db.list_collection_names()]
    seen = repr(
        [started, records, [vars(it) for it in caplog.records], good.claim(), store.settings]
    )
    assert "ls-remote" in seen
    assert not any(secret in seen for secret in (BASIC, SECRET, "s3cret"))
