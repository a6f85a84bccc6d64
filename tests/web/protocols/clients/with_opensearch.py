"""opensearch-py's `plugins.ml`. Like its neighbours, it reads JSON and prints what it saw."""

import json
import sys
import time

from opensearchpy import NotFoundError, OpenSearch, RequestError

given = json.load(sys.stdin)
ml = OpenSearch(given["url"], http_auth=("admin", given["token"]), http_compress=True).plugins.ml
seen = {}


def ended(task_id):
    for _ in range(1200):
        if (task := ml.get_task(task_id=task_id))["state"] not in ("CREATED", "RUNNING"):
            break
        time.sleep(0.05)
    return task


def refusal(call, **arguments):
    try:
        call(**arguments)
    except (RequestError, NotFoundError) as error:
        return [error.status_code, error.error]


group = ml.register_model_group(body={"name": "plugins.ml"})["model_group_id"]
added = ml.register_model(body=given["embedding"] | {"model_group_id": group})
model = seen["model"] = ended(added["task_id"])["model_id"]
seen["deploy"] = ended(ml.deploy_model(model_id=model)["task_id"])
seen["document"] = ml.get_model(model_id=model)
body = {"text_docs": given["texts"], "return_bytes": True}
seen["embedded"] = ml.predict(algorithm_name="text_embedding", model_id=model, body=body)
seen["found"] = ml.search_models(body={"query": {"term": {"model_group_id": group}}})
for _ in range(600):
    seen["profile"] = ml.get_profile_models(model_id=model)
    if "predict_request_stats" in seen["profile"]["nodes"]["w1"]["models"][model]:
        break
    time.sleep(0.05)
seen["stats"] = ml.get_stats(node_id="w1")
seen["delete_in_use"] = refusal(ml.delete_model, model_id=model)
seen["undeployed"] = ml.undeploy_model(model_id=model)
ml.delete_model(model_id=model)
seen["get_deleted"] = refusal(ml.get_model, model_id=model)

ranker = ml.upload_model(body=given["ranker"])["model_id"]
ended(ml.load_model(model_id=ranker)["task_id"])
body = {"query_text": "today", "text_docs": ["b c", "a"]}
seen["ranked"] = ml.predict_model(model_id=ranker, body=body)
ml.unload_model(model_id=ranker)
ml.delete_model(model_id=ranker)

print(json.dumps(seen))
