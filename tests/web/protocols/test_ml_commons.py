"""The contract and its rules, on mongomock. Control's part is played by the test."""

import dataclasses
import gzip
import json

import pytest

from callboard.access import tokens
from callboard.common.errors import Invalid
from callboard.common.messages import ModelArrival, Nudge
from callboard.compat.mlcommons import registrations
from callboard.models import catalog
from callboard.models.registry import sources, transfers, versions
from callboard.models.rollout import sweeps
from callboard.protocol.scopes import Scope
from callboard.settings import Settings
from tests.support import onnx_models
from tests.support.api import OPERATOR_TOKEN
from tests.support.onnx_models import registration
from tests.support.source_server import source_server

ML = "/_plugins/_ml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return onnx_models.embedding(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def package(folder):
    return onnx_models.zipped(folder)


@pytest.fixture
def source():
    with source_server() as server:
        yield server


@pytest.fixture
def settings(settings, source):
    return dataclasses.replace(settings, model_sources=f"{source.url}/allowed")


@pytest.fixture
def ml(operator):
    def call(method, path, body=None, status=200, **options):
        sent = {"data": body} if isinstance(body, bytes) else {"json": body}
        reply = operator.open(ML + path, method=method, **sent, **options)
        assert reply.status_code == status, reply.json
        return reply.json if status == 200 else reply.json["error"]["reason"]

    return call


@pytest.fixture
def control(store, dispatcher, clock):
    def receive():
        for message in [it for it in dispatcher.sent if isinstance(it, ModelArrival)]:
            transfers.receive(store, message.version, clock)

    return receive


@pytest.fixture
def announce(ml, package):
    def announce(chunks=1, **fields):
        body = registration(package, total_chunks=chunks, **fields)
        return "/models/" + ml("POST", "/models/meta", body)["model_id"]

    return announce


@pytest.fixture
def worker(store):
    facts = {"alive": True, "kind": "callboard", "incarnation": "1", "status": "active"}
    offer = {"labels": [], "pool": "", "memory_bytes": 2**40}
    store.workers.insert_one({"_id": "w1", **facts, **offer})


def test_chunks_may_repeat_and_come_in_any_order(ml, announce, package, store, operator):
    model, parts = announce(3), [package[:100], package[100:200], package[200:]]

    for number in (2, 2, 0):
        ml("POST", f"{model}/chunk/{number}", parts[number])
        assert ml("GET", model)["model_state"] == "REGISTERING"
    for number in (1, 1, 0):
        assert ml("POST", f"{model}/upload_chunk/{number}", parts[number]) == {"status": "Uploaded"}

    document = ml("GET", model)
    assert (document["model_state"], document["name"]) == ("REGISTERED", "acme/Tiny Model")
    assert document["model_content_size_in_bytes"] == len(package)
    assert operator.get(f"/api/v2{model}").json["state"] == "REGISTERED"
    assert store.files.count_documents({}) == 1


def test_a_resent_upload_gets_the_same_model_until_that_is_used(ml, announce, package, clock):
    first = announce(2)
    assert announce(2) == first
    assert announce(2, version="2") != first

    ml("POST", f"{first}/chunk/0", package[:100])
    second = announce(2)
    ml("POST", f"{first}/chunk/1", package[100:])
    assert announce(2) == second

    ml("PUT", second, {"name": "renamed"})
    third = announce(2)
    clock.advance(registrations.RESEND_TIME.total_seconds())
    assert len({first, second, third, announce(2)}) == 4


@pytest.mark.parametrize("query", ["", "?deploy=true"])
def test_a_resent_register_gets_the_same_model_until_that_is_used(
    ml, package, source, control, worker, query
):
    source.pages["/allowed/m"] = package
    body = registration(package, url=f"{source.url}/allowed/m")

    def register():
        return ml("POST", f"/models/_register{query}", body)["model_id"]

    first = register()
    assert register() == first
    control()
    assert register() == first

    ml("POST", f"/models/{first}/_deploy")
    assert register() != first


