import importlib.util
import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from mrcjax import InputError, load_model
from mrcjax.models.model import save_model
from mrcjax.models.network import named_weights


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


def rewrite(folder, change):
    path = folder / "model.safetensors"
    save_file(change(load_file(path)), path)


def renamed(rename):
    return lambda tensors: {rename(name): array for name, array in tensors.items()}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "change",
    [
        renamed(lambda name: name.removeprefix("bert.")),
        renamed(
            lambda name: name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        ),
        renamed(lambda name: f"module.{name}"),
        lambda tensors: (
            tensors | {"bert.pooler.dense.bias": np.ones(3), "position_ids": np.arange(3)}
        ),
    ],
    ids=["no prefix", "gamma and beta", "saved from a wrapper", "extra weights"],
)
def test_other_names_give_the_same_model(folder, tiny_model, change):
    rewrite(folder, change)
    assert load_model(folder).fingerprint == tiny_model.fingerprint


def test_sharded_weights_give_the_same_model(folder, tiny_model):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    files = {name: f"model-0000{at % 2}-of-00002.safetensors" for at, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: a for name, a in tensors.items() if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert load_model(folder).fingerprint == tiny_model.fingerprint
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"{file} is missing"):
        load_model(folder)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_weights_are_widened(folder, tiny_model, dtype):
    rewrite(folder, lambda tensors: {name: array.astype(dtype) for name, array in tensors.items()})
    exact = named_weights(tiny_model.network)
    for name, array in named_weights(load_model(folder).network).items():
        assert array.dtype == np.float32
        np.testing.assert_array_equal(array, np.asarray(exact[name]).astype(dtype).astype("f4"))


def without(part):
    return lambda tensors: {name: array for name, array in tensors.items() if part not in name}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without("qa_outputs"), "no question-answering head.*mrcjax train"),
        (without("qa_outputs.bias"), "qa_outputs.bias is missing"),
        (without("layer.1.attention.self.key"), "layer.1.attention.self.key.bias is missing"),
        (
            lambda t: t | {"qa_outputs.weight": np.ones((3, 16))},
            r"qa_outputs.weight has the shape \(3",
        ),
        (lambda t: t | {"qa_outputs.bias": np.full(2, np.nan)}, "NaN"),
    ],
)
def test_missing_or_misshapen_weights_are_an_error(folder, change, cause):
    rewrite(folder, change)
    with pytest.raises(InputError, match=cause):
        load_model(folder)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gpt2"}, "'gpt2' is unknown. Known: bert, roberta"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"hidden_act": "mish"}, "activation 'mish'"),
        ({"vocab_size": 10}, "tokenizer has"),
    ],
)
def test_a_config_that_we_would_compute_wrongly_is_refused(folder, config, cause):
    edit_json(folder / "config.json", **config)
    with pytest.raises(InputError, match=cause):
        load_model(folder)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.safetensors", None, "no weights"),
        ("model.safetensors", "version https://git-lfs", "Git LFS"),
        ("vocab.txt", None, "no tokenizer.json"),
        ("tokenizer.json", "{", "tokenizer's files are damaged"),
        ("config.json", None, "no config.json"),
        ("config.json", "{", "not valid JSON"),
        ("mrcjax.json", '{"format": 99}', "Upgrade mrcjax"),
    ],
)
def test_a_damaged_folder_is_refused_with_the_cause(folder, file, content, cause):
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(InputError, match=cause):
        load_model(folder)


def test_without_pytorch_a_pickle_gets_instructions(folder, monkeypatch):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"only PyTorch reads.*save_pretrained"):
        load_model(folder)


def test_a_vocabulary_with_many_capitals_is_taken_to_be_cased(folder):
    vocabulary = (folder / "vocab.txt").read_text()
    (folder / "vocab.txt").write_text(vocabulary.replace("[MASK]", "ℝ"))
    assert load_model(folder).tokenizer("The").names == ["the"]
    (folder / "vocab.txt").write_text(
        vocabulary.replace("\nt", "\nT").replace("[MASK]", "the"), newline="\r\n"
    )
    assert load_model(folder).tokenizer("The").names == ["The"]
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert load_model(folder).tokenizer("The").names == ["the"]


def test_a_saved_tokenizer_that_truncates_loses_no_text(folder, tiny_model):
    inner = load_model(folder).tokenizer._inner
    inner.enable_truncation(8)
    inner.save(str(folder / "tokenizer.json"))
    assert len(load_model(folder).tokenizer("a " * 50)) == 50


def test_a_saved_model_remembers_its_mask_unless_told_not_to(tiny_model, tmp_path):
    save_model(tiny_model.adding_mask({"zone": "p2q", "layers": [1]}), tmp_path)
    assert load_model(tmp_path).network.trained_mask.name == "p2q layer 1"
    assert not load_model(tmp_path, trained_mask=False).network.trained_mask.parts
    assert not tiny_model.network.trained_mask.parts
