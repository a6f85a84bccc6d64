"""openai, which asks for base64 unless told otherwise."""

import json
import sys

import openai

given = json.load(sys.stdin)
client = openai.OpenAI(base_url=given["url"] + "/v1", api_key=given["token"])
embeddings = client.embeddings

several = embeddings.create(model="tiny", input=given["texts"])
one = embeddings.create(model="tiny", input=given["texts"][0], encoding_format="float")
seen = {
    "vectors": [item.embedding for item in several.data],
    "one": one.data[0].embedding,
    "tokens": one.usage.prompt_tokens,
    "listed": [model.id for model in client.models.list()],
    "retrieved": client.models.retrieve("plain").to_dict(),
    "of_python": embeddings.create(model="plain", input="abc").data[0].embedding,
}
try:
    embeddings.create(model="none", input="a")
except openai.NotFoundError as error:
    seen["refusal"] = error.code
print(json.dumps(seen))
