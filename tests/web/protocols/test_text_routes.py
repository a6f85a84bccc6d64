"""OpenAI's, Cohere's and TEI's routes, and what holds for every protocol."""

import numpy as np
import pytest

from tests.support.onnx_models import bare_vectors

TEXT = {"name": "input", "datatype": "BYTES", "shape": [1], "data": ["a"]}
RERANK = {"model": "plain", "query": "a", "documents": ["b", "aa"]}
LONG = "a " * 600
CALLS = {
    "/v1/embeddings": {"model": "plain", "input": "a"},
    "/v1/rerank": RERANK,
    "/v2/rerank": RERANK,
    "/v2/models/plain/infer": {"inputs": [TEXT]},
    "/tei/plain": {"inputs": "a"},
    "/tei/plain/embed": {"inputs": "a"},
    "/tei/plain/rerank": {"query": "a", "texts": ["a"]},
    "/tei/labels/predict": {"inputs": "a"},
    "/_plugins/_ml/models/plain/_predict": {"text_docs": ["a"]},
}


@pytest.fixture
def limited(http):
    def headers(**limits):
        token = http("POST", "/api/v2/tokens", {"scope": "predict", **limits}).json()["token"]
        return {"Authorization": f"Bearer {token}"}

    return headers


@pytest.mark.parametrize("path", CALLS)
def test_each_protocol_names_the_version_and_keeps_a_tokens_limits(http, limited, path):
    once, elsewhere = limited(rate="1/h"), limited(models=["tiny"])

    first, *refused = (http("POST", path, CALLS[path], it) for it in (once, once, elsewhere))

    assert first.status == 200, first.data
    assert first.headers["Callboard-Model-Version"] == ("1" if "labels" in path else "2")
    assert [reply.status for reply in refused] == [429, 403]
    assert int(refused[0].headers["Retry-After"]) > 3000


def test_a_token_for_one_model_learns_of_no_other(http, limited):
    token = limited(models=["tiny"])

    listed = http("GET", "/v1/models", headers=token).json()["data"]
    indexed = http("POST", "/v2/repository/index", {"ready": True}, token).json()

    assert [model["id"] for model in listed] == [model["name"] for model in indexed] == ["tiny"]
    for path in ("/v1/models/{}", "/v2/models/{}/config", "/tei/{}/info", "/tei/{}/health"):
        replies = [http("GET", path.format(name), headers=token) for name in ("tiny", "ranker")]
        assert [reply.status for reply in replies] == [200, 403]


def test_a_kind_or_a_prompts_name_chooses_the_prefix(http, serving, tiny):
    models = serving.client.models
    models.add("prefixed", str(tiny), query_prefix="b ", passage_prefix="c ", normalize=False)
    models.deploy("prefixed")
    plain, query, passage = bare_vectors(tiny, ["a", "b a", "c a"])

    def embedded(**options):
        reply = http("POST", "/v1/embeddings", {"model": "prefixed", "input": "a", **options})
        vector = reply.json()["data"][0]["embedding"]
        return vector / np.linalg.norm(vector)

    def from_tei(**options):
        return http("POST", "/tei/prefixed/embed", {"inputs": "a", **options}).json()[0]

    try:
        assert np.allclose(embedded(), plain, atol=1e-6)
        assert np.allclose(embedded(kind="query"), query, atol=1e-6)
        assert np.allclose(embedded(input_type="search_document"), passage, atol=1e-6)
        assert np.allclose(from_tei(prompt_name="query"), query, atol=1e-6)
        assert not np.isclose(np.linalg.norm(from_tei(normalize=False)), 1, atol=0.01)
    finally:
        models.undeploy("prefixed")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"model": "tiny", "input": ["a", LONG]}),
        ("/v2/rerank", {"model": "ranker", "query": "a", "documents": ["a", LONG]}),
        ("/tei/tiny/embed", {"inputs": ["a", LONG]}),
        ("/tei/ranker/rerank", {"query": "a", "texts": ["a", LONG]}),
        ("/tei/labels/predict", {"inputs": [["a"], [LONG]]}),
    ],
)
def test_a_caller_learns_of_a_cut_text_or_has_it_refused(http, path, body):
    cut, refused = (http("POST", path, body | it) for it in ({}, {"truncate": False}))

    assert (cut.status, cut.headers["Callboard-Truncated-Texts"]) == (200, "1")
    assert path.startswith("/tei") or b"[1]" in cut.data
    assert (refused.status, b"512" in refused.data) == (413, True), refused.data


