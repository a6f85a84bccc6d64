"""Six well-known models, added by name with no option, beside their own libraries.

The first run downloads 1.5 GB of weights, installs PyTorch and converts them, which takes minutes.
"""

import json
import math
import subprocess
from collections.abc import Iterator

import numpy as np

from benchmarks import _peers
from benchmarks.harness import Figure
from callboard.formats.models import hub
from callboard.local.system import throwaway

_MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "embedding",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "embedding",
    "intfloat/e5-small-v2": "embedding",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "cross-encoder",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "text-classification",
    "dslim/bert-base-NER": "token-classification",
}
_QUERY = "Who works in Berlin?"
_TEXTS = [
    "Wolfgang works for Deutsche Bahn in Berlin, and loves it.",
    "",
    " ".join(f"On day {n}, Amara Nwosu flew from Nairobi to a dull meeting." for n in range(60)),
    "Die Straße zum Hauptbahnhof in Köln war völlig überfüllt.",
    "東京は日本の首都です。",
    "Η Αθήνα είναι η πρωτεύουσα της Ελλάδας.",  # noqa: RUF001
    "  Spaces,\ta tab and \N{GRINNING FACE}\n",
]


def measure() -> Iterator[Figure]:
    job = json.dumps({"models": _MODELS, "query": _QUERY, "texts": _TEXTS}).encode()
    printed = subprocess.check_output(_peers.command("reference.py"), input=job, env=_peers.ENV)
    expected = json.loads(printed)
    with throwaway() as system:
        system.start_worker("bench")
        system.wait_for_workers("bench")
        models = system.client.models
        for repo, runtime in _MODELS.items():
            name = repo.partition("/")[2]
            assert models.add(name, hub.PREFIX + repo)["runtime"] == runtime
            models.deploy(name)
            models.wait(name)
            payload = {"query": _QUERY, "texts": _TEXTS} if runtime == "cross-encoder" else _TEXTS
            answer = models.predict(name, payload, timeout=120)
            assert answer["truncated"] == [2], "the long text, and no other, must be cut"
            furthest = max(map(_distance, answer["output"], expected[repo]))
            yield Figure(
                f"{name}, furthest from its library", 1e6 * furthest, "millionths", at_most=100
            )
            models.delete(name, force=True)


def _distance(ours: object, theirs: object) -> float:
    """For one text. Labels and entities must be the same, and only their scores may differ."""
    if isinstance(ours, list) and not all(isinstance(item, float) for item in ours or [None]):
        keys = ("label", "entity_group", "start", "end")
        if [[*map(it.get, keys)] for it in ours] != [[*map(it.get, keys)] for it in theirs]:
            return math.inf
        ours, theirs = ([item["score"] for item in side] for side in (ours, theirs))
    return float(np.abs(np.subtract(ours, theirs)).max(initial=0))
