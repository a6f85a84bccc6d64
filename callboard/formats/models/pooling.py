"""From a vector for each token, [texts, tokens, size], to one for each text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def output_to_pool(names: list[str], mode: str) -> str:
    """Without pooling, the graph's own pooled output: by its usual name, or else its second."""
    if mode != "none":
        return names[0]
    return "sentence_embedding" if "sentence_embedding" in names else names[:2][-1]


def pool(mode: str, tokens: Array, mask: Array) -> Array:
    """`mask` is 1 for a text's own tokens and 0 for the padding after them or a prompt before."""
    weights = mask.astype(np.float32)
    match mode:
        case "cls":
            pooled = tokens[np.arange(len(tokens)), mask.argmax(axis=1)]
        case "last_token":
            pooled = tokens[np.arange(len(tokens)), -1 - mask[:, ::-1].argmax(axis=1)]
        case "max":
            pooled = np.where(mask[:, :, None] > 0, tokens, np.float32(-1e9)).max(axis=1)
        case _:
            if mode == "weighted_mean":
                weights *= np.arange(1, mask.shape[1] + 1, dtype=np.float32)
            total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
            summed = (weights[:, None, :] @ tokens)[:, 0]
            pooled = summed / (np.sqrt(total) if mode == "mean_sqrt_len" else total)
    return np.asarray(pooled)


def normalized(vectors: Array) -> Array:
    lengths: Array = np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
    return vectors / np.maximum(lengths, np.float32(1e-12))
