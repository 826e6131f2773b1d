"""A batch's conditions, in the shape in which a language model's programs take them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mrcjax.engine.base import Engine
from mrcjax.engine.fast.causal.pairs import Pairs
from mrcjax.engine.fast.causal.programs import Treatment
from mrcjax.engine.functions import function_mask
from mrcjax.prompts.windows import Window
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention, Mask
from mrcjax.zones.patches import Patches

#: A batch has at most so many pairs whose masks are made for their example.
_MOST_PAIRS = 128
#: It has at most so many whose masks a function makes, with so many cells in a layer.
_MOST_FUNCTIONS, _MOST_CELLS = 16, 2**25


class Treatments:
    """Most conditions are the same for all examples. Their tables go to the device once.

    The others draw heads, take means or call a function, and are sent layer by layer.
    """

    def __init__(self, engine: Engine, put: Callable[[Any], Any]) -> None:
        tables = self._tables = engine.tables
        self._engine, self._put = engine, put
        self._trained: list[Intervention | Mask] = []
        if engine.trained_mask.heads.any():
            self._trained = [engine.trained_mask[None]]
        self._trained_acts = np.asarray(engine.trained_mask.heads.any(1))
        self._is_function = tables.calls_function
        has_mean = np.array(list(map(any, tables.mean_keys)))
        self._varies = tables.draws_heads | tables.brings_data | has_mean | self._is_function
        #: Conditions of one kind may share a batch.
        self.kinds = 2 * tables.forms + self._varies
        #: Those of the baselines that now lie in the cache.
        self.patches: Patches | None = None
        self._resident: dict[int, Treatment] = {}
        self.of_baselines = put(Treatment(self._trained, self._trained_acts[None]))
        #: Those of the last batch alone, since each may be a map for every head.
        self._function_masks: dict[tuple[int, Window], Mask] = {}

    def function_mask(self, condition: int, window: Window) -> Mask:
        if known := self._function_masks.get((condition, window)):
            return known
        return function_mask(self._tables.conditions[condition], window, self._tables, np.asarray)

    def most_pairs(self, condition: int, longest: int) -> int | None:
        """Limits a batch of that condition's kind, in windows of up to that length."""
        if self._is_function[condition]:
            cells = self._tables.anatomy.heads * self._engine.tiling.bucket(longest) ** 2
            return int(np.clip(_MOST_CELLS // cells, 1, _MOST_FUNCTIONS))
        return _MOST_PAIRS if self._varies[condition] else None

    def of_pairs(
        self, pairs: Pairs, windows: Sequence[Window]
    ) -> tuple[Treatment | Callable[[int], Treatment], Int[np.ndarray, " pair"]]:
        """Takes pairs of one kind, and their baselines' windows. Also gives each pair's entry."""
        tables, conditions, first = self._tables, pairs.conditions, pairs.conditions[0]
        if not first:
            return self.of_baselines, conditions
        patches = self.patches if tables.patches[first] else None
        if not self._varies[first]:
            form = tables.forms[first]
            if form not in self._resident:
                acts = tables.acts[tables.forms == form] | self._trained_acts
                masks = [*self._trained, tables.stacks[form]]
                self._resident[form] = self._put(Treatment(masks, acts))
            return self._resident[form]._replace(patches=patches), tables.places[conditions]
        own, longest = [windows[at] for at in pairs.owners], max(map(len, windows))
        count = self.most_pairs(first, longest)
        assert count
        keys = list(zip(conditions.tolist(), own, strict=True)) if self._is_function[first] else []
        self._function_masks = {key: self.function_mask(*key) for key in keys}

        def in_layer(layer: int) -> Treatment:
            filled = np.resize(conditions, count)
            acts = tables.acts[filled, layer] | self._is_function[first] | self._trained_acts[layer]
            mask: Intervention | Mask
            if self._is_function[first]:
                masks = (self._function_masks[key] for key in keys)
                length = self._engine.tiling.bucket(longest)
                mask = pad([_padded(each[layer], length) for each in masks], count)
            else:
                mask = tables.in_layer(layer, filled, own)
            return Treatment([*self._trained, mask[:, None]], acts[:, None], patches)

        return in_layer, np.arange(len(conditions))


def _padded(mask: Mask, length: int) -> Mask:
    def of_array(array: np.ndarray) -> np.ndarray:
        is_map = array.dtype == bool and array.shape[-1] > 1
        return pad(array, (len(array), length, length)) if is_map else array

    return jax.tree.map(of_array, mask)
