"""How a text model is run, in words: what was read from its files, or given as an option."""

from collections.abc import Mapping
from typing import Any

_POOLED_BY_GRAPH = "the graph's own"


def settings(spec: Mapping[str, Any]) -> dict[str, str]:
    """Empty for a model that takes no text."""
    if "tokenizer" not in spec:
        return {}
    length = spec["max_length"]
    limit = f"{length} tokens" if length else "the tokenizer's own, or else 512 tokens"
    found = {"max_length": limit + (", from the end" if "truncation_side" in spec else "")}
    if "pooling" in spec:
        steps = [
            _POOLED_BY_GRAPH if spec["pooling"] == "none" else spec["pooling"],
            spec.get("skip_prompt") and "without the prompt",
            spec["normalize"] and "normalized",
        ]
        found["pooling"] = ", ".join(filter(None, steps))
    if spec.get("lowercase"):
        found["lowercase"] = "yes"
    prompts = {kind: spec.get(f"{kind}_prefix") for kind in ("default", "query", "passage")}
    prompts |= spec.get("prompts", {})
    if named := [f"{name} {prompt!r}" for name, prompt in prompts.items() if prompt]:
        found["prompts"] = ", ".join(named)
    for note in spec.get("notes", []):
        topic, _, said = note.partition(": ")
        found.setdefault(topic, said)
    return found
