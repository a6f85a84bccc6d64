import json
import shutil
import zipfile

import pytest

from callboard.common.errors import Invalid
from callboard.formats.models import package

ONNX_AND_TOKENIZER = {"model.onnx": "", "tokenizer.json": "{}"}


def folder_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def packed_names(source, **options):
    with package.pack(str(source), options) as packed, zipfile.ZipFile(packed) as zipped:
        return zipped.namelist()


def head(name, labels):
    return {"config.json": {"architectures": [name], "id2label": dict.fromkeys(labels)}}


@pytest.mark.parametrize(
    ("files", "runtime"),
    [
        ({"model.py": "", "model.onnx": ""}, "python"),
        ({"net.onnx": ""}, "onnx"),
        (ONNX_AND_TOKENIZER, "embedding"),
        (ONNX_AND_TOKENIZER | head("MPNetForMaskedLM", ""), "embedding"),
        (ONNX_AND_TOKENIZER | head("BertForSequenceClassification", "0"), "cross-encoder"),
        (ONNX_AND_TOKENIZER | head("BertForSequenceClassification", "01"), "text-classification"),
        (ONNX_AND_TOKENIZER | head("BertForTokenClassification", "01"), "token-classification"),
        (ONNX_AND_TOKENIZER | head("BertForQuestionAnswering", "01"), "onnx"),
    ],
)
def test_a_model_is_recognised_by_its_files(tmp_path, spec_of, files, runtime):
    assert spec_of(folder_of(tmp_path, files))["runtime"] == runtime


def test_a_sentence_transformers_settings_are_followed_unless_overridden(tmp_path, spec_of):
    settings = {
        "modules.json": [{"type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": {"pooling_mode_cls_token": True},
        "sentence_bert_config.json": {"max_seq_length": 256},
        "tokenizer_config.json": {"model_max_length": 10**30},
    }
    folder = folder_of(tmp_path, ONNX_AND_TOKENIZER | settings)

    spec = spec_of(folder)

    assert (spec["pooling"], spec["normalize"], spec["max_length"]) == ("cls", False, 256)
    assert spec_of(folder, pooling="max")["pooling"] == "max"


def test_only_one_copy_of_the_weights_is_packed(tmp_path):
    names = ["onnx/model.onnx", "onnx/small.onnx_data", "onnx/small.onnx", "model.safetensors"]
    folder = folder_of(tmp_path, dict.fromkeys([*names, "tokenizer.json"], ""))

    assert packed_names(folder) == ["onnx/model.onnx", "tokenizer.json"]
    assert packed_names(folder, file="small.onnx") == ["onnx/small.onnx", "tokenizer.json"]


def test_a_lone_script_and_a_zipped_folder_are_models_too(tmp_path, spec_of):
    folder_of(tmp_path, {"mine.py": "", "outer/inner/model.py": ""})
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "outer")

    assert packed_names(tmp_path / "mine.py") == ["model.py"]
    assert spec_of(zipped)["root"] == "inner/"


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"notes.txt": ""}, {}, "neither an ONNX file nor a model.py"),
        ({"model.pt": ""}, {}, "TorchScript"),
        ({"a.onnx": "", "b.onnx": ""}, {}, "several ONNX files"),
        ({"a.onnx": ""}, {"runtime": "embedding"}, "no tokenizer.json"),
        ({"a.onnx": ""}, {"file": "b.onnx"}, "no file 'b.onnx'"),
        ({"a.onnx": ""}, {"pooling": "mean"}, "'pooling' is not for"),
        (ONNX_AND_TOKENIZER, {"pooling": "median"}, "pooling: Must be one of"),
        (ONNX_AND_TOKENIZER | {"config.json": "{"}, {}, "'config.json' in .* is not valid JSON"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_cause(tmp_path, spec_of, files, options, cause):
    with pytest.raises(Invalid, match=cause):
        spec_of(folder_of(tmp_path, files), **options)
