"""opensearch-py-ml's `MLCommonClient`."""

import json
import sys

from opensearch_py_ml.ml_commons import MLCommonClient
from opensearchpy import OpenSearch

given = json.load(sys.stdin)
client = MLCommonClient(OpenSearch(given["url"], http_auth=("admin", given["token"])))

client.model_access_control.register_model_group("py-ml")
group = client.model_access_control.get_model_group_id_by_name("py-ml")
model = client.register_model(given["zip"], given["config"], group, deploy_model=False)
seen = {
    "registered": client.get_model_info(model)["model_state"],
    "deploy": client.deploy_model(model),
    "embedded": client.generate_embedding(model, given["texts"]),
    "tasks": client.search_task({"query": {"term": {"model_id": model}}}),
    "profile": client.get_profile("model"),
    "undeployed": client.undeploy_model(model),
    "deleted": client.delete_model(model),
    "group_deleted": client.model_access_control.delete_model_group(group),
}
print(json.dumps(seen | {"model": model}))
