"""cohere's `Client` and `ClientV2`."""

import json
import sys

import cohere

given = json.load(sys.stdin)
v1, v2 = (kind(given["token"], base_url=given["url"]) for kind in (cohere.Client, cohere.ClientV2))
asked = {"model": "ranker", "query": "a", "documents": given["documents"], "top_n": 2}
objects = [{"id": id, "title": text} for id, text in zip("abc", given["documents"], strict=True)]
by_title = {"documents": objects, "rank_fields": ["title"]}

seen = {
    "v1": v1.rerank(**asked, return_documents=True).dict(),
    "v2": v2.rerank(**asked, max_tokens_per_doc=4000).dict(),
    "of_objects": v1.rerank(**asked | by_title, return_documents=True).dict(),
    "refusals": [],
}
for client in (v2, cohere.Client("wrong", base_url=given["url"])):
    try:
        client.rerank(**asked | {"model": "none"})
    except (cohere.NotFoundError, cohere.UnauthorizedError) as error:
        seen["refusals"].append(error.body["message"])
print(json.dumps(seen))
