import json
import os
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
_NO_TELEMETRY = {
    **dict.fromkeys(("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"), "false"),
    **dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "1"),
}

# It embeds a list, ranks a query's texts, and gives anything else back.
_PLAIN = """
class Model:
    def predict(self, payload):
        if isinstance(payload, list) and isinstance(payload[0], str):
            return [[len(text), 4] if text else "empty" for text in payload]
        if isinstance(payload, dict) and "query" in payload:
            return {"scores": [text.count(payload["query"]) for text in payload["texts"]]}
        return payload
"""


@pytest.fixture(scope="package")
def site():
    with source_server() as server:
        yield server


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    return onnx_models.embedding(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="package")
def serving(mongodb_server, site, tiny, tmp_path_factory):
    """A real fleet of one worker, `w1`, that serves a model of each kind. `plain` is at 2."""
    fleet = Fleet(mongodb_server, model_sources=site.url)
    fleet.env["HF_ENDPOINT"] = site.url
    with fleet:
        fleet.start_worker("w1")
        folders = {
            "tiny": tiny,
            "echo": onnx_models.echo(tmp_path_factory.mktemp("echo")),
            "lookup": onnx_models.lookup(tmp_path_factory.mktemp("lookup")),
            "ranker": onnx_models.cross_encoder(tmp_path_factory.mktemp("ranker")),
            "labels": onnx_models.classifier(tmp_path_factory.mktemp("labels")),
            "plain": onnx_models.python(tmp_path_factory.mktemp("plain"), _PLAIN),
        }
        fleet.client.models.add("plain", str(onnx_models.python(tmp_path_factory.mktemp("1"), "")))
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
            env=os.environ | _NO_TELEMETRY,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
