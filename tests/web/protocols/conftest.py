import json
import subprocess
from pathlib import Path

import pytest
import urllib3

from tests.support import onnx_models
from tests.support.api import OPERATOR_TOKEN
from tests.support.fleet import Fleet
from tests.support.paths import ROOT
from tests.support.programs import cannot_run
from tests.support.source_server import source_server

_CLIENTS_PYTHON = ROOT / ".venv" / "clients" / "bin" / "python"


@pytest.fixture(scope="package")
def site():
    with source_server() as server:
        yield server


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    return onnx_models.embedding(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="package")
def serving(mongodb_server, site, tiny, tmp_path_factory):
    """A real fleet of one worker, `w1`, that serves the models `tiny`, `echo` and `lookup`."""
    with Fleet(mongodb_server, model_sources=site.url) as fleet:
        fleet.start_worker("w1")
        folders = {
            "tiny": tiny,
            "echo": onnx_models.echo(tmp_path_factory.mktemp("echo")),
            "lookup": onnx_models.lookup(tmp_path_factory.mktemp("lookup")),
        }
        for name, folder in folders.items():
            fleet.client.models.add(name, str(folder))
            fleet.client.models.deploy(name)
        for name in folders:
            assert fleet.client.models.wait(name)["state"] == "DEPLOYED"
        yield fleet


@pytest.fixture
def http(serving):
    with urllib3.PoolManager(retries=False, timeout=60) as pool:

        def call(method, path, body=None, headers=None):
            sent = {"body": body} if isinstance(body, bytes) else {"json": body}
            headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}", **(headers or {})}
            return pool.request(method, serving.url + path, headers=headers, **sent)

        yield call


@pytest.fixture
def run_client(request):
    """Runs a script of `clients/` against the fleet, and gives the JSON that it printed last."""
    if not _CLIENTS_PYTHON.exists():
        cannot_run("the protocols' real clients are not installed; run `make clients`")
    url = request.getfixturevalue("serving").url

    def run(script, **given):
        done = subprocess.run(
            [_CLIENTS_PYTHON, Path(__file__).with_name("clients") / f"{script}.py"],
            input=json.dumps({"url": url, "token": OPERATOR_TOKEN} | given, default=str),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
