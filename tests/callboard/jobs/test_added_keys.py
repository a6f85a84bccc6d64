"""What was added to an autograder's spec since the last release never reaches its workers."""

from dataclasses import dataclass

from callboard.formats.autograders import spec
from callboard.formats.autograders.spec import Autograder, Format, Kind
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.jobs import queue


@dataclass(frozen=True)
class Later(Autograder):
    added_later: bool = False


def test_an_added_key_is_left_out_while_it_has_its_default():
    stored = Later(Kind.CALLBOARD, Format.JUNIT, []).to_json()

    assert "added_later" not in stored
    assert stored["hidden"] == []
    assert spec.needs(stored) == set()


def test_an_added_kind_or_format_is_needed_of_the_worker():
    needed = spec.needs({"kind": "new_kind", "format": "tap"})

    assert needed == {"autograder-new-kind", "autograder-tap"}


def test_a_job_that_uses_an_added_key_waits_and_says_so(board, store):
    stages = [{"image": "host", "entrypoint": ["true"]}]
    stored = Later(Kind.CALLBOARD, Format.EXIT_CODE, stages, added_later=True).to_json()
    autograder = {"file": {"id": "a", "sha256": "d"}, "spec": stored}
    board.assign("cs1", "hw", student_pipeline=stages, autograder=autograder)
    handed_in = blank_submission([Student("ada")]) | {"file": {"id": "b", "sha256": "c"}}
    handed_in["received_at"] = board.clock().isoformat()
    board.submit(0, "cs1", "hw", submissions=[handed_in])
    board.join("released", abilities=["bubblewrap", "files"])

    assert board.claim("released") is None
    reason = queue.waiting_for(store, store.jobs.find_one())
    assert reason == "no live worker has autograder-added-later"

    board.join("upgraded", abilities=["bubblewrap", "files", "autograder-added-later"])
    assert board.claim("upgraded")["assignment"] == "hw"