@pytest.mark.parametrize(
    ("owner", "step"),
    [(versions, "announce"), (transfers, "begin"), (registrations, "deploy_once")],
)
def test_a_register_that_overtakes_an_equal_one_at_any_step_shares_its_model(
    ml, package, source, control, store, worker, monkeypatch, owner, step
):
    source.pages["/allowed/m"] = package
    body, replies = registration(package, url=f"{source.url}/allowed/m"), []
    real_step = getattr(owner, step)

    def register():
        replies.append(ml("POST", "/models/_register?deploy=true", body)["model_id"])

    def overtaken(*arguments, **options):
        monkeypatch.setattr(owner, step, real_step)
        register()
        return real_step(*arguments, **options)

    monkeypatch.setattr(owner, step, overtaken)
    register()
    control()

    (model,) = store.models.find()
    assert replies == [model["name"]] * 2
    assert (model["generation"], source.asked) == (1, ["/allowed/m"])
    assert store.audit.count_documents({"action": "model.add"}) == 1


def test_a_resent_register_finishes_one_that_died_half_way(ml, announce, package, store):
    first = announce()
    store.arrivals.delete_many({})

    assert announce() == first
    ml("POST", f"{first}/chunk/0", package)

    assert ml("GET", first)["model_state"] == "REGISTERED"


def test_a_register_that_failed_can_be_tried_again_at_once(ml, package, source, control):
    body = registration(package, url=f"{source.url}/allowed/missing")
    failed = ml("POST", "/models/_register", body)["model_id"]
    control()

    assert ml("POST", "/models/_register", body)["model_id"] != failed


@pytest.mark.parametrize("api", [ML, "/api/v2"])
def test_a_delete_keeps_tasks_true_and_tells_workers_to_drop_their_copies(
    ml, package, source, control, worker, operator, dispatcher, api
):
    source.pages["/allowed/m"] = package
    added = ml("POST", "/models/_register", registration(package, url=f"{source.url}/allowed/m"))
    control()
    ml("POST", f"/models/{added['model_id']}/_undeploy")
    dispatcher.sent.clear()

    operator.delete(f"{api}/models/{added['model_id']}")

    assert dispatcher.sent == [Nudge("w1")]
    assert ml("GET", f"/tasks/{added['task_id']}")["state"] == "COMPLETED"


def test_chunks_still_count_after_a_later_version_was_added(ml, announce, package, operator, store):
    model = announce(2)
    name = model.removeprefix("/models/")
    ml("POST", f"{model}/chunk/0", package[:100])
    assert operator.post(f"/api/v2/models/{name}/versions", data=package).status_code == 201

    ml("POST", f"{model}/chunk/1", package[100:])

    assert [bool(version.file) for version in catalog.named(store, name).versions] == [True, True]


def test_a_large_upload_is_assembled_by_control(ml, announce, package, control, monkeypatch):
    monkeypatch.setattr(transfers, "_ASSEMBLED_AT_ONCE_BYTES", 10)
    monkeypatch.setattr(transfers, "_ASSEMBLY_WAIT_SECONDS", 0)
    model = announce()

    ml("POST", f"{model}/chunk/0", gzip.compress(package), headers={"Content-Encoding": "gzip"})
    assert ml("GET", model)["model_state"] == "REGISTERING"
    control()

    assert ml("GET", model)["model_state"] == "REGISTERED"


def test_an_upload_with_the_wrong_hash_is_never_registered(ml, announce, package, store):
    model = announce(model_content_hash_value="0" * 64)

    for _ in range(2):
        assert "SHA-256" in ml("POST", f"{model}/chunk/0", package, 400)

    assert ml("GET", model)["model_state"] == "DEPLOY_FAILED"
    assert store.files.count_documents({}) == 0


