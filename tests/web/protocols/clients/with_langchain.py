"""LangChain's `OpenAIEmbeddings`, which sends token ids unless told otherwise."""

import json
import sys

import openai
import tiktoken
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings

# tiktoken would download OpenAI's vocabulary. Here each byte is a token.
tiktoken.registry.ENCODINGS["cl100k_base"] = tiktoken.Encoding(
    "bytes", pat_str=".+", mergeable_ranks={bytes([n]): n for n in range(256)}, special_tokens={}
)

given = json.load(sys.stdin)
usual = {"model": "tiny", "base_url": given["url"] + "/v1", "api_key": given["token"]}
embeddings = OpenAIEmbeddings(**usual, check_embedding_ctx_length=False)
store = InMemoryVectorStore.from_texts(given["texts"], embeddings)
seen = {
    "vectors": embeddings.embed_documents(given["texts"]),
    "nearest": store.similarity_search(given["texts"][1], k=1)[0].page_content,
}
try:
    OpenAIEmbeddings(**usual).embed_documents(given["texts"])
except openai.BadRequestError as error:
    seen["refusal"] = error.message
print(json.dumps(seen))
