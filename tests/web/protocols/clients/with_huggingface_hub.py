"""huggingface_hub's `InferenceClient`, given the address of a TEI server."""

import json
import sys

from huggingface_hub import InferenceClient
from huggingface_hub.errors import BadRequestError

given = json.load(sys.stdin)
client = InferenceClient(given["url"] + "/tei/tiny", token=given["token"])

seen = {"vectors": client.feature_extraction(given["texts"], truncate=True).tolist()}
try:
    client.feature_extraction("a", normalize=False)
except BadRequestError as error:
    seen["refusal"] = str(error)
print(json.dumps(seen))
