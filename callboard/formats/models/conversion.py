"""From PyTorch's weights to an ONNX file that has been compared with them."""

import hashlib
import json
import posixpath
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from callboard.common import archives, limits
from callboard.common.errors import Invalid
from callboard.common.ids import digest
from callboard.common.text import cut_middle, quoted
from callboard.formats.models import layout, probes, text_settings, torch_environment
from callboard.formats.models.layout import Runtime
from callboard.formats.models.repository import Files, Repository
from callboard.formats.models.text_settings import TextSettings
from callboard.formats.models.torch_environment import Tick
from callboard.protocol.model_specs import ModelOptions

_SCRIPT = Path(__file__).with_name("converter.py")
_TORCHSCRIPT = "torchscript"
_WEIGHTS = (("model", ".safetensors"), ("pytorch_model", ".bin"))  # in order of preference
_BESIDE_WEIGHTS = (".json", ".txt", ".model", ".spm", ".jinja")
_VOCABULARY = re.compile(r"tokenizer\.json|vocab\.(txt|json)|.*\.(model|spm)")


@dataclass(frozen=True)
class BuildContext:
    """Where and how a model's files may be worked on."""

    scratch: Path
    cache: Path | None = None  # keeps each conversion, so that it is done once
    tick: Tick = lambda: None
    trust_remote_code: bool = False

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@dataclass(frozen=True)
class Job:
    """What `converter.py` is told, beside the paths `source`, `out` and `report`."""

    runtime: str  # or `torchscript`, whose outputs say what it is
    trust_remote_code: bool = False
    pooled: bool = False  # whether the graph must give the finished vector
    file: str = ""  # the TorchScript
    probes: list[list[Any]] = field(default_factory=list)  # batches of texts, or of pairs


def is_possible(names: layout.Names) -> bool:
    """Whether these look like a model in PyTorch."""
    has_config = any(posixpath.basename(name) == text_settings.CONFIG_FILE for name in names)
    return bool((has_config and _weights(names)) or _script(names))


def convert(repository: Repository, options: ModelOptions, context: BuildContext) -> Files:
    if script := _script(repository.names):
        files = repository.take([script, layout.TOKENIZER_FILE])
        job = Job(_TORCHSCRIPT, file=script, probes=_probes(pairs=False))
        return _converted(files, job, repository.what, context)
    settings = TextSettings(repository.read_json)
    job = _job(repository, options, context.trust_remote_code)
    files = repository.take(_needed(repository.names, settings, context.trust_remote_code))
    kept = [text_settings.MODULES_FILE, text_settings.PROMPTS_FILE, settings.pooling_file]
    return repository.take(kept) | _converted(files, job, repository.what, context)


def _script(names: layout.Names) -> str | None:
    """The TorchScript file, where there is one beside a tokenizer, as ML Commons has it."""
    scripts = [name for name in names if name.endswith(layout.TORCHSCRIPT_SUFFIXES)]
    is_alone = len(scripts) == 1 and not _weights(names)
    return scripts[0] if is_alone and layout.TOKENIZER_FILE in names else None


def _weights(names: layout.Names) -> list[str]:
    """In one file, or in shards. Never a variant, such as `model.fp16.safetensors`."""
    for stem, suffix in _WEIGHTS:
        found = [
            name
            for name in names
            if (base := posixpath.basename(name)) == stem + suffix
            or (base.startswith(f"{stem}-") and base.endswith(suffix))
        ]
        if found:
            return found
    return []


def runtime_of(repository: Repository, options: ModelOptions) -> Runtime:
    """What it would be once converted. `ONNX` stands for all that can't be."""
    settings = TextSettings(repository.read_json)
    if not any(map(_VOCABULARY.fullmatch, map(posixpath.basename, repository.names))):
        return Runtime.ONNX
    pools = any(module.name == "Pooling" for module in settings.modules or [])
    guess = Runtime.EMBEDDING if pools else layout.text_runtime(settings.config)
    return Runtime(options.get("runtime", guess))


