"""MiniLM and a no-op model, beside sentence-transformers and LitServe. It takes about 4 minutes.

Each side computes on one thread, and the servers have one replica of the same ONNX file.
"""

import json
import os
import random
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np
import requests
from tokenizers import Tokenizer

from benchmarks import _peers
from benchmarks._load import Load, deployed
from benchmarks.harness import Figure, interleaved, timed
from callboard.common import archives
from callboard.formats.models import hub, package, probes
from callboard.local.system import System, throwaway
from callboard.processes import ports

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_SENTENCE = "the quick brown fox jumps over the lazy dog today"  # 12 tokens, with the two marks
_NO_OP = "class Model:\n    def predict(self, payload):\n        return payload\n"
_CLIENTS = 16
_PARAGRAPHS = 500
_TURNS = 5
_START_SECONDS = 180


def measure() -> Iterator[Figure]:
    source = hub.PREFIX + _MINILM
    with throwaway() as system:
        system.start_worker("bench")
        system.wait_for_workers("bench")
        folder = system.folder / "minilm"
        with package.pack(source, {}) as packed:
            archives.unpack(packed, folder, package.BOUNDS)
        texts = _paragraphs(Tokenizer.from_file(str(folder / "tokenizer.json")))
        with (
            deployed(system, "fp32", source, None),
            deployed(system, "int8", source, None, quantize="int8"),
        ):
            yield from _in_one_request(system, texts)
            with _litserve(folder) as peer:
                yield from _from_many_clients(system, peer, texts)
        yield from _no_op(system)


def _paragraphs(tokenizer: Tokenizer) -> list[str]:
    """Of 8 to 256 tokens, with a median of 60."""
    tokenizer.no_padding()
    words = [it for it in probes.LONG.split() if it.isascii() and len(tokenizer.encode(it)) == 3]
    chance = random.Random(1)
    lengths = (round(60 * chance.lognormvariate(0, 0.7)) for _ in range(_PARAGRAPHS))
    return [" ".join(chance.choices(words, k=min(max(n, 8), 256) - 2)) for n in lengths]


def _in_one_request(system: System, texts: list[str]) -> Iterator[Figure]:
    def served(name: str, texts: list[str]) -> list[float]:
        return system.client.models.predict(name, texts, timeout=600)["output"][0]

    with _sentence_transformers() as peer:
        sides = {"peer": peer, "fp32": partial(served, "fp32"), "int8": partial(served, "int8")}
        first = {name: embed(texts[:8]) for name, embed in sides.items()}  # which warms them up
        assert np.allclose(first["fp32"], first["peer"], atol=1e-4), "they compute different things"
        trials = {name: timed(partial(embed, texts)) for name, embed in sides.items()}
        times = interleaved(trials, repeats=2, warm_up=0)
    rates = {name: 1000 * len(texts) / milliseconds for name, milliseconds in times.items()}
    name, baseline = f"{len(texts)} paragraphs in one request", "sentence-transformers in process"
    yield Figure(name, rates["fp32"], "a second", rates["peer"], baseline, at_least=2.8)
    yield Figure("the same in int8", rates["int8"], "a second", rates["peer"], baseline, at_least=6)


def _from_many_clients(system: System, peer: str, texts: list[str]) -> Iterator[Figure]:
    urls = {name: f"{system.url}/api/v2/models/{name}/predict" for name in ("fp32", "int8")}
    theirs = requests.post(peer, json={"text": texts[0]}, timeout=60).json()["output"]
    ours = system.client.models.predict("fp32", texts[0])["output"]
    assert np.allclose(ours, theirs, atol=1e-5), "they compute different things"

    def rates(urls: dict[str, str], texts: list[str], count: int, turns: int) -> dict[str, float]:
        payloads = [{"text": text} for text in texts]
        # A peer is sent no token of ours.
        tokens = dict.fromkeys(urls, system.env["CALLBOARD_TOKEN"]) | {"peer": "none"}
        loads = {name: Load(url, tokens[name], *payloads) for name, url in urls.items()}
        trials = {name: partial(load.rate, _CLIENTS, count) for name, load in loads.items()}
        return interleaved(trials, repeats=turns, warm_up=0)

    found = rates({"peer": peer, "fp32": urls["fp32"]}, texts, len(texts) // _TURNS, _TURNS)
    name = f"the paragraphs one by one, {_CLIENTS} clients"
    yield Figure(name, found["fp32"], "a second", found["peer"], "LitServe", at_least=2)

    found = rates({"peer": peer, **urls}, [_SENTENCE], 320, 7)
    name, baseline = f"a 12-token sentence, {_CLIENTS} clients", "LitServe in fp32"
    yield Figure(name, found["fp32"], "a second", found["peer"], baseline, at_least=1.25)
    name = "the same in int8"
    yield Figure(name, found["int8"], "a second", found["peer"], baseline, at_least=2.5)


def _no_op(system: System) -> Iterator[Figure]:
    (source := system.folder / "no_op.py").write_text(_NO_OP)
    with deployed(system, "no-op", str(source), {}) as load, _litserve() as peer:
        assert system.client.models.get("no-op")["second_opinions"]
        loads = {"ours": load, "peer": Load(peer, "none", {})}
        trials = {name: partial(load.rate, _CLIENTS, 1000) for name, load in loads.items()}
        found = interleaved(trials, repeats=7)
    name = f"a no-op model, {_CLIENTS} clients"
    yield Figure(name, found["ours"], "a second", found["peer"], "LitServe", at_least=3.3)


@contextmanager
def _sentence_transformers() -> Iterator[Callable[[list[str]], list[float]]]:
    command, pipe = _peers.command("in_process.py", _MINILM), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=_peers.ENV, text=True) as process:

        def embed(texts: list[str]) -> list[float]:
            print(json.dumps(texts), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield embed


@contextmanager
def _litserve(*folder: object) -> Iterator[str]:
    """Gives the URL of its predictions."""
    with ports.bind("127.0.0.1", 0) as free:
        url, port = ports.url_of(free), free.getsockname()[1]
    command = _peers.command("lit_server.py", port, *folder)
    with ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(command, env=_peers.ENV, stdout=subprocess.DEVNULL, process_group=0)
        )
        stack.callback(_kill_group, server.pid)
        deadline = time.monotonic() + _START_SECONDS
        while not _is_healthy(url):
            assert server.poll() is None, "LitServe has exited"
            assert time.monotonic() < deadline, "LitServe did not start"
            time.sleep(0.2)
        yield f"{url}/predict"


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _is_healthy(url: str) -> bool:
    try:
        return requests.get(f"{url}/health", timeout=5).ok
    except requests.RequestException:
        return False
