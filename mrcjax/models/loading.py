"""A name or a folder → a model."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import jax

from mrcjax.data.examples import Example
from mrcjax.errors import InputError, check_choice
from mrcjax.files import PathLike, check_format, read_json
from mrcjax.models import bidaf_model, pretrained
from mrcjax.models.families import FAMILIES
from mrcjax.models.folder import RECORD, find_folder, read_small_files, read_tensors
from mrcjax.models.model import FORMAT, Model
from mrcjax.models.network import PRECISIONS, Network
from mrcjax.settings import BiDAF
from mrcjax.zones.conditions import Condition


@dataclasses.dataclass(frozen=True)
class _Loader:
    describe: Callable[..., Model]
    fill: Callable[..., Network]


#: By the `model_type` of `config.json`.
_LOADERS = {
    **dict.fromkeys(FAMILIES, _Loader(pretrained.describe_encoder, pretrained.fill_encoder)),
    bidaf_model.NAME: _Loader(bidaf_model.describe_bidaf, bidaf_model.fill_bidaf),
}


def load_model(
    name: PathLike,
    *,
    precision: str | None = None,
    trained_mask: bool = True,
    segment_ids: bool | None = None,
) -> Model:
    """Loads a fine-tuned model by its Hugging Face name, or from a folder.

    `precision` is `float32` or `bfloat16`; the default is the first on a CPU, and the second on
    accelerators. A model that was trained with a mask keeps it, unless `trained_mask` is false.
    """
    model = load_weights(describe_model(name, precision, segment_ids=segment_ids))
    return model if trained_mask else model.without_mask()


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def describe_model(
    name: PathLike, precision: str | None = None, segment_ids: bool | None = None
) -> Model:
    """A model with shapes in place of weights: enough to check a job, cost it or compile it."""
    name, precision = os.fspath(name), _settle(precision)
    if name == bidaf_model.NAME and not os.path.isdir(name):  # noqa: PTH112
        raise InputError("bidaf has no weights until `mrcjax train --model bidaf` has made them.")
    folder = find_folder(name, weights=False)
    config, files = read_json(folder / "config.json"), read_small_files(folder)
    record = read_json(folder / RECORD) if files.pop(RECORD, None) else None
    if record is not None:
        check_format(record, FORMAT, folder / RECORD)
    with _naming(name):
        kind = config.get("model_type") if isinstance(config, dict) else None
        if kind not in _LOADERS:
            raise InputError(f"The architecture {kind!r} is unknown. Known: {', '.join(_LOADERS)}.")
        model = _LOADERS[kind].describe(name, config, files, precision)
    if record is None:
        return model
    if (
        "training" not in record
        and folder.name == "model"
        and (folder.parent / "train.json").exists()
    ):
        record["training"] = read_json(folder.parent / "train.json").get("identity")
    model = dataclasses.replace(model, training=record.get("training"))
    return model.adding_mask(Condition.from_json(record["mask"]))


def load_weights(described: Model, new_head_seed: int | None = None) -> Model:
    """The described model with its weights. With a seed, a missing QA head is made new."""
    if not isinstance(jax.tree.leaves(described.network)[0], jax.ShapeDtypeStruct):
        return described
    folder = find_folder(described.name, weights=True)
    with _naming(described.name):
        fill = _LOADERS[described.family].fill
        network = fill(described.network, read_tensors(folder), new_head_seed)
    return dataclasses.replace(described, network=network)


def describe_start(
    name: PathLike,
    examples: Sequence[Example],
    seed: int,
    precision: str | None,
    bidaf: BiDAF,
    segment_ids: bool | None = None,
) -> Model:
    """The model that training on those examples starts from."""
    if os.fspath(name) == bidaf_model.NAME:
        return bidaf_model.new_bidaf(examples, bidaf, seed, _settle(precision))
    return describe_model(name, precision, segment_ids)


def check_vectors(name: str, bidaf: BiDAF) -> None:
    """For a lone model. In a study, the vectors serve whichever of its models take them."""
    if bidaf.vectors and name != bidaf_model.NAME:
        raise InputError(f"--vectors is for --model bidaf; {name} has its own.")


def is_fine_tuned(name: str) -> bool:
    return name != bidaf_model.NAME and describe_model(name).is_fine_tuned


def sized_model(name: str, size: Mapping[str, int], precision: str | None) -> Model:
    """A stand-in with those `layers`, `heads` and `width`, to cost a job with no download."""
    if set(size) != {"layers", "width", "heads"}:
        raise InputError(f"The size of {name} needs 'layers', 'width' and 'heads'.")
    return pretrained.sized_encoder(name, **size, precision=_settle(precision))


def _settle(precision: str | None) -> str:
    precision = precision or ("float32" if jax.default_backend() == "cpu" else "bfloat16")
    check_choice("precision", precision, PRECISIONS)
    return precision


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The model {name} cannot be used. {error}") from error
