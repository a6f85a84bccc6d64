"""The protocols over plain HTTP, with real replicas."""

import json

import numpy as np
import pytest

from callboard.common.errors import TooLarge
from tests.support import onnx_models
from tests.support.onnx_models import TABLE, bare_vectors, registration
from tests.support.racing import race
from tests.support.waiting import wait_until

ML = "/_plugins/_ml"
IDS = {"name": "ids", "datatype": "INT32", "shape": [1, 2]}


def test_the_native_route_names_the_version_and_the_worker(serving, tiny):
    answer = serving.client.models.predict("tiny", "today is sunny", version=1, timeout=60)

    assert (answer["version"], answer["worker"]) == (1, "w1")
    assert np.allclose(answer["output"], bare_vectors(tiny, ["today is sunny"])[0], atol=1e-6)


def test_the_native_route_says_which_texts_were_cut_or_refuses_them(serving):
    texts = ["today is sunny", "a " * 600]

    assert serving.client.models.predict("tiny", texts, kind="query")["truncated"] == [1]
    assert serving.client.models.predict("tiny", texts[0], truncate=False)["truncated"] == []
    with pytest.raises(TooLarge, match="limit of 512 tokens"):
        serving.client.models.predict("tiny", texts, truncate=False)


def test_register_load_unload_and_delete_work_with_no_pause(http, serving, site, tiny):
    package = site.pages["/cycle.zip"] = onnx_models.zipped(tiny)
    body = registration(package, url=f"{site.url}/cycle.zip")
    files, processes = serving.store.files.count_documents({}), len(serving.processes("w1"))

    for _ in range(100):
        model = f"{ML}/models/" + http("POST", f"{ML}/models/_register", body).json()["model_id"]
        replies = [http("POST", f"{model}/_load"), http("POST", f"{model}/_unload")]
        replies.append(http("DELETE", model))
        assert [reply.status for reply in replies] == [200] * 3, [it.data for it in replies]

    wait_until(lambda: not serving.store.arrivals.count_documents({}), "downloads to end")
    assert serving.store.files.count_documents({}) == files
    wait_until(lambda: len(serving.processes("w1")) <= processes, "replicas to end")


def test_equal_registers_at_the_same_instant_make_one_model(http):
    body = registration(b"never sent", total_chunks=1)

    replies = race(lambda _: http("POST", f"{ML}/models/_register_meta", body).json(), 8)

    assert replies == [replies[0]] * 8
    assert http("DELETE", f"{ML}/models/{replies[0]['model_id']}").status == 200


def test_a_model_whose_nodes_all_answer_not_found_ends_undeployed(http, serving, tiny):
    serving.client.models.add("unplaced", tiny)
    serving.client.models.deploy("unplaced", labels={"gpu": "none-has-it"})

    answers = http("POST", f"{ML}/models/unplaced/_undeploy").json()

    assert answers == {"w1": {"stats": {"unplaced": "not_found"}}}
    assert http("GET", f"{ML}/models/unplaced").json()["model_state"] == "UNDEPLOYED"
    assert http("DELETE", f"{ML}/models/unplaced").json()["result"] == "deleted"


def test_a_deploy_task_gives_each_nodes_error(http, site, tmp_path):
    (onnx_models.embedding(tmp_path) / "model.onnx").write_bytes(b"not a graph")
    package = site.pages["/corrupt.zip"] = onnx_models.zipped(tmp_path)
    body = registration(package, url=f"{site.url}/corrupt.zip")
    model = f"{ML}/models/" + http("POST", f"{ML}/models/_register", body).json()["model_id"]
    task = f"{ML}/tasks/" + http("POST", f"{model}/_deploy").json()["task_id"]

    try:
        wait_until(lambda: http("GET", task).json()["state"] == "FAILED", "the deploy to fail", 90)
        assert "'model.onnx' is corrupt" in json.loads(http("GET", task).json()["error"])["w1"]
        assert http("GET", "/v2/health/ready").status == 503
    finally:
        http("POST", f"{model}/_undeploy")


def test_json_tensors_may_be_flat_or_nested(http):
    for data in ([4, 5], [[4, 5]]):
        reply = http("POST", "/v2/models/lookup/infer", {"inputs": [IDS | {"data": data}]}).json()

        (rows,) = reply["outputs"]
        assert (rows["name"], rows["shape"], reply["model_version"]) == ("rows", [1, 2, 8], "1")
        assert np.allclose(rows["data"], TABLE[4:6].ravel())


@pytest.mark.parametrize(
    ("tensor", "blob", "error"),
    [
        ({"name": "id", "data": [1, 2]}, b"", "the model has no input 'id'; expected ['ids']"),
        ({"shape": [2], "data": [1, 2]}, b"", "has the shape [2]; expected [-1, 2]"),
        ({"datatype": "INT64", "data": [1, 2]}, b"", "is 'INT64'; expected INT32"),
        ({"data": [1, 2, 3]}, b"", "has 3 elements; expected 2"),
        ({"data": [1, 99]}, b"", "out of data bounds"),
        ({}, b"", "either data or binary_data_size"),
        ({"parameters": {"binary_data_size": 4}}, bytes(4), "has 4 bytes; expected 8"),
        ({"parameters": {"binary_data_size": 8}}, bytes(7), "7 bytes follow the JSON; expected 8"),
        ({"parameters": {"shared_memory_region": "r"}}, b"", "Not supported"),
    ],
)
def test_a_wrong_tensor_gets_a_400_that_says_what_was_expected(http, tensor, blob, error):
    head = json.dumps({"inputs": [IDS | tensor]}).encode()
    length = {"Inference-Header-Content-Length": str(len(head))}

    reply = http("POST", "/v2/models/lookup/infer", head + blob, length)

    assert (reply.status, error in reply.json()["error"]) == (400, True), reply.data


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"model": "lookup", "input": "a"}, "has the runtime 'onnx'; this call needs 'embedding'"),
        ({"model": "tiny", "input": [[1, 2]]}, "Token ids are not supported"),
        ({"model": "tiny", "input": []}, "Must be a string or a list"),
        ({"model": "tiny", "input": "a", "dimensions": 4}, "vectors have 8"),
    ],
)
def test_an_embedding_that_cannot_be_made_is_refused_in_openais_shape(http, body, message):
    reply = http("POST", "/v1/embeddings", body)

    assert (reply.status, reply.json()["error"]["type"]) == (400, "invalid_request_error")
    assert message in reply.json()["error"]["message"]
