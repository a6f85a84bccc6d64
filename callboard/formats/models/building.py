"""From a model as it is published to the files that are stored: chosen, converted, quantized."""

import json
import posixpath
import shutil
from contextlib import suppress
from pathlib import Path

from callboard.common.documents import Json
from callboard.common.errors import CallboardError, Invalid
from callboard.common.text import quoted
from callboard.formats.models import conversion, hub, layout, text_settings
from callboard.formats.models.conversion import BuildContext
from callboard.formats.models.layout import Runtime
from callboard.formats.models.repository import Files, Repository
from callboard.formats.models.text_settings import POOLED_OUTPUT, RECORD_FILE, TextSettings
from callboard.protocol.model_specs import ModelOptions, ModelSpec


def build(repository: Repository, options: ModelOptions, context: BuildContext) -> Files:
    if layout.is_python(repository.names, options):
        return repository.take(repository.names)
    if root := layout.root_of(repository.names):
        inside = build(repository.inside(root), options, context)
        return {root + name: path for name, path in inside.items()}
    files = _own_graph(repository, options, context)
    if files is None:
        files = conversion.convert(repository, options, context)
    if "quantize" in options:
        files = _quantized(Repository.of(repository.what, files), options, context)
    return files


def _own_graph(
    repository: Repository, options: ModelOptions, context: BuildContext
) -> Files | None:
    """`None` if it has no ONNX file that will do, and can be converted."""
    names, what = repository.names, repository.what
    may_convert = "file" not in options and conversion.is_possible(names)
    if may_convert and not layout.graphs_in(names):
        return None
    graph = layout.chosen_graph(names, options, what)
    lacks_tokenizer = layout.nearest(layout.TOKENIZER_FILE, graph, names) not in names
    may_add_one = may_convert and lacks_tokenizer
    if may_add_one and conversion.runtime_of(repository, options) is not Runtime.ONNX:
        return None
    spec = layout.recognise(names, repository.read_json, options, what)
    settings = layout.settings_of(graph, names, repository.read_json)
    if may_convert and _lacks_layers(repository, spec, options):
        return None
    weights = _weights_of(repository, graph)
    beside = [layout.nearest(it, graph, names) for it in (layout.TOKENIZER_FILE, *settings.names)]
    files = repository.take([graph, *weights.values(), *beside])
    if spec["runtime"] == Runtime.EMBEDDING and (base := _base(repository, settings)):
        files |= _recorded(graph, files, settings, {"base": base}, context)
    return files


def _lacks_layers(repository: Repository, spec: ModelSpec, options: ModelOptions) -> bool:
    from callboard.formats.models import graphs

    if not text_settings.needs_pooled_output(spec, options):
        return False
    return POOLED_OUTPUT not in graphs.outputs(repository.fetch(spec["file"]).read_bytes())


def _weights_of(repository: Repository, graph: str) -> dict[str, str]:
    """The names of its external files, by what the graph calls them."""
    from callboard.formats.models import graphs

    folder, weights = posixpath.dirname(graph), {}
    for location in graphs.weight_files(repository.fetch(graph)):
        name = posixpath.normpath(posixpath.join(folder, location))
        if name not in repository.names or location.startswith("/") or ".." in location.split("/"):
            raise Invalid(
                f"{quoted(graph)} keeps weights in {quoted(location)}, and {repository.what} has "
                "no such file beside it"
            )
        weights[location] = name
    return weights


def with_weights(graph: Path) -> Files:
    """A lone ONNX file, and those that it names."""
    from callboard.formats.models import graphs

    named = map(posixpath.normpath, graphs.weight_files(graph))
    beside = {name: path for name in named if (path := graph.parent / name).is_file()}
    return {graph.name: graph, **beside}


def _base(repository: Repository, settings: TextSettings) -> Json | None:
    """The model that a copy in ONNX was made from. Such copies often drop its length limit."""
    name = str(settings.config.get("_name_or_path"))
    if settings.modules or not (repository.neighbour and hub.NAME.fullmatch(name)):
        return None
    with suppress(CallboardError):  # it may be private or gone, and only a warning rests on it
        base = TextSettings(repository.neighbour(name).read_json)
        if base.modules and (length := text_settings.max_length(base)):
            return {"name": name, "max_length": length}
    return None


def _quantized(repository: Repository, options: ModelOptions, context: BuildContext) -> Files:
    from callboard.formats.models import quantization

    names, what = repository.names, repository.what
    spec = layout.recognise(names, repository.read_json, options, what)
    if "tokenizer" not in spec:
        raise Invalid(f"the option 'quantize' is for text models, and {what} is none")
    files, graph = repository.take(names), spec["file"]
    if "quantize" in spec:
        return files
    external = {at: files[name] for at, name in _weights_of(repository, graph).items()}
    out = context.new_folder() / posixpath.basename(graph)
    quantization.quantize(files[graph], external, out, what)
    original = _side_by_side(files[graph], external, context)
    agreement = quantization.agreement(original, out, files[spec["tokenizer"]], {**spec, **options})

    files = {name: path for name, path in files.items() if path not in external.values()}
    files |= {posixpath.join(posixpath.dirname(graph), it.name): it for it in out.parent.iterdir()}
    settings = layout.settings_of(graph, names, repository.read_json)
    notes = [*text_settings.recorded_notes(settings), f"int8: {agreement}"]
    return files | _recorded(graph, files, settings, {"quantize": "int8", "notes": notes}, context)


def _side_by_side(graph: Path, external: Files, context: BuildContext) -> Path:
    """onnxruntime wants the weights in the graph's own folder, and follows no link out of it."""
    if not external:
        return graph
    folder = context.new_folder()
    for name, path in {graph.name: graph, **external}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    return folder / graph.name


def _recorded(
    graph: str, files: Files, settings: TextSettings, facts: Json, context: BuildContext
) -> Files:
    path = context.new_folder() / RECORD_FILE
    path.write_text(json.dumps(settings.file(RECORD_FILE) | facts, sort_keys=True))
    return {layout.nearest(RECORD_FILE, graph, files): path}
