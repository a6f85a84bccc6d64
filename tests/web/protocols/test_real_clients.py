import base64
import json

import numpy as np
import pytest

from callboard.access import tokens
from callboard.common.clock import utcnow
from callboard.protocol.scopes import Scope
from tests.support import onnx_models
from tests.support.onnx_models import SIZE, bare_vectors, registration

TEXTS = ["today is sunny", "a", "b c is rainy \N{SNOWMAN} today"]


@pytest.fixture
def are_bare(tiny):
    return lambda vectors: np.allclose(vectors, bare_vectors(tiny, TEXTS), rtol=0, atol=1e-5)


def outputs(prediction):
    return [result["output"][0] for result in prediction["inference_results"]]


def test_opensearch_py_takes_a_model_through_its_life(run_client, site, tiny, tmp_path, are_bare):
    embedding = site.pages["/e.zip"] = onnx_models.zipped(tiny)
    ranker = site.pages["/r.zip"] = onnx_models.zipped(onnx_models.cross_encoder(tmp_path))

    seen = run_client(
        "with_opensearch",
        texts=TEXTS,
        embedding=registration(embedding, url=f"{site.url}/e.zip"),
        ranker=registration(ranker, url=f"{site.url}/r.zip", function_name="TEXT_SIMILARITY"),
    )

    model, tensors = seen["model"], outputs(seen["embedded"])
    buffers = [base64.b64decode(tensor["byte_buffer"]["array"]) for tensor in tensors]
    assert are_bare([tensor["data"] for tensor in tensors])
    assert are_bare([np.frombuffer(buffer, "<f4") for buffer in buffers])
    assert (seen["deploy"]["state"], seen["deploy"]["worker_node"]) == ("COMPLETED", ["w1"])
    assert seen["document"]["model_state"] == "DEPLOYED"
    assert [hit["_id"] for hit in seen["found"]["hits"]["hits"]] == [model]
    assert seen["profile"]["nodes"]["w1"]["models"][model]["predict_request_stats"]["count"] == 1
    assert seen["stats"]["nodes"]["w1"]["ml_deployed_model_count"] == 7
    assert seen["delete_in_use"] == [400, "illegal_argument_exception"]
    assert seen["undeployed"] == {"w1": {"stats": {model: "undeployed"}}}
    assert seen["get_deleted"] == [404, "status_exception"]
    assert [tensor["data"] for tensor in outputs(seen["ranked"])] == [[22], [11]]


def test_opensearch_py_ml_uploads_a_zip_and_embeds(run_client, tiny, tmp_path, are_bare):
    package, config = tmp_path / "tiny.zip", tmp_path / "config.json"
    package.write_bytes(onnx_models.zipped(tiny))
    config.write_text(json.dumps(registration(package.read_bytes())))

    seen = run_client("with_opensearch_ml", texts=TEXTS, zip=package, config=config)

    assert are_bare([tensor["data"] for tensor in outputs(seen["embedded"])])
    assert (seen["registered"], seen["deploy"]["state"]) == ("REGISTERED", "COMPLETED")
    assert seen["tasks"]["hits"]["total"]["value"] == 1
    assert seen["model"] in seen["profile"]["nodes"]["w1"]["models"]
    assert seen["undeployed"] == {"w1": {"stats": {seen["model"]: "undeployed"}}}
    assert seen["deleted"]["result"] == seen["group_deleted"]["result"] == "deleted"


def test_tritonclient_embeds_and_sends_every_datatype(run_client, are_bare):
    echo = {"BOOL": [[True, False]], "BYTES": [["hi", "\N{SNOWMAN}"]]}
    echo |= {f"FP{bits}": [[0.5, -1024.0]] for bits in (16, 32, 64)}
    for name in [name for name in onnx_models.ELEMENT_TYPES if "INT" in name]:
        echo[name] = [[np.iinfo(name.lower()).min, np.iinfo(name.lower()).max]]

    plain = echo | {"UINT64": [[0, 2**63 - 1]]}  # its whole numbers come back as INT64

    seen = run_client("with_triton", texts=TEXTS, echo=echo, plain=plain)

    assert are_bare(seen["vectors"])
    assert seen["echoed"] == [echo, echo]
    assert seen["of_python"] == [plain, plain]
    assert (seen["health"], seen["ready"], seen["id"]) == ([True, True], [True, False], "r1")
    assert seen["server"]["extensions"] == ["binary_tensor_data", "model_configuration"]
    assert seen["metadata"] == {
        "name": "tiny",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1]}],
        "outputs": [{"name": "embedding", "datatype": "FP32", "shape": [-1, SIZE]}],
    }
    assert seen["refusal"] == ["400", "input 'text' is 'FP32'; expected BYTES"]
    assert seen["config"]["input"] == [{"name": "text", "data_type": "TYPE_STRING", "dims": [-1]}]
    assert seen["config"]["output"][0]["dims"] == [-1, SIZE]
    assert (seen["config"]["max_batch_size"], seen["config_of_python"]["backend"]) == (0, "python")
    assert [(it["version"], it["state"]) for it in seen["index"] if it["name"] == "plain"] == [
        ("1", "UNAVAILABLE"),
        ("2", "READY"),
    ]


