"""Model packages: one zip for each version, and the spec that says how to run it."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from marshmallow import Schema, fields
from marshmallow.validate import OneOf, Range

from callboard.common import archives, limits, schemas
from callboard.common.errors import Invalid, TooLarge
from callboard.common.schemas import about
from callboard.common.text import quoted
from callboard.formats.models import building, conversion, hub, layout, python_models, text_settings
from callboard.formats.models.conversion import BuildContext
from callboard.formats.models.layout import Runtime
from callboard.formats.models.repository import Files, Repository, parse_json
from callboard.formats.models.text_settings import POOLED_OUTPUT
from callboard.processes.programs import cache_folder
from callboard.protocol.model_specs import ModelOptions, ModelSpec
from callboard.protocol.stages import parse_size

BOUNDS = archives.Bounds(limits.MODEL_UNPACKED_BYTES, limits.MODEL_ENTRIES)
POOLINGS = ("mean", "mean_sqrt_len", "max", "weighted_mean", "cls", "last_token", "none")

_NOT_THE_MODELS = (".git", ".venv", ".cache", "__pycache__")
_PROCESS_BYTES = {Runtime.PYTHON: 32 * limits.MIB}
_ONNX_PROCESS_BYTES = 64 * limits.MIB
_LOADED_PER_STORED_BYTE = 1.5
_DEFAULT_BATCH = 32
_PREFIXES = ("query_prefix", "passage_prefix")
_EMBEDDING_OPTIONS = {"pooling", "normalize", *_PREFIXES}
_OPTIONS_NOT_FOR = {
    Runtime.EMBEDDING: set(),
    Runtime.CROSS_ENCODER: _EMBEDDING_OPTIONS,
    Runtime.TEXT_CLASSIFICATION: _EMBEDDING_OPTIONS,
    Runtime.TOKEN_CLASSIFICATION: _EMBEDDING_OPTIONS,
    Runtime.ONNX: {*_EMBEDDING_OPTIONS, "max_length", "quantize"},
    Runtime.PYTHON: {*_EMBEDDING_OPTIONS, "max_length", "quantize", "file"},
}


class OptionsSchema(Schema):
    """What may be said about a model when it is added. All else is read from its files."""

    runtime = fields.String(validate=OneOf(list(map(str, Runtime))), metadata=about("Its kind."))
    file = schemas.Text(metadata=about("The ONNX file, where there are several."))
    pooling = fields.String(
        validate=OneOf(POOLINGS), metadata=about("How tokens become one vector.")
    )
    normalize = fields.Boolean(metadata=about("Scale each vector to length 1."))
    max_length = fields.Integer(
        validate=Range(4, limits.TEXT_TOKENS), metadata=about("Texts are cut to this many tokens.")
    )
    query_prefix = schemas.Text(metadata=about("Put before texts of the kind `query`."))
    passage_prefix = schemas.Text(metadata=about("Put before texts of the kind `passage`."))
    quantize = fields.String(
        validate=OneOf(["int8"]), metadata=about("Done by the client, before the upload.")
    )
    max_batch = fields.Integer(
        validate=Range(1, limits.PREDICT_BATCH), metadata=about("The most requests run as one.")
    )
    threads = fields.Integer(validate=Range(1, 256), metadata=about("Threads for each replica."))
    gpus = fields.Integer(validate=Range(0, limits.GPUS), metadata=about("For each replica."))
    memory_bytes = fields.Integer(
        validate=Range(0, 1 << 50), metadata=about("What one replica needs, and may use.")
    )


@contextmanager
def pack(
    source: str, given: Mapping[str, object], *, trust_remote_code: bool = False
) -> Iterator[Path]:
    """The zip to upload for a file, folder, zip or `hf:OWNER/REPO`, until the block ends."""
    options = checked_options(given)
    with tempfile.TemporaryDirectory(prefix="callboard-model-") as scratch:
        package = Path(scratch, "model.zip")
        cache = cache_folder() / "converted"
        context = BuildContext(Path(scratch), cache, trust_remote_code=trust_remote_code)
        try:
            found = _gather(source, options, context)
            if isinstance(found, Path):
                package = found
            else:
                _check_size(sum(path.stat().st_size for path in found.values()), source)
                with package.open("wb") as out:
                    archives.zip_files(found, out, compress=False)  # weights barely shrink
            _check_size(package.stat().st_size, source)
            with package.open("rb") as packed:
                inspect(packed, options, quoted(source))
        except OSError as error:
            cause = error.strerror or error
            raise Invalid(f"can't pack {quoted(str(error.filename or source))}: {cause}") from None
        yield package


def _gather(source: str, options: ModelOptions, context: BuildContext) -> Path | Files:
    """A package that is ready as it is, or the files to put in one."""
    if source.startswith(hub.PREFIX):
        repository = hub.repository(source.removeprefix(hub.PREFIX))
        # A stranger's code runs only if asked.
        if options.get("runtime") != Runtime.PYTHON:
            repository = repository.without_code(but_for_conversion=context.trust_remote_code)
        return building.build(repository, options, context)
    path, what = Path(source).expanduser(), quoted(source)
    if path.is_dir():
        files = archives.files_in(path, _NOT_THE_MODELS)
    elif not path.exists():
        raise Invalid(f"there is no file or folder {what}")
    elif path.suffix == ".py":
        files = {layout.PYTHON_FILE: path}
    elif path.suffix.lower() == ".onnx":
        files = building.with_weights(path)
    else:
        return from_archive(path, options, context, what)
    return building.build(Repository.of(what, files), options, context)


def from_archive(
    path: Path, options: ModelOptions, context: BuildContext, what: str
) -> Path | Files:
    """The archive itself, unless its model must first be converted or quantized."""
    with archives.open_archive(path, BOUNDS, what) as archive:
        root = layout.root_of(archive.files)
        names = [name.removeprefix(root) for name in archive.files]
        must_convert = not layout.graphs_in(names) and conversion.is_possible(names)
        if layout.is_python(names, options) or not (must_convert or "quantize" in options):
            return path
        archive.unpack(folder := context.new_folder())
    return building.build(Repository.of(what, archives.files_in(folder)), options, context)


def _check_size(size: int, source: str) -> None:
    if size > limits.MODEL_BYTES:
        raise TooLarge(
            f"{quoted(source)} takes {limits.spell_bytes(size)}; "
            f"a model's limit is {limits.spell_bytes(limits.MODEL_BYTES)}"
        )


def checked_options(
    options: Mapping[str, object], unknown: Literal["raise", "exclude"] = "raise"
) -> ModelOptions:
    """An option that is `None` counts as not given."""
    given = {name: value for name, value in options.items() if value is not None}
    checked: ModelOptions = schemas.load(OptionsSchema(unknown=unknown), given)
    return checked


def parse_memory(text: str) -> int:
    try:
        return checked_options({"memory_bytes": parse_size(text)})["memory_bytes"]
    except ValueError as error:
        raise Invalid(f"memory: {error}") from None


def inspect(
    package: IO[bytes], options: ModelOptions, what: str = "the model's package"
) -> ModelSpec:
    """The spec of a seekable zip. It reads the settings files, and leaves the rest to a replica."""
    options = checked_options(options)
    with archives.open_archive(package, BOUNDS, what) as archive:
        root = layout.root_of(archive.files)
        sizes = {name.removeprefix(root): file.size for name, file in archive.files.items()}

        def read(name: str) -> Any:
            if name not in sizes:
                return None
            return parse_json(archive.read(root + name, limits.MODEL_CONFIG_BYTES), name, what)

        def read_bytes(name: str) -> bytes:
            return archive.read(root + name, limits.MODEL_CONFIG_BYTES)

        spec = layout.recognise(sizes, read, options, what)
        runtime = Runtime(spec["runtime"])
        if misplaced := sorted(_OPTIONS_NOT_FOR[runtime] & set(options)):
            raise Invalid(
                f"the option '{misplaced[0]}' is not for a model of the runtime '{runtime}'"
            )
        if runtime is Runtime.PYTHON:
            spec |= python_models.recognise(sizes, read_bytes, what)
        if "tokenizer" in spec:
            _check_honoured(spec, options, archive.chunks(root + spec["file"]), what)
            settings = layout.settings_of(spec["file"], sizes, read)
            if notes := text_settings.notes(settings, (spec | options)["max_length"]):
                spec["notes"] = notes
    stored = sum(sizes[name] for name in layout.loaded(sizes, spec))
    process = _PROCESS_BYTES.get(runtime, _ONNX_PROCESS_BYTES)
    defaults: ModelSpec = {
        "memory_bytes": process + int(stored * _LOADED_PER_STORED_BYTE),
        # Only its author knows whether a graph keeps the rows of its inputs apart.
        "max_batch": 1 if runtime == Runtime.ONNX else _DEFAULT_BATCH,
        "threads": 1,
    }
    options.pop("file", None)  # the spec has its full name
    return {**with_options(defaults | spec, options), "runtime": str(runtime), "root": root}


def _check_honoured(
    spec: ModelSpec, options: ModelOptions, graph: Iterable[bytes], what: str
) -> None:
    if "quantize" in options and "quantize" not in spec:
        raise Invalid("'quantize' is done before the upload, by the command or the Python client")
    if text_settings.needs_pooled_output(spec, options):
        from callboard.formats.models import graphs

        if POOLED_OUTPUT not in graphs.outputs(b"".join(graph)):
            raise Invalid(
                f"the settings of {what} ask for more than a plain pooling, such as a dense "
                f"layer, and its graph has no output '{POOLED_OUTPUT}'; add it with its "
                "safetensors, or name the 'pooling' to use instead"
            )
    run = spec | options
    has_prompt = any(run.get(key) for key in (*_PREFIXES, "default_prefix", "prompts"))
    if run.get("skip_prompt") and run["pooling"] == "none" and has_prompt:
        raise Invalid(f"{what} leaves prompts out of its pooling, which its graph can't do")


def with_options(spec: ModelSpec, options: ModelOptions) -> ModelSpec:
    """Memory that is declared is a limit; an estimate is not."""
    changed: ModelSpec = {**spec, **options}
    if declared := options.get("memory_bytes"):
        changed["memory_limit"] = declared
    elif declared == 0:
        changed.pop("memory_limit", None)
    if not changed.get("gpus"):
        changed.pop("gpus", None)
    elif "quantize" in changed:
        raise Invalid("a quantized graph runs mostly on the CPU, so it can't ask for a GPU")
    elif "file" in changed and changed["gpus"] > 1:
        raise Invalid("an ONNX graph runs on one GPU; to use more, deploy more replicas")
    return changed
