"""tritonclient[http], with its defaults: binary both ways."""

import json
import sys

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

given = json.load(sys.stdin)
client = triton.InferenceServerClient(given["url"].removeprefix("http://"))


def auth():
    """Anew for each call, since `infer` writes that call's own headers into it."""
    return {"headers": {"Authorization": f"Bearer {given['token']}"}}


def tensor(name, datatype, values, **options):
    array = np.array(values, triton_to_np_dtype(datatype))
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, **options)


def echoed(model, version, prefix, binary):
    inputs = [tensor(it, it, values, binary_data=binary) for it, values in given[model].items()]
    outputs = [triton.InferRequestedOutput(prefix + it, binary_data=binary) for it in given[model]]
    result = client.infer(
        model, inputs, version, outputs, request_compression_algorithm="gzip", **auth()
    )
    return {name: result.as_numpy(prefix + name).tolist() for name in given[model]}


embedded = client.infer(
    "tiny", [tensor("text", "BYTES", given["texts"])], request_id="r1", **auth()
)
seen = {
    "health": [client.is_server_live(**auth()), client.is_server_ready(**auth())],
    "ready": [client.is_model_ready(name, **auth()) for name in ("tiny", "none")],
    "server": client.get_server_metadata(**auth()),
    "metadata": client.get_model_metadata("tiny", "1", **auth()),
    "id": embedded.get_response()["id"],
    "vectors": embedded.as_numpy("embedding").tolist(),
    "echoed": [echoed("echo", "1", "out_", binary) for binary in (True, False)],
    "of_python": [echoed("plain", "2", "", binary) for binary in (True, False)],
    "config": client.get_model_config("tiny", **auth()),
    "config_of_python": client.get_model_config("plain", "2", **auth()),
    "index": client.get_model_repository_index(**auth()),
}
try:
    client.infer("tiny", [tensor("text", "FP32", [1.0])], **auth())
except InferenceServerException as error:
    seen["refusal"] = [error.status(), error.message()]
print(json.dumps(seen, default=bytes.decode))
