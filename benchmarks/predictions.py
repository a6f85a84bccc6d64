"""Predictions over HTTP with one replica, beside bare onnxruntime and an empty Flask route."""

import json
import os
import selectors
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import numpy as np
from tokenizers import Tokenizer

from benchmarks import _bare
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
    with _deployed(system, "minilm", hub.PREFIX + _MINILM, _SENTENCE) as load:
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

    with _deployed(system, "sliced", hub.PREFIX + _MINILM, _SENTENCE) as load:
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
        _deployed(system, "no-op", str(source), {}) as load,
        _deployed(system, "watched", str(source), {}) as watched,
        _bare.serving(system) as bare_url,
    ):
        system.client.models.add("watched", source)
        system.client.models.deploy("watched", watch=3600, max_replicas=1)
        system.client.models.wait("watched")
        empty = _Load(f"{bare_url}/empty", system.env["CALLBOARD_TOKEN"], {})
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


class _Load:
    """Clients on raw sockets in one thread, so that they take little of the cores under test."""

    def __init__(self, url: str, token: str, payload: object) -> None:
        parts, body = urlsplit(url), json.dumps(payload)
        self._address = (parts.hostname, parts.port)
        self._request = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            f"Authorization: Bearer {token}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    def rate(self, clients: int, requests: int) -> float:
        return 1000 * requests / timed(lambda: self.run(clients, requests))()

    def run(self, clients: int, requests: int) -> list[float]:
        """The seconds that each request took. A client sends its next on reading a reply."""
        latencies: list[float] = []
        sent_at, replies = {}, {}

        def send(client: socket.socket) -> None:
            sent_at[client], replies[client] = time.perf_counter(), b""
            client.sendall(self._request)

        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            for _ in range(clients):
                client = stack.enter_context(socket.create_connection(self._address))
                selector.register(client, selectors.EVENT_READ, client)
                send(client)
            while len(latencies) < requests:
                ready = selector.select(60)
                assert ready, "no reply in a minute"
                for client in (key.data for key, _ in ready):
                    data = client.recv(65536)
                    assert data, "the server hung up"
                    replies[client] += data
                    if _is_whole(replies[client]):
                        latencies.append(time.perf_counter() - sent_at[client])
                        if len(latencies) + clients <= requests:
                            send(client)
        return latencies


def _is_whole(reply: bytes) -> bool:
    head, blank_line, body = reply.partition(b"\r\n\r\n")
    if not blank_line or len(body) < int(head.partition(b"Content-Length:")[2].split()[0]):
        return False
    assert head.startswith(b"HTTP/1.1 200"), reply
    return True


@contextmanager
def _deployed(system: System, name: str, source: str, payload: object) -> Iterator[_Load]:
    models = system.client.models
    models.add(name, source)
    models.deploy(name)
    assert models.wait(name)["state"] == "DEPLOYED"
    url = f"{system.url}/api/v2/models/{name}/predict"
    yield _Load(url, system.env["CALLBOARD_TOKEN"], payload)
    models.undeploy(name)
