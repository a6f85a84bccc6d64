"""What a model's version needs of a worker, beyond what the last release's workers can do.

Each runtime and each key of `ModelSpec` that came later is also an ability. A worker states those
of its own release, and a version is placed only on workers that have all that it uses. So a new
key needs nothing here, as long as a spec has it only when it is used.
"""

from collections.abc import Container, Iterable
from typing import cast

from callboard.protocol.model_specs import ModelSpec

ONNX_ON_CUDA = "model-onnxruntime-gpu"

_PREFIX = "model-"
_RELEASED_RUNTIMES = {"embedding", "cross-encoder", "onnx", "python"}
_RELEASED_KEYS = {
    *("runtime", "memory_bytes", "max_batch", "threads", "file", "max_length", "pooling"),
    *("normalize", "query_prefix", "passage_prefix", "root", "tokenizer"),
}
# A version also runs well on a worker that lacks these.
_DISPENSABLE_KEYS = {"memory_limit", "notes"}


def stated(runtimes: Iterable[str], *, onnx_on_cuda: bool = False) -> set[str]:
    """By a worker of this release, which has these runtimes."""
    installed = {ONNX_ON_CUDA} if onnx_on_cuda else set()
    return _of_keys(ModelSpec.__annotations__) | _of_runtimes(runtimes) | installed


def among(abilities: Iterable[str]) -> set[str]:
    """Those of a worker's abilities that are for models, and so are no part of its pool."""
    return {ability for ability in abilities if ability.startswith(_PREFIX)}


def needs(spec: ModelSpec) -> set[str]:
    runtimes = [spec["runtime"]] if "runtime" in spec else []
    installed = {ONNX_ON_CUDA} if spec.get("gpus") and "file" in spec else set()
    return _of_keys(spec.keys() - _DISPENSABLE_KEYS) | _of_runtimes(runtimes) | installed


def spec_for(abilities: Container[str], spec: ModelSpec) -> ModelSpec:
    """Without the keys that such a worker would raise on."""
    unknown = {key for key in _DISPENSABLE_KEYS if _ability(key) not in abilities}
    return cast(ModelSpec, {key: value for key, value in spec.items() if key not in unknown})


def _of_keys(keys: Iterable[str]) -> set[str]:
    return {_ability(key) for key in keys if key not in _RELEASED_KEYS}


def _of_runtimes(runtimes: Iterable[str]) -> set[str]:
    return {_ability(f"runtime-{name}") for name in runtimes if name not in _RELEASED_RUNTIMES}


def _ability(name: str) -> str:
    return _PREFIX + name.replace("_", "-")