def _job(repository: Repository, options: ModelOptions, trusts: bool) -> Job:
    settings, what = TextSettings(repository.read_json), repository.what
    if (runtime := runtime_of(repository, options)) is Runtime.ONNX:
        raise Invalid(
            f"{what} has no ONNX file, and only models that embed, rank or classify text, with "
            "their tokenizers, are converted; export it to ONNX"
        )
    modules = settings.modules or []
    is_own = any(not module.type.startswith("sentence_transformers.") for module in modules)
    # Untrusted, transformers would quietly put a class of its own in the place of the model's.
    if (is_own or "auto_map" in settings.config) and not trusts:
        raise _needs_trust(what)
    if modules and modules[0].name != "Transformer":
        raise Invalid(f"{what} begins with {quoted(modules[0].name)}; only a Transformer is served")
    spec = text_settings.of_embedding(settings, what) if runtime is Runtime.EMBEDDING else {}
    pooled = options.get("pooling", spec.get("pooling")) == "none"
    has_pairs = runtime in (Runtime.CROSS_ENCODER, Runtime.TEXT_CLASSIFICATION)
    return Job(runtime, trusts, pooled, probes=_probes(pairs=has_pairs))


def _needs_trust(what: str) -> Invalid:
    return Invalid(
        f"{what} has code of its own, which would run on this machine; read it, and then "
        "allow that with `callboard model add --trust-remote-code`"
    )


def _probes(*, pairs: bool) -> list[list[Any]]:
    """Of other sizes than the traced one, with padding and without."""
    batches: list[list[Any]] = [["", *probes.SENTENCES[-6:]], probes.SENTENCES[:1], [probes.LONG]]
    return [*batches, [probes.SENTENCES[2:4], probes.SENTENCES[7:9]]] if pairs else batches


def _needed(names: layout.Names, settings: TextSettings, trusts: bool) -> list[str]:
    suffixes = (*_BESIDE_WEIGHTS, ".py") if trusts else _BESIDE_WEIGHTS
    needed = []
    for folder in sorted({"", *(module.folder for module in settings.modules or [])}):
        inside = [name for name in names if posixpath.dirname(name) == folder]
        needed += _weights(inside) + [name for name in inside if name.endswith(suffixes)]
    return needed


def _converted(files: Files, job: Job, what: str, context: BuildContext) -> Files:
    if context.cache is None:
        return archives.files_in(_run(files, job, what, context, context.new_folder()))
    hashes = {name: _sha256(path) for name, path in files.items()}
    made_of = [hashes, asdict(job), _sha256(_SCRIPT), torch_environment.REQUIREMENTS]
    kept = context.cache / digest(json.dumps(made_of, sort_keys=True))[:32]
    if not kept.exists():
        context.cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=context.cache) as unfinished:
            out = _run(files, job, what, context, Path(unfinished))
            with suppress(OSError):  # another process has done it meanwhile
                out.rename(kept)
    return archives.files_in(kept)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _run(files: Files, job: Job, what: str, context: BuildContext, place: Path) -> Path:
    """Gives the folder, inside `place`, that has the result."""
    python = torch_environment.python(context.tick)
    print(f"Converting {what} to ONNX", file=sys.stderr, flush=True)
    work = context.new_folder()
    paths = {"source": work / "model", "out": place / "out", "report": work / "report.json"}
    paths["out"].mkdir()
    for name, path in files.items():
        link = paths["source"] / archives.checked_name(name, what)
        link.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".py"):  # its imports are looked for beside the file itself
            shutil.copyfile(path, link)
        else:
            link.symlink_to(path.absolute())
    (work / "job.json").write_text(json.dumps(asdict(job) | paths, default=str))

    env = {"HF_HUB_OFFLINE": "0" if job.trust_remote_code else "1", "TQDM_DISABLE": "1"}
    command = [str(python), "-I", str(_SCRIPT), str(work / "job.json")]
    failure = torch_environment.run(command, "Converting", context.tick, env)
    report = json.loads(paths["report"].read_text()) if paths["report"].exists() else {}
    if failure:
        cause = str(report.get("error", failure)).replace(f"{paths['source']}", "its folder")
        if "custom code" in cause or "trust_remote_code" in cause:
            raise _needs_trust(what)
        raise Invalid(f"{what} can't be converted: {cut_middle(cause, limits.TEXT_LENGTH // 2)}")

    is_script = job.runtime == _TORCHSCRIPT
    note = f"converted: from {'TorchScript' if is_script else 'PyTorch'}, "
    record = {
        "notes": [note + f"and within {report['difference']:.0e} of it on sample texts"],
        "pooled_by_graph": report["output"] == text_settings.POOLED_OUTPUT,
    }
    (paths["out"] / text_settings.RECORD_FILE).write_text(json.dumps(record))
    return paths["out"]