def test_a_bad_chunk_is_refused_and_the_upload_goes_on(ml, announce, package):
    model, zipped = announce(), {"Content-Encoding": "gzip"}

    assert "no chunk 1" in ml("POST", f"{model}/chunk/1", package, 400)
    assert "is empty" in ml("POST", f"{model}/chunk/0", b"", 400)
    assert "cut short" in ml(
        "POST", f"{model}/chunk/0", gzip.compress(package)[:99], 400, headers=zipped
    )
    assert "16 MiB" in ml(
        "POST", f"{model}/chunk/0", gzip.compress(bytes(2**24 + 1)), 413, headers=zipped
    )
    ml("POST", f"{model}/chunk/0", package)

    assert ml("GET", model)["model_state"] == "REGISTERED"


def test_a_chunk_for_a_model_that_came_another_way_is_refused(ml, package, source, control):
    source.pages["/allowed/m"] = package
    added = ml("POST", "/models/_register", registration(package, url=f"{source.url}/allowed/m"))
    control()

    assert "not registered for" in ml("POST", f"/models/{added['model_id']}/chunk/0", b"zip", 400)


def test_an_abandoned_upload_expires_with_its_chunks(ml, announce, store, clock):
    model = announce(2)
    ml("POST", f"{model}/chunk/0", b"half")

    now = clock.advance(versions.UPLOAD_TIME.total_seconds())
    sweeps.enforce_deadlines(store, now=now)
    transfers.sweep(store, now=now)

    assert "abandoned" in ml("GET", model)["error"]
    assert "abandoned" in ml("POST", f"{model}/chunk/1", b"late", 400)
    assert store.files.count_documents({}) == 0


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"model_format": "TENSORFLOW"}, "neither ONNX nor TORCH_SCRIPT"),
        ({"function_name": "remote"}, "connectors are not supported"),
        ({"connector_id": "c"}, "connectors are not supported"),
        ({"function_name": "SPARSE_ENCODING"}, "not one of TEXT_EMBEDDING"),
        ({"model_config": {"pooling_mode": "MEDIAN"}}, "pooling: Must be one of"),
        ({"model_content_hash_value": "abc"}, "Must be a SHA-256"),
        ({"total_chunks": 0}, "total_chunks"),
    ],
)
def test_what_cannot_be_served_is_refused_and_leaves_no_model(ml, package, store, fields, reason):
    body = registration(package, **{"total_chunks": 1} | fields)

    assert reason in ml("POST", "/models/_register_meta", body, 400)
    assert store.models.count_documents({}) == 0


def test_a_deploy_waits_for_the_download_and_undeploy_cancels_it(
    ml, package, source, control, worker
):
    source.pages |= {"/allowed/old.zip": "/allowed/m.zip", "/allowed/m.zip": package}
    added = ml(
        "POST", "/models/_upload", registration(package, url=f"{source.url}/allowed/old.zip")
    )
    model, task = f"/models/{added['model_id']}", f"/tasks/{added['task_id']}"
    deploy = "/tasks/" + ml("POST", f"{model}/_load")["task_id"]

    assert [ml("GET", it)["state"] for it in (task, deploy)] == ["CREATED", "RUNNING"]
    assert "DEPLOYING" in ml("DELETE", model, status=400)
    assert "still running" in ml("DELETE", deploy, status=400)
    assert ml("POST", f"{model}/_unload") == {"w1": {"stats": {added["model_id"]: "not_found"}}}
    control()

    assert ml("GET", model)["model_state"] == "UNDEPLOYED"
    assert ml("DELETE", model)["result"] == "deleted"
    assert [ml("GET", it)["state"] for it in (task, deploy)] == ["COMPLETED", "FAILED"]


def test_a_model_deleted_before_its_download_leaves_nothing(ml, package, source, control, store):
    added = ml("POST", "/models/_register", registration(package, url=f"{source.url}/allowed/m"))

    ml("DELETE", f"/models/{added['model_id']}")
    control()

    assert source.asked == []
    assert store.files.count_documents({}) + store.arrivals.count_documents({}) == 0