def test_openai_embeds_with_a_token_that_only_predicts(run_client, serving, are_bare):
    tokens.grant(serving.store, "caller", Scope.PREDICT, None, now=utcnow())

    seen = run_client("with_openai", texts=TEXTS, token="caller")

    assert are_bare(seen["vectors"])
    assert seen["one"] == pytest.approx(seen["vectors"][0], abs=1e-6)
    assert (seen["tokens"], seen["refusal"]) == (5, "model_not_found")
    assert {"tiny", "plain"} <= set(seen["listed"])
    assert (seen["retrieved"]["runtime"], seen["retrieved"]["versions"]) == ("python", ["2"])
    assert seen["of_python"] == [3, 4]


def test_langchain_embeds_once_it_has_the_setting_that_the_refusal_names(run_client, are_bare):
    seen = run_client("with_langchain", texts=TEXTS)

    assert "check_embedding_ctx_length=False" in seen["refusal"]
    assert are_bare(seen["vectors"])
    assert seen["nearest"] == TEXTS[1]


def test_cohere_reranks_in_both_its_versions(run_client):
    seen = run_client("with_cohere", documents=["today", "c", "is"])

    best = [(1, sigmoid(13)), (2, sigmoid(8))]
    for reply in (seen["v1"], seen["v2"], seen["of_objects"]):
        found = [(it["index"], it["relevance_score"]) for it in reply["results"]]
        assert np.allclose(found, best, rtol=0, atol=1e-9)
        assert reply["model_version"] == "1"
    assert [it["document"]["text"] for it in seen["v1"]["results"]] == ["c", "is"]
    assert seen["of_objects"]["results"][0]["document"] == {"text": "c", "title": "c", "id": "b"}
    assert "max_tokens_per_doc is ignored" in seen["v2"]["meta"]["warnings"][0]
    assert seen["refusals"] == ["there is no model 'none'", "the token is not known"]


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def test_huggingface_hub_calls_a_models_prefix_as_it_calls_tei(run_client, are_bare):
    seen = run_client("with_huggingface_hub", texts=TEXTS)

    assert are_bare(seen["vectors"])
    assert "This model always does" in seen["refusal"]


def test_opensearchs_tutorial_of_pretrained_models_works_call_by_call(
    run_client, site, tiny, tmp_path, are_bare
):
    repositories = {
        "sentence-transformers/msmarco-distilbert-base-tas-b": tiny,
        "cross-encoder/ms-marco-MiniLM-L6-v2": onnx_models.cross_encoder(tmp_path),
    }
    for name, folder in repositories.items():
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        listing = {"siblings": [{"rfilename": file} for file in files]}
        site.pages[f"/api/models/{name}"] = json.dumps(listing).encode()
        site.pages |= {f"/{name}/resolve/main/{file}": data for file, data in files.items()}

    seen = run_client("with_opensearch_tutorial", texts=TEXTS)

    ignored = ["model_access_control_enabled", "native_memory_threshold", "only_run_on_ml_node"]
    assert seen["settings"] == {
        "acknowledged": True,
        "persistent": {},
        "transient": {},
        "ignored": [f"plugins.ml_commons.{name}" for name in ignored],
    }
    (warning,) = seen["warnings"]
    assert "ignored: 'plugins.ml_commons.model_access_control_enabled'" in warning
    assert seen["tasks"] == [["REGISTER_MODEL", "COMPLETED"], ["DEPLOY_MODEL", "COMPLETED"]] * 2
    assert are_bare([tensor["data"] for tensor in outputs(seen["embedded"])])
    assert [tensor["data"] for tensor in outputs(seen["ranked"])] == [[22], [11]]
