import io

import pytest

from callboard.common.errors import Invalid
from callboard.formats.models import hub, package
from callboard.formats.models.repository import Repository
from tests.support.classes import write_tree, zipped

PYFUNC = "flavors:\n  python_function:\n    loader_module: mlflow.sklearn\n"
FROM_CODE = PYFUNC + "    model_code_path: /home/ada/model.py\n"


def spec_of(files):
    return package.inspect(io.BytesIO(zipped(files)), {})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"model.py": ""}, "python"),
        ({"model.py": "", "requirements.txt": "# none yet\n\n"}, "python"),
        ({"m/model.py": "", "m/requirements.txt": "numpy<2"}, "python requirements"),
        ({"m/MLmodel": PYFUNC, "m/requirements.txt": "mlflow"}, "python requirements mlflow"),
        ({"MLmodel": FROM_CODE, "model.py": ""}, "python mlflow"),
        ({"MLmodel": PYFUNC, "model.py": ""}, "python"),
        ({"MLmodel": PYFUNC, "model.onnx": "", "requirements.txt": "mlflow"}, "onnx"),
    ],
)
def test_the_files_say_how_it_runs(files, expected):
    spec = spec_of(files)

    keys = [key for key in ("requirements", "mlflow") if key in spec]
    assert [spec["runtime"], *keys] == expected.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("flavors: {spark: {}}", "python_function"), ("", "python_function"), ("{", "not valid YAML")],
)
def test_an_mlflow_folder_that_cannot_load_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        spec_of({"MLmodel": text})


def test_an_mlflow_model_on_the_hub_is_taken_only_if_python_is_asked_for(tmp_path, monkeypatch):
    files = {"MLmodel": write_tree(tmp_path, {"MLmodel": PYFUNC}) / "MLmodel"}
    monkeypatch.setattr(hub, "repository", lambda name: Repository.of(name, files))

    with pytest.raises(Invalid, match="neither an ONNX file"), package.pack("hf:a/b", {}):
        pass
    with package.pack("hf:a/b", {"runtime": "python"}) as packed, packed.open("rb") as opened:
        assert package.inspect(opened, {})["mlflow"]
