"""Python models with requirements, modules or GPUs of their own, on one real worker."""

import json
import os
from pathlib import Path

import pytest

from callboard.client import CallboardError, DeployFailed
from callboard.common import limits
from callboard.common.errors import PredictionFailed
from tests.support.classes import wheel, write_tree
from tests.support.gpus import install_nvidia_smi
from tests.support.paths import ROOT
from tests.support.programs import cannot_run
from tests.support.waiting import wait_until
from workers.sandbox import cgroups

MLFLOW = Path(__file__).parent / "mlflow"
MLFLOW_WHEELS = ROOT / ".venv/mlflow-wheels"
LISTING = "\n".join(f"GPU {n}: Stand-in (UUID: GPU-{n})" for n in range(3))

# It evaluates its input. Callboard itself uses a package called `redis`, in a later version.
EVALUATING = """
import asyncio, ctypes, datetime, os, sys

class Model:
    async def predict(self, code):
        await asyncio.sleep(0)
        return eval(code)
"""


@pytest.fixture(scope="module")
def worker(fleet, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("machine")).chmod(0o755)
    write_tree(folder, {f"redis-{n}-py3-none-any.whl": wheel("redis", n) for n in (1, 2)})
    env = {name: "" for name in os.environ if name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": f"{folder} {MLFLOW_WHEELS.resolve()}"}
    env |= {"PATH": install_nvidia_smi(folder, LISTING), "CUDA_VISIBLE_DEVICES": "0,1,2"}
    fleet.start_worker("a", "--offline-installs", slots=0, env=env)


@pytest.fixture
def models(fleet, worker):
    yield fleet.client.models
    for model in list(fleet.client.models.list()):
        fleet.client.models.delete(model["name"], force=True)


@pytest.fixture
def deploy(models, tmp_path):
    def deploy(name, files=None, replicas=1, **options):
        folder = write_tree(tmp_path / name, {"model.py": EVALUATING, **(files or {})})
        models.add(name, folder, **options)
        models.deploy(name, replicas=replicas)
        models.wait(name)
        return lambda code: models.predict(name, code)["output"]

    return deploy


def log_of(models, name):
    return "".join(piece["text"] for piece in models.logs(name))


def test_two_models_that_need_different_versions_of_a_package_serve_from_one_worker(deploy):
    old = deploy("old", {"requirements.txt": "redis==1\n"})
    new = deploy("new", {"requirements.txt": "# from PowerShell\r\nredis>1\r\n".encode("utf-16")})

    assert [call("__import__('redis').VERSION") for call in (old, new)] == [1, 2]
    assert old("[it for it in sys.modules if it.startswith(('callboard', 'workers'))]") == []
    assert old("os.environ['MLFLOW_DISABLE_TELEMETRY']") == "true"
    same = deploy("same", {"requirements.txt": "redis==1\n", "more.txt": ""})
    assert same("sys.prefix") == old("sys.prefix") != new("sys.prefix")


def test_requirements_may_name_the_models_own_files(deploy):
    files = {"requirements.txt": "-r more.txt", "more.txt": "wheels/own-7-py3-none-any.whl"}

    call = deploy("m", files | {"wheels/own-7-py3-none-any.whl": wheel("own", 7)})

    assert call("__import__('own').VERSION") == 7


def test_a_failed_install_is_the_versions_fault_in_pips_words(fleet, models, deploy):
    with pytest.raises(DeployFailed, match="No matching distribution found for redis==9"):
        deploy("m", {"requirements.txt": "redis==9"})

    assert models.get("m")["failures"][0]["fault"] == "version"
    assert "(from versions: 1, 2)" in log_of(models, "m")
    assert fleet.client.workers.get("a")["failures"] == 0


def test_a_model_with_a_module_named_as_one_of_ours_works_and_fails_like_any_other(models, deploy):
    call = deploy("m", {"workers.py": "COUNT = 4"}, env={"KEY": "open-sesame"})

    assert call("__import__('workers').COUNT") == 4
    assert call("[datetime.date(2030, 1, 2), float('nan'), 'é']") == ["2030-01-02", None, "é"]
    with pytest.raises(PredictionFailed, match=r"^KeyError: '\*\*\*' \(model.py, line 7\)"):
        call("{}[os.environ['KEY']]")
    with pytest.raises(PredictionFailed, match="a value of the type set is not JSON"):
        call("{1}")
    wait_until(lambda: "type set" in log_of(models, "m"), "the tracebacks")
    assert "batching.py" not in log_of(models, "m")

    with pytest.raises(CallboardError):
        call("ctypes.string_at(0)")
    wait_until(lambda: "signal 11" in str(models.get("m")["failures"]), "the crash to be known")


def test_a_memory_limit_covers_the_models_own_process(deploy):
    if "memory" not in cgroups.find().folders:
        cannot_run("this user can't make a memory cgroup")
    files = {"model.py": f"weights = b'x' * {200 * limits.MIB}", "workers.py": ""}

    with pytest.raises(DeployFailed, match="more than its --memory"):
        deploy("m", files, memory_bytes=96 * limits.MIB)


def test_a_replica_sees_only_its_own_devices_which_pass_on_when_it_ends(models, deploy):
    seen = "os.environ['CUDA_VISIBLE_DEVICES']"
    two = deploy("two", gpus=2, env={"CUDA_VISIBLE_DEVICES": "2"})
    one, none = deploy("one", {"workers.py": ""}, gpus=1), deploy("none")
    assert [call(seen) for call in (two, one, none)] == ["GPU-0,GPU-1", "GPU-2", ""]

    models.configure("none", gpus=1)
    assert "a replica needs 1 GPU" in models.get("none")["reason"]
    models.undeploy("two")

    wait_until(lambda: none(seen) == "GPU-0", "the waiting version to get a device")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_scikit_learn_model_that_mlflow_saved_serves_unchanged(models):
    if not (MLFLOW_WHEELS / "downloaded").exists():
        cannot_run("it needs the wheels of its requirements (make mlflow)")
    expected = json.loads((MLFLOW / "expected.json").read_text())
    rows, answer = expected["rows"], {"predictions": expected["predictions"]}
    split = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}

    models.add("iris", MLFLOW / "iris")
    models.deploy("iris")
    models.wait("iris")

    for payload in ({"dataframe_records": rows}, {"dataframe_split": split}, rows):
        assert models.predict("iris", payload)["output"] == answer
    with pytest.raises(PredictionFailed, match="missing inputs"):
        models.predict("iris", {"dataframe_records": [{"height": 1}]})
