import subprocess
import sys
from pathlib import Path

from tests.support import manual
from tests.support.paths import ROOT


def example(language, containing):
    page = (ROOT / "docs/reference/api.md").read_text()
    return next(code for code in manual.blocks(page, language) if containing in code)


def test_the_examples_of_runs_and_of_the_client_work_as_written(own_fleet):
    own_fleet.start_worker("w1")
    env = own_fleet.env | {"PATH": f"{Path(sys.executable).parent}:{own_fleet.env['PATH']}"}

    def output_of(*command):
        return subprocess.run(
            command, env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert "complete" in output_of("sh", "-ec", example("sh", "run submit"))
    assert "1 graded Hello alan" in output_of(sys.executable, "-c", example("python", "Client()"))
    given = f"BROKER_URL, TOKEN = {own_fleet.broker_url!r}, {env['CALLBOARD_TOKEN']!r}\n"
    run_id = output_of(sys.executable, "-c", given + example("python", "Celery(")).strip()
    assert own_fleet.client.runs.wait(run_id, timeout=60)["state"] == "complete"
