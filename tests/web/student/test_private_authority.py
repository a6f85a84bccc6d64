"""The lines for a terminal, pasted into a shell, against a server with its own authority."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from callboard.common.clock import utcnow
from callboard.local.authority import Authority
from tests.support.browser import served
from tests.support.dashboard import Visitor
from tests.support.programs import needed


@pytest.fixture
def authority(tmp_path):
    made = Authority(tmp_path / "tls", now=utcnow())
    made.issue([], now=utcnow())
    return made


def test_they_work_once_the_certificate_is_pasted_too(app, store, hw, authority, tmp_path):
    needed("curl")
    home = tmp_path / "my home"
    home.mkdir()
    (home / "answer.sh").touch()  # which is refused, so that curl waits for no worker
    hw.staff.put("/api/v2/courses/cs1/roster", data=b"netid\nada\n")
    hers = {"scope": "student", "course": "cs1", "student": "ada"}
    token = hw.staff.post("/api/v2/tokens", json=hers).json["token"]
    ada = Visitor(app)
    ada.sign_in(token)

    def paste(*lines):
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(home)}
        script = "\n".join(["exec 2>&1", *lines]).replace("YOUR_TOKEN", token)
        return subprocess.run(["sh", "-c", script], cwd=home, env=env, capture_output=True).stdout

    with served(app, ssl_context=(authority.pair.cert, authority.pair.key)) as url:
        with_a_key = str(tmp_path / "tls/authority.pem")
        store.settings = dataclasses.replace(store.settings, public_url=url, ca_file=with_a_key)
        page = ada.page("/me/tokens")
        settings, trust, curl = (
            page.select_one(it).text for it in ("#settings", "#trust-line", "#curl-line")
        )
        assert b"certificate" in paste(settings, curl)
        assert b"the submission is empty" in paste(settings, trust, curl)
        assert b"not handed in" in paste(settings, trust, "callboard me")
    assert (home / ".callboard-ca.pem").read_text() == authority.pem
