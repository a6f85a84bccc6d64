"""What a text model's settings files say, as transformers and sentence-transformers write them."""

import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.model_specs import ModelOptions, ModelSpec

CONFIG_FILE = "config.json"
MODULES_FILE = "modules.json"
SENTENCE_BERT_FILE = "sentence_bert_config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
RECORD_FILE = "callboard.json"  # what `model add` did to the files, and what it found
POOLED_OUTPUT = "sentence_embedding"

_TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len",
    "pooling_mode_weightedmean_tokens": "weighted_mean",
    "pooling_mode_lasttoken": "last_token",
}
_POOLING_NAMES = {"weightedmean": "weighted_mean", "lasttoken": "last_token"}
_POSITIONS_START_AT_TWO = ("roberta", "xlm-roberta", "camembert", "mpnet")
_PASSAGE_PROMPTS = ("document", "passage", "corpus")


class Module(NamedTuple):
    """A step of a sentence-transformers model."""

    type: str  # a class, with its package
    folder: str

    @property
    def name(self) -> str:
        return self.type.rpartition(".")[2]


class TextSettings:
    def __init__(self, read: Callable[[str], Any]) -> None:
        """`read` gives a file's JSON, or `None` if it is not there."""
        self._read = read

    def file(self, name: str) -> Json:
        found = self._read(name)
        return found if isinstance(found, dict) else {}

    @property
    def config(self) -> Json:
        return self.file(CONFIG_FILE)

    @property
    def modules(self) -> list[Module] | None:
        if not isinstance(listed := self._read(MODULES_FILE), list):
            return None
        steps = (step for step in listed if isinstance(step, dict))
        return [Module(str(step.get("type")), str(step.get("path") or "")) for step in steps]

    @property
    def pooling_file(self) -> str:
        folders = (it.folder for it in self.modules or [] if it.name == "Pooling" and it.folder)
        return posixpath.join(next(folders, "1_Pooling"), CONFIG_FILE)

    @property
    def names(self) -> list[str]:
        """Of every file that may be read."""
        usual = [CONFIG_FILE, _TOKENIZER_CONFIG_FILE, SENTENCE_BERT_FILE, PROMPTS_FILE]
        return [*usual, MODULES_FILE, self.pooling_file, RECORD_FILE]


def of_tokens(settings: TextSettings) -> ModelSpec:
    """How a text becomes tokens. A key that older workers lack is there only if it matters."""
    spec: ModelSpec = {"max_length": max_length(settings)}
    if settings.file(_TOKENIZER_CONFIG_FILE).get("truncation_side") == "left":
        spec["truncation_side"] = "left"
    if settings.file(SENTENCE_BERT_FILE).get("do_lower_case"):
        spec["lowercase"] = True
    if settings.file(RECORD_FILE).get("quantize") == "int8":
        spec["quantize"] = "int8"
    return spec


def needs_pooled_output(spec: ModelSpec, options: ModelOptions) -> bool:
    """Whether the files ask for steps after the transformer that only the graph can take."""
    return spec.get("pooling") == "none" and "pooling" not in options


def notes(settings: TextSettings, length: int | None) -> list[str]:
    """Each is `topic: sentence`."""
    found, base = recorded_notes(settings), settings.file(RECORD_FILE).get("base")
    if isinstance(base, dict) and (own := _length(base.get("max_length"))) and own != length:
        found.append(
            f"warning: it was made from {base.get('name')}, which reads {own} tokens, so long "
            f"texts get other vectors than there; --max-length {own} gives the same"
        )
    return [note[: limits.TEXT_LENGTH] for note in found]


def recorded_notes(settings: TextSettings) -> list[str]:
    notes = settings.file(RECORD_FILE).get("notes")
    return [str(note) for note in notes] if isinstance(notes, list) else []


def max_length(settings: TextSettings) -> int | None:
    """`None` leaves it to the tokenizer's own file."""
    config, tokenizer = settings.config, settings.file(_TOKENIZER_CONFIG_FILE)
    positions = _length(config.get("max_position_embeddings"))
    if positions and config.get("model_type") in _POSITIONS_START_AT_TWO:
        positions -= 2
    stated = (
        _length(settings.file(SENTENCE_BERT_FILE).get("max_seq_length"))
        or _length(tokenizer.get("model_max_length"))
        or _length(tokenizer.get("max_len"))
    )
    return min((n for n in (stated, positions) if n and n > 0), default=None)


def _length(given: object) -> int | None:
    return given if isinstance(given, int) and 0 < given <= limits.TEXT_TOKENS else None


def of_embedding(settings: TextSettings, what: str) -> ModelSpec:
    if (kind := settings.file(PROMPTS_FILE).get("model_type")) not in (None, "SentenceTransformer"):
        raise Invalid(f"{what} is a {quoted(str(kind))}, which gives no dense vector for a text")
    spec = _pooling(settings) | _prompts(settings.file(PROMPTS_FILE), what)
    if settings.file(settings.pooling_file).get("include_prompt") is False:
        spec["skip_prompt"] = True
    return spec


def _pooling(settings: TextSettings) -> ModelSpec:
    if settings.file(RECORD_FILE).get("pooled_by_graph"):
        return {"pooling": "none", "normalize": False}
    steps = [module.name for module in settings.modules or []]
    modes = _pooling_modes(settings.file(settings.pooling_file))
    is_cut = settings.file(PROMPTS_FILE).get("truncate_dim")
    # Layers after the pooling, and joined poolings, can only come from the graph's own output.
    is_plain = (
        set(steps) <= {"Transformer", "Pooling", "Normalize"}
        and len(modes) == 1
        and modes[0] in _POOLING_FLAGS.values()
        and not is_cut
    )
    if not is_plain:
        return {"pooling": "none", "normalize": steps[-1:] == ["Normalize"] and not is_cut}
    return {"pooling": modes[0], "normalize": settings.modules is None or "Normalize" in steps}


def _pooling_modes(config: Json) -> list[str]:
    if named := config.get("pooling_mode"):
        names = (str(it).removesuffix("_tokens") for it in _listed(named))
        return [_POOLING_NAMES.get(name, name) for name in names]
    return [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)] or ["mean"]


def _listed(given: object) -> list[object]:
    return given if isinstance(given, list) else [given]


def _prompts(config: Json, what: str) -> ModelSpec:
    given = config.get("prompts") or {}
    if not isinstance(given, dict) or not all(isinstance(it, str | None) for it in given.values()):
        raise Invalid(f"the prompts in {PROMPTS_FILE} of {what} must be texts, by name")
    prompts = {name: prompt or "" for name, prompt in given.items()}
    query = prompts.get("query", "")
    passage = next(filter(None, map(prompts.get, _PASSAGE_PROMPTS)), "")
    spec: ModelSpec = {"query_prefix": query, "passage_prefix": passage}
    implied = {"query": query, "passage": passage, "document": passage}
    if others := {name: prompt for name, prompt in prompts.items() if implied.get(name) != prompt}:
        spec["prompts"] = others
    if (default := config.get("default_prompt_name")) is not None:
        if (prompt := (implied | prompts).get(str(default))) is None:
            raise Invalid(f"{what} has no prompt {quoted(str(default))}, which is its default")
        if prompt:
            spec["default_prefix"] = prompt
    return spec
