"""Models and windows that need no download."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from mrcjax.data.examples import Dataset
from mrcjax.engine.task import Task
from mrcjax.models.model import Model
from mrcjax.models.network import named_weights, with_weights
from mrcjax.models.pretrained import sized_encoder
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.windows import Window
from mrcjax.settings import Decoding

#: Layers, width and heads.
Size = tuple[int, int, int]
BERT_BASE = 12, 768, 12


def random_model(size: Size, precision: str) -> Model:
    """Each product keeps its input's scale, so that attention is uneven and hiding it shows."""
    model, rng = sized_encoder("random", *size, precision), np.random.default_rng(0)
    weights = {}
    for name, each in named_weights(model.network).items():
        deviation = each.shape[0] ** -0.5 if name.endswith("kernel") else 0.1
        drawn = rng.standard_normal(each.shape, np.float32) * np.float32(deviation)
        weights[name] = jax.device_put(drawn + name.endswith("scale"))
    return dataclasses.replace(model, network=with_weights(model.network, weights))


def random_task(model: Model, lengths: Sequence[int]) -> tuple[Task, list[Window]]:
    """One window of each length, with a gold answer at its end."""
    windowing, rng = Windowing(length=max(lengths)), np.random.default_rng(0)
    windows = []
    for at, length in enumerate(lengths):
        window = model.prompt(windowing).typical(length)
        ids = rng.integers(len(model.tokenizer.vocabulary), size=length, dtype=np.int32)
        example = dataclasses.replace(
            window.example, id=str(at), answers=("gold",), answer_span=(0, 0)
        )
        windows.append(
            dataclasses.replace(window, example=example, ids=ids, gold=(length - 2,) * 2)
        )
    data = Dataset("random", tuple(each.example for each in windows), "en")
    return Task.of(model, data, windowing, Decoding()), windows
