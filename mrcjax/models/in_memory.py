"""A model or tokenizer that transformers has loaded → what its folder would hold."""

import json
import reprlib
import tempfile
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from etils import epath

from mrcjax.errors import InputError
from mrcjax.files import as_path
from mrcjax.models.folder import MERGE_ADAPTER, from_torch, read_small_files


class TransformersModel(Protocol):
    config: Any

    def state_dict(self) -> Mapping[str, Any]: ...


class TransformersTokenizer(Protocol):
    def save_pretrained(self, folder: str, /) -> Any: ...


def config_of(model: Any) -> dict[str, Any]:
    if not hasattr(getattr(model, "config", None), "to_json_string"):
        raise InputError(
            f"model must be a name, a folder or a transformers model, not {reprlib.repr(model)}."
        )
    if getattr(model, "peft_config", None) and any("base_layer" in k for k in model.state_dict()):
        raise InputError(f"The model has an adapter. {MERGE_ADAPTER}")
    config = json.loads(model.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    return config | {"architectures": [type(model).__name__]}


def origin_of(model: TransformersModel) -> str:
    """The folder that it was loaded from, or the Hub's model at that revision."""
    name = model.config.name_or_path
    if not name:
        raise InputError(
            "The model was not loaded by a name, so its tokenizer cannot be found. Pass "
            "mrcjax.load_model(model, tokenizer=tokenizer) in its place."
        )
    commit = getattr(model.config, "_commit_hash", None)
    return f"{name}@{commit}" if commit and not as_path(name).exists() else name


def tensors_of(model: TransformersModel) -> dict[str, np.ndarray]:
    """Copies, since JAX may share an array's memory and the model may be trained further."""
    state = model.state_dict()
    if any(each.is_meta for each in state.values()):
        raise InputError("Some of its weights are not in memory. Load it without offloading.")
    return {name: array.copy() for name, array in from_torch(state).items()}


def files_of(tokenizer: TransformersTokenizer) -> dict[str, bytes]:
    if not hasattr(tokenizer, "save_pretrained"):
        raise InputError(f"tokenizer must be one of transformers', not {reprlib.repr(tokenizer)}.")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return read_small_files(epath.Path(folder))
