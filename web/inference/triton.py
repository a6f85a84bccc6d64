"""What Triton adds to the protocol: a model's configuration, and an index of the models."""

from collections.abc import Iterator

from marshmallow import Schema

from callboard.common import schemas
from callboard.common.documents import Json
from callboard.common.strict_json import parse_json
from callboard.models.records import Model

PYTHON = "python"  # the platform of a Python model, and its backend


class _IndexSchema(Schema):
    ready = schemas.Flag(load_default=False)


def config(metadata: Json) -> Json:
    is_python = metadata["platform"] == PYTHON
    return {
        "name": metadata["name"],
        "platform": "" if is_python else "onnxruntime_onnx",
        "backend": PYTHON if is_python else "onnxruntime",
        "version_policy": {"specific": {"versions": list(map(int, metadata["versions"]))}},
        "max_batch_size": 0,  # which tells clients that `dims` leaves out no axis
        "input": list(map(_port, metadata["inputs"])),
        "output": list(map(_port, metadata["outputs"])),
    }


def _port(tensor: Json) -> Json:
    datatype = "STRING" if tensor["datatype"] == "BYTES" else tensor["datatype"]
    return {"name": tensor["name"], "data_type": f"TYPE_{datatype}", "dims": tensor["shape"]}


def index(models: list[Model], body: bytes) -> list[Json]:
    only_ready = schemas.load(_IndexSchema(), parse_json(body.strip() or b"{}"))["ready"]
    entries = (entry for model in models for entry in _entries(model))
    return [entry for entry in entries if entry["state"] == "READY" or not only_ready]


def _entries(model: Model) -> Iterator[Json]:
    states = dict.fromkeys(model.serving_versions, "LOADING")
    states |= dict.fromkeys(model.answering_versions, "READY")
    for version in model.versions:
        state = states.get(version.number, "UNAVAILABLE")
        reason = {"reason": "not deployed"} if state == "UNAVAILABLE" else {}
        yield {"name": model.name, "version": str(version.number), "state": state, **reason}