def test_tei_ranks_by_the_raw_score_where_the_sigmoid_makes_two_equal(http):
    body = {"query": "a", "texts": ["c " * 5, "today", "c " * 6]}

    usual = http("POST", "/tei/ranker/rerank", body).json()
    raw = http("POST", "/tei/ranker", body | {"raw_scores": True, "return_text": True}).json()

    assert [(it["index"], round(it["score"], 4)) for it in usual] == [(2, 1), (0, 1), (1, 0.9991)]
    assert raw[-1] == {"index": 1, "score": 7, "text": "today"}
    assert http("GET", "/tei/ranker/info").json()["model_type"] == {"reranker": {}}


def test_tei_takes_two_texts_as_a_pair_and_a_list_of_lists_as_a_batch(http, serving):
    def predicted(inputs, **options):
        return http("POST", "/tei/labels/predict", {"inputs": inputs, **options}).json()

    one, pair = serving.client.models.predict("labels", ["a", ["a", "rainy"]])["output"]

    assert one != pair
    assert [predicted("a"), predicted(["a"]), predicted(["a", "rainy"])] == [one, one, pair]
    assert predicted([["a"], ["a", "rainy"]]) == [one, pair]
    assert predicted("a", raw_scores=True) != one


def test_a_python_model_embeds_and_ranks_where_its_output_fits(http):
    ml = "/_plugins/_ml/models/plain/_predict"

    embedded = http("POST", ml, {"text_docs": ["abc"]}).json()["inference_results"]
    scored = http("POST", ml, {"query_text": "a", "text_docs": ["b", "aa"]}).json()

    assert embedded[0]["output"][0]["data"] == [3, 4]
    assert [it["output"][0]["data"] for it in scored["inference_results"]] == [[0], [2]]
    assert http("POST", "/tei/plain/embed", {"inputs": ["abc"]}).json() == [[0.6, 0.8]]
    assert http("POST", "/v2/rerank", RERANK).json()["results"] == [
        {"index": 1, "relevance_score": 2},
        {"index": 0, "relevance_score": 0},
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/embeddings", {"model": "plain", "input": ["a", ""]}, 422, "a list of 2 vectors"),
        ("/v1/embeddings", {"model": "plain", "input": "a", "kind": "query"}, 400, "no kind"),
        ("/v1/embeddings", {"model": "tiny", "input": "a", "kind": "b"}, 400, "query, search"),
        ("/v1/rerank", RERANK | {"model": "tiny"}, 400, "this call needs 'cross-encoder'"),
        ("/v1/rerank", RERANK | {"documents": ["a", {"b": "c"}]}, 400, "documents.1: Must be"),
        ("/v2/rerank", RERANK | {"documents": []}, 400, "documents: Length"),
        ("/v2/rerank", RERANK | {"relevant_spans": {}}, 400, "relevant_spans: Not supported"),
        ("/tei/tiny/embed", {"inputs": [[1, 2]]}, 400, "not token ids"),
        ("/tei/tiny/embed", {"inputs": "a", "prompt_name": "b"}, 400, "prompt_name"),
        ("/tei/tiny/embed", {"inputs": "a", "truncation_direction": "Left"}, 400, "is right"),
        ("/tei/tiny/predict", {"inputs": "a"}, 400, "needs 'text-classification'"),
        ("/tei/labels/predict", {"inputs": ["a", "b", "c"]}, 400, "or a batch such as"),
        ("/tei/lookup", {"inputs": "a"}, 400, "has the runtime 'onnx'"),
        ("/tei/none/embed", {"inputs": "a"}, 404, "no model"),
    ],
)
def test_a_refusal_names_its_cause_in_the_protocols_own_shape(http, path, body, status, message):
    reply = http("POST", path, body)

    said = reply.json()
    if path.startswith("/tei"):
        assert said["error_type"] == "Validation"
        said = {"message": said["error"]}
    assert (reply.status, message in said.get("error", said)["message"]) == (status, True), said
