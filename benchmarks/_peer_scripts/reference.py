"""Reads texts and models as JSON, and prints what each model's own library gives for them."""

import json
import sys

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import pipeline


def answers(repo: str, runtime: str, query: str, texts: list[str]) -> list:
    if runtime == "embedding":
        return SentenceTransformer(repo, device="cpu").encode(texts).tolist()
    if runtime == "cross-encoder":
        return CrossEncoder(repo, device="cpu").predict([(query, text) for text in texts]).tolist()
    classify = pipeline(runtime, repo, device="cpu")
    if runtime == "text-classification":
        return classify(texts, top_k=None, truncation=True)
    # The pipeline cuts a text only if the tokenizer states a limit, and this one's name is old.
    classify.tokenizer.model_max_length = classify.model.config.max_position_embeddings
    return [classify(text, aggregation_strategy="simple") for text in texts]


if __name__ == "__main__":
    job = json.load(sys.stdin)
    with torch.no_grad():
        found = {
            repo: answers(repo, runtime, job["query"], job["texts"])
            for repo, runtime in job["models"].items()
        }
    json.dump(found, sys.stdout, default=float)
