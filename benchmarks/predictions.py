"""Predictions over HTTP with one replica, beside bare onnxruntime and an empty Flask route."""

import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from tokenizers import Tokenizer

from benchmarks import _bare
from benchmarks._load import Load, deployed
from benchmarks.harness import Figure, interleaved, timed
from callboard.common.errors import TimedOut
from callboard.formats.models import hub
from callboard.local.system import System, throwaway

_MINILM = "Xenova/all-MiniLM-L6-v2"
_SENTENCE = "the quick brown fox jumps over the lazy dog today"  # 12 tokens, with the two marks
_NO_OP = "class Model:\n    def predict(self, payload):\n        return payload\n"
_CLIENTS = 16


def measure() -> Iterator[Figure]:
    with throwaway() as system:
        system.start_worker("bench")
        system.wait_for_workers("bench")
        yield from _minilm(system)
        yield from _behind_a_large_request(system)
        yield from _no_op(system)


def _minilm(system: System) -> Iterator[Figure]:
    bare = _bare_minilm()
    with deployed(system, "minilm", hub.PREFIX + _MINILM, _SENTENCE) as load:
        vector = system.client.models.predict("minilm", _SENTENCE)["output"]
        assert np.allclose(vector, bare(1), atol=1e-5), "the two sides compute different things"
        # Many short turns, since a shared core's speed drifts by the second.
        latencies = interleaved(
            {
                "bare": lambda: statistics.median(timed(lambda: bare(1))() for _ in range(11)),
                "served": lambda: 1000 * statistics.median(load.run(1, 11)),
            },
            repeats=101,
        )
        rates = interleaved(
            {
                "singly": lambda: 80_000 / timed(lambda: [bare(1) for _ in range(80)])(),
                "served": lambda: load.rate(_CLIENTS, 160),
                "batched": lambda: 160_000 / timed(lambda: [bare(8) for _ in range(20)])(),
            },
            repeats=31,
        )
    one, many, rate = "MiniLM, 1 client, median", f"MiniLM, {_CLIENTS} clients", rates["served"]
    yield Figure(one, latencies["served"], "ms", latencies["bare"], "bare onnxruntime", at_most=1.5)
    yield Figure(many, rate, "a second", rates["singly"], "bare, one at a time", at_least=1.2)
    yield Figure(many, rate, "a second", rates["batched"], "bare, in batches of 8", at_least=0.8)


def _behind_a_large_request(system: System) -> Iterator[Figure]:
    models, long_text = system.client.models, " ".join([_SENTENCE] * 50)  # one slice, of 502 tokens

    def keep_busy() -> None:
        with suppress(TimedOut):
            models.predict("sliced", [long_text] * 1000, timeout=10)

    with deployed(system, "sliced", hub.PREFIX + _MINILM, _SENTENCE) as load:
        one_slice = timed(lambda: models.predict("sliced", long_text))
        slice_ms = statistics.median(one_slice() for _ in range(11))
        waits = []
        with ThreadPoolExecutor(1) as pool:
            large = pool.submit(keep_busy)
            while not large.done():
                waits += load.run(1, 1)
            large.result()
    # By time, not by count: the many quick answers before and after the large request weigh little.
    wait_ms = 1000 * sum(wait * wait for wait in waits) / sum(waits)
    name = "a short query behind 1,000 long texts"
    yield Figure(name, wait_ms, "ms", slice_ms, "one slice", at_most=2)


def _no_op(system: System) -> Iterator[Figure]:
    (source := system.folder / "no_op.py").write_text(_NO_OP)
    with (
        deployed(system, "no-op", str(source), {}) as load,
        deployed(system, "watched", str(source), {}) as watched,
        _bare.serving(system) as bare_url,
    ):
        system.client.models.add("watched", source)
        system.client.models.deploy("watched", watch=3600, max_replicas=1)
        system.client.models.wait("watched")
        empty = Load(f"{bare_url}/empty", system.env["CALLBOARD_TOKEN"], {})
        trials = {
            "served": lambda: load.rate(_CLIENTS, 2000),
            "watched": lambda: watched.rate(_CLIENTS, 2000),
            "empty": lambda: empty.rate(_CLIENTS, 2000),
        }
        rates = interleaved(trials, repeats=15)
    name, baseline = f"a no-op model, {_CLIENTS} clients", "an empty Flask route"
    yield Figure(name, rates["served"], "a second", rates["empty"], baseline, at_least=0.9)
    name, baseline = "the same, watched and autoscaled", "one that is neither"
    yield Figure(name, rates["watched"], "a second", rates["served"], baseline, at_least=0.9)


def _bare_minilm() -> Callable[[int], np.ndarray]:
    """Tokenizes, runs on one thread, pools and normalises a batch of the given size."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    paths = hub.repository(_MINILM).take(["onnx/model.onnx", "tokenizer.json"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(paths["onnx/model.onnx"], options)
    tokenizer = Tokenizer.from_file(str(paths["tokenizer.json"]))
    tokenizer.no_padding()
    assert len(tokenizer.encode(_SENTENCE)) == 12

    def embed(count: int) -> np.ndarray:
        ids = np.array([tokenizer.encode(_SENTENCE).ids for _ in range(count)])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        means = session.run(None, feeds)[0].mean(axis=1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    return embed