def test_a_download_whose_control_died_is_handed_to_another(ml, package, source, store, clock):
    source.pages["/allowed/m"] = package
    added = ml("POST", "/models/_register", registration(package, url=f"{source.url}/allowed/m"))
    (first,) = transfers.sweep(store, now=clock())

    def dying_clock():
        if store.arrivals.find_one()["due_at"] > clock():
            raise KeyboardInterrupt
        return clock()

    with pytest.raises(KeyboardInterrupt):
        transfers.receive(store, first.version, dying_clock)
    assert transfers.sweep(store, now=clock()) == []
    (second,) = transfers.sweep(store, now=clock.advance(60))
    transfers.receive(store, second.version, clock)

    assert ml("GET", f"/tasks/{added['task_id']}")["state"] == "COMPLETED"


@pytest.mark.parametrize(
    ("page", "reason"),
    [(b"other bytes", "SHA-256"), (None, "status 404"), ("/private", "is not under a source")],
)
def test_a_failed_download_fails_its_task_and_the_deploy_that_waits(
    ml, package, source, control, page, reason
):
    source.pages |= {"/allowed/m": page, "/private": package}
    body = registration(package, url=f"{source.url}/allowed/m")
    added = ml("POST", "/models/_register?deploy=true", body)

    control()

    task = ml("GET", f"/tasks/{added['task_id']}")
    assert (task["state"], reason in task["error"]) == ("FAILED", True)
    assert ml("GET", f"/models/{added['model_id']}")["model_state"] == "DEPLOY_FAILED"
    assert source.asked == ["/allowed/m"]


def test_a_model_is_registered_by_name_from_only_the_files_that_it_needs(
    ml, folder, source, control, monkeypatch
):
    monkeypatch.setenv("HF_ENDPOINT", f"{source.url}/allowed")
    names = ["model.onnx", "tokenizer.json", "model.py", "model.safetensors"]
    listing = {"siblings": [{"rfilename": name} for name in names]}
    source.pages["/allowed/api/models/acme/tiny"] = json.dumps(listing).encode()
    for name in names[:2]:
        source.pages[f"/allowed/acme/tiny/resolve/main/{name}"] = (folder / name).read_bytes()
    body = {"name": "huggingface/acme/tiny", "model_format": "ONNX", "model_group_id": ""}

    added = ml("POST", "/models/_register", body)
    control()

    document = ml("GET", f"/models/{added['model_id']}")
    assert (document["model_state"], document["algorithm"]) == ("REGISTERED", "TEXT_EMBEDDING")


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://models.test/public/a.zip", True),
        ("https://MODELS.test:443/public/a.zip?signature=1", True),
        ("https://eu.cdn.test/a.zip", True),
        ("http://models.test/public/a.zip", False),
        ("https://models.test:444/public/a.zip", False),
        ("https://models.test/public-not/a.zip", False),
        ("https://models.test/public/%2e%2e/private/a.zip", False),
        ("https://models.test.other.test/public/a.zip", False),
        ("https://other.test@models.test/public/a.zip", False),
        ("https://notcdn.test/a.zip", False),
        ("file:///public/a.zip", False),
    ],
)
def test_only_what_is_under_a_listed_source_is_allowed(url, is_allowed):
    listed = Settings(model_sources="https://models.test/public, https://*.cdn.test")

    if is_allowed:
        sources.check(listed, url)
    with pytest.raises(Invalid, match="CALLBOARD_MODEL_SOURCES"):
        sources.check(Settings() if is_allowed else listed, url)


