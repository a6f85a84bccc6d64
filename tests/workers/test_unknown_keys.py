"""A worker ignores what a later release adds to the records that it is sent, or finds on disk."""

import json
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from callboard.common.documents import to_document
from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Autograder
from callboard.protocol.stages import Stage
from tests.support.classes import autograder
from tests.support.grading import PASSED
from workers.cache import Cache
from workers.jobs import JobRunner
from workers.outbox import Outbox
from workers.sandbox.shortages import Shortages

LATER = {"added_later": {"x": 1}}
MANIFEST = 'max_score = 10\n[[stages]]\nrun = "true"\ntimeout = 5\n'


def test_an_autograder_is_read_back_as_it_was_written():
    spec = autograder({"callboard.toml": MANIFEST})
    sent = json.loads(json.dumps(to_document(spec)))
    sent |= LATER | {"stages": [sent["stages"][0] | LATER]}

    read = Autograder.from_json(sent)

    assert read == spec
    assert repr((read.max_score, read.stages[0]["timeout"])) == "(10, 5)"


@pytest.mark.parametrize("text", ["added_later = 1\n" + MANIFEST, MANIFEST + "added_later = 1\n"])
def test_an_unknown_key_that_staff_write_is_still_refused(text):
    with pytest.raises(Invalid, match="added_later: Unknown field"):
        autograder({"callboard.toml": text})


def test_a_claimed_job_and_its_stages_run():
    ran = []
    sandbox = SimpleNamespace(
        shortages=Shortages(),
        workspace=nullcontext,
        run=lambda stages, *_, **__: ran.extend(stages) or PASSED,
    )
    runner = JobRunner(sandbox, None, None, listen=lambda _: nullcontext())
    job = {"id": "j", "lease": "l", "stages": [{"image": "alpine", **LATER}], **LATER}

    assert runner.run(job, threading.Event()) == PASSED
    assert ran == [Stage.from_config({"image": "alpine"})]


def test_a_result_in_the_outbox_is_sent(tmp_path):
    sent, report = [], {"lease": "l", "status": "graded", **LATER}
    (tmp_path / "l.json").write_text(json.dumps({"job": "j", "report": report, **LATER}))
    outbox = Outbox(tmp_path, SimpleNamespace(report=lambda *call: sent.append(call)))

    outbox.flush()

    assert (sent, outbox.leases()) == ([("j", report)], [])


def test_a_cache_entry_is_used(tmp_path):
    with Cache(tmp_path).entry("key", lambda path: path.write_text("first")) as content:
        content.with_name("added_later").touch()

    with Cache(tmp_path).entry("key", lambda path: path.write_text("second")) as content:
        assert content.read_text() == "first"
