"""A model's folder, on a disk, in a bucket or on the Hub: finding it and reading its files."""

import importlib.util
import io
import re
from collections.abc import Mapping, Sequence

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, for safetensors)
import numpy as np
import safetensors
from etils import epath

from mrcjax.errors import InputError
from mrcjax.files import as_path, is_remote, read_json
from mrcjax.prompts.subwords import TOKENIZER_FILES, VOCABULARY_FILES

RECORD = "mrcjax.json"
VOCABULARY = "vocabulary.json"
SMALL_FILES = ("config.json", RECORD, VOCABULARY, *TOKENIZER_FILES)
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_DTYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": "bfloat16"}


def find_folder(name: str, *, weights: bool) -> epath.Path:
    """The folder of that name, or else the Hub's model. A cached one needs no network."""
    path = as_path(name)
    for folder in (path, path / "model"):
        if (folder / "config.json").exists():
            return folder
    if path.exists():
        raise InputError(f"{name} is not a model's folder: it has no config.json.")
    if is_remote(name) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise InputError(f"The model's folder {name} does not exist.")
    return _from_hub(name, weights)


def _from_hub(name: str, weights: bool) -> epath.Path:
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if isinstance(cached, str):
        folder = epath.Path(cached).parent
        if _has_weights(folder) and any((folder / file).exists() for file in VOCABULARY_FILES):
            return folder
    folder = _download(name, SMALL_FILES)
    for form in _WEIGHTS if weights else ():
        if not _has_weights(folder):
            stem, suffix = form.split(".")
            folder = _download(name, [f"{form}*", f"{stem}-*-of-*.{suffix}"])
    return folder


def _download(name: str, patterns: Sequence[str]) -> epath.Path:
    import huggingface_hub

    try:
        return epath.Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the client's errors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The model {name!r} is no folder, and the Hugging Face Hub did not give it: {cause}"
        ) from error


def _weight_files(folder: epath.Path) -> list[epath.Path]:
    for form in _WEIGHTS:
        if (folder / form).exists():
            return [folder / form]
        if (index := folder / f"{form}.index.json").exists():
            return [folder / file for file in sorted(set(read_json(index)["weight_map"].values()))]
    return []


def _has_weights(folder: epath.Path) -> bool:
    files = _weight_files(folder)
    return bool(files) and all(file.exists() for file in files)


def read_small_files(folder: epath.Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in SMALL_FILES if (folder / name).exists()}


def read_tensors(folder: epath.Path) -> dict[str, np.ndarray]:
    """The folder's floating-point arrays, from one file or several."""
    files = _weight_files(folder)
    if not files:
        raise InputError(f"There are no weights: neither {' nor '.join(_WEIGHTS)}.")
    tensors: dict[str, np.ndarray] = {}
    for file in files:
        if not file.exists():
            raise InputError(f"{file.name} is missing, though the index of the weights names it.")
        tensors |= _read_safetensors(file) if file.suffix == ".safetensors" else _read_pickle(file)
    return tensors


def take_weight(tensors: dict[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Removes it from `tensors`, so that its memory is freed once it is on the device."""
    if name not in tensors:
        raise InputError(f"The weight {name} is missing.")
    weight = tensors.pop(name)
    if weight.shape != shape:
        raise InputError(
            f"The weight {name} has the shape {weight.shape}, where {shape} is needed."
        )
    if not np.isfinite(weight).all():
        raise InputError(f"The weight {name} holds NaN or infinity.")
    return weight


def _read_safetensors(file: epath.Path) -> dict[str, np.ndarray]:
    try:
        entries = safetensors.deserialize(file.read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{file.name} is damaged, cut short, or only a Git LFS pointer: {error}."
        ) from None
    return {
        name: np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in entries
        if entry["dtype"] in _DTYPES
    }


def _read_pickle(file: epath.Path) -> Mapping[str, np.ndarray]:
    if importlib.util.find_spec("torch") is None:
        raise InputError(
            f"The weights are in {file.name}, which only PyTorch reads. Install PyTorch, or have "
            "transformers write model.safetensors elsewhere: "
            "AutoModelForQuestionAnswering.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    import torch

    try:
        # `weights_only` refuses to run code from the file.
        state = torch.load(io.BytesIO(file.read_bytes()), map_location="cpu", weights_only=True)
        return {k: v.detach().float().numpy() for k, v in state.items() if v.is_floating_point()}
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{file.name} is damaged, or holds more than weights.") from error