def test_a_source_that_is_no_web_address_is_refused_at_start_up(monkeypatch):
    monkeypatch.setenv("CALLBOARD_MODEL_SOURCES", "https://a.test, b.test")

    with pytest.raises(Invalid, match="CALLBOARD_MODEL_SOURCES"):
        Settings.from_env()


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ({}, ["red fox", "red", "blue"]),
        ({"size": 1, "from": 1}, ["red"]),
        ({"query": {"match": {"name": "RED"}}}, ["red", "red fox"]),
        ({"query": {"match": {"name": {"query": "red fox", "operator": "and"}}}}, ["red fox"]),
        ({"query": {"term": {"name.keyword": "red"}}}, ["red"]),
        ({"query": {"term": {"model_state": {"value": "REGISTERED"}}}}, ["blue"]),
        ({"query": {"range": {"total_chunks": {"gt": 1}}}}, ["red fox", "red"]),
        ({"sort": [{"name.keyword": "asc"}]}, ["blue", "red", "red fox"]),
        (
            {
                "query": {
                    "bool": {
                        "must_not": {"exists": {"field": "chunk_number"}},
                        "should": [{"terms": {"total_chunks": [1, 3]}}],
                    }
                }
            },
            ["red fox", "blue"],
        ),
    ],
)
def test_a_search_finds_what_it_asks_for(ml, announce, package, clock, body, found):
    for name, chunks in (("red fox", 3), ("red", 2), ("blue", 1)):
        clock.advance(1)
        model = announce(chunks, name=name)
    ml("POST", f"{model}/chunk/0", package)

    hits = ml("POST", "/models/_search", body | {"_source": ["name"]})["hits"]["hits"]

    assert [hit["_source"] for hit in hits] == [{"name": name} for name in found]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            {"query": {"bool": {"must": [{"wildcard": {"name": "a*"}}]}}},
            "'wildcard' is not supported",
        ),
        (
            {"query": {"match": {"name": {"query": "a", "fuzziness": 1}}}},
            "'fuzziness' is not supported",
        ),
        ({"query": {"range": {"created_time": {"gt": "now-1d"}}}}, "only numbers"),
        ({"aggs": {}}, "aggs: Not supported"),
        ({"query": []}, "must be an object"),
        ([], "Invalid input type"),
    ],
)
def test_a_search_that_is_not_supported_is_refused_even_with_nothing_to_find(ml, body, reason):
    assert reason in ml("POST", "/models/_search", body, 400)


def test_a_group_is_made_once_and_deleted_only_when_empty(ml, announce):
    first, again = (ml("POST", "/model_groups/_register", {"name": "g"}) for _ in range(2))
    group = f"/model_groups/{first['model_group_id']}"
    model = announce(model_group_id=first["model_group_id"])

    ml("PUT", model, {"description": "new"})
    assert again == first
    assert ml("GET", model)["description"] == "new"
    assert "Only name" in ml("PUT", model, {"model_config": {}}, 400)
    assert "still holds" in ml("DELETE", group, status=400)
    ml("DELETE", model)
    ml("DELETE", group)
    assert "no model group" in ml("GET", group, status=404)


def test_a_deploy_needs_an_eligible_node(ml, announce, worker):
    model = announce()

    assert "no eligible node" in ml("POST", f"{model}/_deploy", {"node_ids": ["other"]}, 400)
    ml("POST", f"{model}/_deploy", {"node_ids": ["other", "w1"]})

    assert ml("GET", model)["planning_worker_nodes"] == ["w1"]
    assert "Model not ready" in ml("POST", f"{model}/_predict/", {"text_docs": ["a"]}, 400)


def test_a_deploy_may_not_leave_out_a_node_that_holds_the_model(
    ml, announce, package, worker, store
):
    model = announce()
    ml("POST", f"{model}/chunk/0", package)
    ml("POST", f"{model}/_deploy")
    store.workers.insert_one(store.workers.find_one() | {"_id": "w2"})

    assert "leaves out 'w1'" in ml("POST", f"{model}/_deploy", {"node_ids": ["w2"]}, 400)


def test_the_password_is_the_token_and_a_predict_token_only_predicts(app, store, clock):
    tokens.grant(store, "caller", Scope.PREDICT, None, now=clock())

    def post(path, password):
        auth = password and ("anyone", password)
        return app.test_client().post(ML + path, json={"text_docs": ["a"]}, auth=auth)

    passwords = (OPERATOR_TOKEN, "caller", "wrong", None)
    assert [post("/models/m/_predict", it).status_code for it in passwords] == [404, 404, 401, 401]
    assert [post("/models/m/_deploy", it).status_code for it in passwords] == [404, 403, 401, 401]
    cause = {"type": "security_exception", "reason": "the token is not known"}
    assert post("/x", "wrong").json == {"error": {"root_cause": [cause], **cause}, "status": 401}
    assert "no connectors" in post("/connectors/_create", OPERATOR_TOKEN).json["error"]["reason"]
