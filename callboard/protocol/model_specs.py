"""A model's spec: how to run one version. It is stored with the version, and sent to workers."""

from typing import TypedDict


class ModelOptions(TypedDict, total=False):
    """What may be said about a version when it is added. Its files decide the rest."""

    runtime: str  # a `layout.Runtime`, or one that a later release has
    memory_bytes: int  # what one replica needs, and may use
    max_batch: int  # the most requests that run as one
    threads: int  # for each replica
    gpus: int  # for each replica; a spec has it only if that is any
    # For every runtime but `python`:
    file: str  # the ONNX file
    # For text models:
    quantize: str  # `int8`, if the graph's weights were rounded to that
    max_length: int | None  # in tokens; `None` leaves it to the tokenizer's own file
    # For embeddings:
    pooling: str  # how tokens become one vector
    normalize: bool  # scale each vector to length 1
    query_prefix: str  # put before texts of the kind `query`
    passage_prefix: str  # put before texts of the kind `passage`


class ModelSpec(ModelOptions, total=False):
    """It has every field that is for its runtime, or none while the version's zip is awaited."""

    root: str  # the model's folder in the zip, from which `file` and `tokenizer` are named
    tokenizer: str  # the tokenizer's file, for text models
    # Only where they are used, since `model_abilities` makes each a need:
    env: list[str]  # the names of its variables; the values are kept apart
    memory_limit: int  # bytes, if its memory was declared
    notes: list[str]  # for people: how it was converted, and what to beware of
    config: str  # a classifier's `config.json`, which names its labels
    truncation_side: str  # `left`, if a long text keeps its end
    lowercase: bool  # lower-case each text before the tokenizer sees it
    default_prefix: str  # put before texts of no kind
    prompts: dict[str, str]  # prefixes by name, beside those of the two kinds
    skip_prompt: bool  # leave the prefix's tokens out of the pooling
    requirements: bool  # a Python model's `requirements.txt` names packages
    mlflow: bool  # a Python model is MLflow's pyfunc
