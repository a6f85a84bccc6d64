"""The calls of OpenSearch's tutorial of pretrained models, in order, sent by opensearch-py."""

import json
import sys
import time
import warnings

from opensearchpy import OpenSearch

given = json.load(sys.stdin)
client = OpenSearch(given["url"], http_auth=("admin", given["token"]))
seen = {"tasks": []}


def ml(method, path, body=None):
    return client.transport.perform_request(method, f"/_plugins/_ml/{path}", body=body)


def awaited(reply):
    for _ in range(1200):
        if (task := ml("GET", f"tasks/{reply['task_id']}"))["state"] not in ("CREATED", "RUNNING"):
            break
        time.sleep(0.05)
    seen["tasks"].append([task["task_type"], task.get("error") or task["state"]])
    return task["model_id"]


def deployed(name):
    body = {"name": name, "version": "1.0.2", "model_group_id": group}
    model = awaited(ml("POST", "models/_register", body | {"model_format": "TORCH_SCRIPT"}))
    return awaited(ml("POST", f"models/{model}/_deploy"))


settings = {
    "only_run_on_ml_node": "false",
    "model_access_control_enabled": "true",
    "native_memory_threshold": "99",
}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    body = {"persistent": {"plugins": {"ml_commons": settings}}}
    seen["settings"] = client.cluster.put_settings(body=body)
seen["warnings"] = [str(warning.message) for warning in caught]
body = {"name": "local_model_group", "description": "For local models"}
group = ml("POST", "model_groups/_register", body)["model_group_id"]

embedder = deployed("huggingface/sentence-transformers/msmarco-distilbert-base-tas-b")
body = {"text_docs": given["texts"], "return_number": True}
body["target_response"] = ["sentence_embedding"]
seen["embedded"] = ml("POST", f"_predict/text_embedding/{embedder}", body)

ranker = deployed("huggingface/cross-encoders/ms-marco-MiniLM-L-6-v2")
body = {"query_text": "today", "text_docs": ["b c", "a"]}
seen["ranked"] = ml("POST", f"models/{ranker}/_predict", body)

ml("POST", "models/_undeploy", {"model_ids": [embedder, ranker]})
print(json.dumps(seen))
