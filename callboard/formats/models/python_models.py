"""What a Python model's files say of how to run it."""

from collections.abc import Callable, Collection

import yaml

from callboard.common import bounded_yaml
from callboard.common.decoding import decode
from callboard.common.errors import Invalid
from callboard.formats.models.layout import MLFLOW_FILE, PYTHON_FILE
from callboard.protocol.model_specs import ModelSpec

REQUIREMENTS_FILE = "requirements.txt"


def recognise(names: Collection[str], read: Callable[[str], bytes], what: str) -> ModelSpec:
    def text(name: str) -> str:
        return decode(read(name), f"{name} in {what}") if name in names else ""

    spec: ModelSpec = {}
    if any(line.partition("#")[0].strip() for line in text(REQUIREMENTS_FILE).splitlines()):
        spec["requirements"] = True
    if MLFLOW_FILE in names:
        pyfunc = _pyfunc_flavor(text(MLFLOW_FILE), what)
        # A `model.py` is ours, unless MLflow saved the model as that code.
        if PYTHON_FILE not in names or str(pyfunc.get("model_code_path")).endswith(PYTHON_FILE):
            if not pyfunc:
                raise Invalid(f"{what} is an MLflow model without the flavor 'python_function'")
            spec["mlflow"] = True
    return spec


def _pyfunc_flavor(text: str, what: str) -> dict[str, object]:
    try:
        found = bounded_yaml.load(text, yaml.BaseLoader, f"{MLFLOW_FILE} in {what}")
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise Invalid(f"{MLFLOW_FILE} in {what} is not valid YAML: {cause}") from None
    for key in ("flavors", "python_function"):
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
