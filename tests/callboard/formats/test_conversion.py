"""What is refused before PyTorch is needed, and two real conversions."""

import dataclasses
import hashlib
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from callboard.common.errors import Conflict, Invalid, NotFound, Unavailable
from callboard.common.messages import ModelArrival
from callboard.formats.models import describing, package, torch_environment
from callboard.models import catalog
from callboard.models.registry import transfers
from callboard.store import files
from tests.support import onnx_models
from tests.support.onnx_models import TABLE, WORDS
from tests.support.programs import cannot_run

BERT = {"config.json": {"architectures": ["BertModel"]}, "vocab.txt": "", "model.safetensors": ""}
# As opensearch-py-ml traces a sentence-transformers model: a dictionary in, and a dictionary out.
TRACE = """
import json, sys, torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.tensor(json.load(sys.stdin)))

    def forward(self, input):
        tokens = self.table(input["input_ids"])
        summed = (tokens * input["attention_mask"].unsqueeze(-1)).sum(1)
        return {**input, "token_embeddings": tokens, "sentence_embedding": summed}

ids = torch.tensor([[2, 4, 3]])
example = {"input_ids": ids, "attention_mask": ids * 0 + 1}
torch.jit.trace(Model(), example, strict=False).save(sys.argv[1])
"""


def with_files(folder, contents):
    for name, content in contents.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


@pytest.fixture
def no_torch(monkeypatch):
    def refuse(tick):
        raise Unavailable("PyTorch was needed")

    monkeypatch.setattr(torch_environment, "python", refuse)


@pytest.fixture
def torch_python():
    try:
        return torch_environment.python(lambda: None)
    except Unavailable as error:
        cannot_run(str(error))


@pytest.fixture
def upload(operator, store, clock):
    """Registers a TorchScript zip as ML Commons' clients do, and plays control's part."""

    def upload(zipped, **fields):
        body = onnx_models.registration(zipped, total_chunks=1, model_format="TORCH_SCRIPT")
        name = operator.post("/_plugins/_ml/models/meta", json=body | fields).json["model_id"]
        model = catalog.named(store, name)
        sent = transfers.put_chunk(store, model, model.versions[0], 0, [zipped], now=clock())
        assert sent == [ModelArrival(model.versions[0].id)], "web must leave it to control"
        transfers.receive(store, model.versions[0].id, clock)
        return operator.get(f"/_plugins/_ml/models/{name}").json

    return upload


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config.json": {"architectures": ["GPT2LMHeadModel"]}}, "embed, rank or classify"),
        ({"vocab.txt": None}, "with their tokenizers"),
        ({"config.json": {"auto_map": {"AutoModel": "mine.Model"}}}, "--trust-remote-code"),
        ({"modules.json": [{"type": "mine.Transformer"}]}, "--trust-remote-code"),
        ({"modules.json": [{"type": "sentence_transformers.models.Router"}]}, "with 'Router'"),
    ],
)
def test_what_cannot_be_converted_is_refused_at_once(tmp_path, spec_of, no_torch, changes, cause):
    contents = {name: it for name, it in (BERT | changes).items() if it is not None}

    with pytest.raises(Invalid, match=cause):
        spec_of(with_files(tmp_path, contents))


def test_a_models_own_graph_is_used_unless_it_lacks_a_layer(tmp_path, spec_of, no_torch):
    folder = with_files(onnx_models.embedding(tmp_path), BERT)
    assert spec_of(folder)["file"] == "model.onnx"

    steps = [f"sentence_transformers.models.{it}" for it in ("Transformer", "Pooling", "Dense")]
    with_files(folder, {"modules.json": [{"type": step} for step in steps]})

    with pytest.raises(Unavailable, match="PyTorch was needed"):
        spec_of(folder)


def test_a_command_gives_its_last_line_sees_no_token_and_ends_when_unwanted(monkeypatch):
    monkeypatch.setenv("CALLBOARD_TOKEN", "secret")

    def run(code, tick=lambda: None):
        return torch_environment.run([sys.executable, "-c", code], "Testing", tick, {})

    def give_up():
        raise Conflict("it is no longer awaited")

    assert run("import os; os.environ['CALLBOARD_TOKEN']") == "KeyError: 'CALLBOARD_TOKEN'"
    with pytest.raises(Conflict):
        run("import signal; signal.pause()", give_up)


def test_a_torchscript_zip_with_the_wrong_hash_is_never_loaded(tmp_path, upload, no_torch):
    zipped = onnx_models.zipped(with_files(tmp_path, {"model.pt": "", "tokenizer.json": "{}"}))

    assert "SHA-256 is" in upload(zipped, model_content_hash_value="0" * 64)["error"]
    assert upload(zipped)["error"] == "PyTorch was needed"


@pytest.mark.slow
@pytest.mark.timeout(1200)  # a new machine first installs PyTorch
def test_minilm_is_converted_from_its_usual_name(torch_python, load_packed, monkeypatch, tmp_path):
    source = "hf:sentence-transformers/all-MiniLM-L6-v2"
    monkeypatch.setattr(package, "cache_folder", lambda: tmp_path)
    # The Hub also has this model in ONNX, which would leave nothing to convert.
    monkeypatch.setattr(package.hub, "repository", without_graphs(package.hub.repository))
    try:
        model = load_packed(source)
    except (Unavailable, NotFound) as error:
        cannot_run(str(error))

    assert model("today is sunny")[:4] == pytest.approx([-0.0233, 0.0898, 0.0785, 0.0611], abs=1e-4)
    settings = describing.settings(model.spec)
    assert (settings["max_length"], settings["pooling"]) == ("256 tokens", "mean, normalized")
    assert settings["converted"].startswith("from PyTorch")

    monkeypatch.delattr(torch_environment, "python")  # it is not converted again
    quantized = load_packed(source, quantize="int8")
    texts = ["today is sunny", "buy cheap flights", "a rather longer sentence than those"]
    assert quantized(texts) == [quantized(text) for text in texts]
    assert (np.multiply(quantized(texts), model(texts)).sum(axis=1) > 0.98).all()


def without_graphs(repository):
    def opened(name):
        found = repository(name)
        return dataclasses.replace(found, names=[it for it in found.names if "onnx" not in it])

    return opened


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_ml_commons_torchscript_is_converted(tmp_path, torch_python, upload, store, load):
    folder = onnx_models.embedding(tmp_path / "traced")
    (folder / "model.onnx").unlink()
    command = [torch_python, "-I", "-c", TRACE, folder / "tiny.pt"]
    subprocess.run(command, input=json.dumps(TABLE.tolist()), text=True, check=True)
    zipped = onnx_models.zipped(folder)

    document = upload(zipped)

    assert (document["model_state"], document["model_format"]) == ("REGISTERED", "TORCH_SCRIPT")
    assert document["model_content_hash_value"] == hashlib.sha256(zipped).hexdigest()
    (version,) = catalog.named(store, document["model_id"]).versions
    with files.open_file(store, version.file["id"]) as stored, zipfile.ZipFile(stored) as archive:
        archive.extractall(tmp_path / "stored")
    model = load(tmp_path / "stored")
    assert model.spec == version.spec
    rows = [WORDS.index(word) for word in ("[CLS]", "today", "[SEP]")]
    assert np.allclose(model(["today", "a b c"])[0], TABLE[rows].sum(axis=0), atol=1e-5)
