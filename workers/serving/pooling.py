"""From a vector for each token, [texts, tokens, size], to one for each text."""

import numpy as np

from workers.serving.tensors import Array


def pool(mode: str, tokens: Array, mask: Array) -> Array:
    """`mask` is 1 for a text's own tokens and 0 for the padding after them."""
    weights = mask.astype(np.float32)
    pooled: Array
    match mode:
        case "cls":
            pooled = tokens[:, 0]
        case "last_token":
            pooled = tokens[np.arange(len(tokens)), mask.sum(axis=1) - 1]
        case "max":
            pooled = np.where(mask[:, :, None] > 0, tokens, np.float32(-1e9)).max(axis=1)
        case _:
            if mode == "weighted_mean":
                weights *= np.arange(1, mask.shape[1] + 1, dtype=np.float32)
            total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
            summed = (weights[:, None, :] @ tokens)[:, 0]
            pooled = summed / (np.sqrt(total) if mode == "mean_sqrt_len" else total)
    return pooled


def normalized(vectors: Array) -> Array:
    lengths: Array = np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
    return vectors / np.maximum(lengths, np.float32(1e-12))
