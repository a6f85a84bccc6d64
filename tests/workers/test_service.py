import subprocess

from callboard.cli import worker_start
from callboard.settings import Settings
from tests.support.programs import needed
from workers import service


def test_the_service_is_started_with_the_flags_that_join_was_given():
    def parsed(flags):
        return worker_start.start.make_context("start", flags).params

    given = parsed(["--slots=0", "--label=a=b", "--label=c=d", "--model-memory=2g"])
    given |= {"allow_network": True, "hostname": "-odd name"}
    host = {name: given[name] for name in given if name not in vars(Settings())}
    del host["worker_id"], host["directory"]
    flags = worker_start._flags(Settings(drain_deadline=20.0), host)
    assert parsed(flags) == given | {"drain_deadline": "20.0"}


def test_the_unit_outlasts_the_drain_and_takes_odd_words_as_they_are(tmp_path):
    text = service.unit(["a", "--dir", '/srv/100% "$HOME"'], 600, has_docker=True)
    lines = text.splitlines()
    assert {"TimeoutStopSec=630", "SupplementaryGroups=docker", "Delegate=yes"} <= set(lines)
    assert "After=network-online.target docker.service" in lines
    assert r'worker start a --dir "/srv/100%% \x22$$HOME\x22" $WORKER_FLAGS' in text
    assert "SupplementaryGroups=\n" in service.unit(["a"], 600, has_docker=False)
    (unit := tmp_path / service.NAME).write_text(text)
    checked = subprocess.run(
        [needed("systemd-analyze"), "verify", unit], capture_output=True, text=True
    )
    assert (checked.returncode, service.NAME in checked.stderr) == (0, False), checked.stderr
