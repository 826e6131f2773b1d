"""What the baseline's attention does in each condition's cells: its share, and its mean output.

The fast engine shows its baseline's queries, keys and values to a `Watcher`. So this costs one more
attention, and no more of the model. Under causal attention it starts at the first row in a zone.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mrcjax.engine.base import Engine, Projected
from mrcjax.engine.condition_tables import ConditionTables
from mrcjax.engine.functions import custom_mask
from mrcjax.engine.map_blocks import AttentionMap, Axis, MapBlock
from mrcjax.engine.patterns import Patterns
from mrcjax.models.arithmetic import exponentials, product
from mrcjax.models.attention import Attention
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.runtime.padding import pad
from mrcjax.zones.conditions import Condition
from mrcjax.zones.effects import base_roles
from mrcjax.zones.masks import Intervention, apply_masks
from mrcjax.zones.operations import HIDE, Rank


def _sums(
    block: MapBlock,
    patterns: Sequence[Intervention],
    functions: Sequence[Bool[Array, "head row col"]],
    values: bool,
) -> Float[Array, "pattern head role figure"]:
    """Sums the weights in each pattern's cells, or with `values` the weights × the values.

    The last figure counts the rows that have such a cell.
    """
    now = block.treated()
    weights, total = exponentials(now.scores, now.hidden)

    def in_cells(cells: Bool[Array, "head row col"]) -> Float[Array, "head role figure"]:
        inside = cells & ~now.hidden
        own = jnp.where(inside, weights, 0)
        if values:
            grouped = own.reshape(len(block.value), -1, own.shape[-1])
            own = product("grc,gcd->grd", grouped, block.value, "float32")
        else:
            own = own.sum(-1)
        by_row = [own.reshape(*total.shape[:2], -1) / total, inside.any(-1, keepdims=True)]
        roles = base_roles(block.sides.rows)
        return product("hrf,rk->hkf", jnp.concatenate(by_row, -1), roles, "float32")

    def in_pattern(pattern: Intervention) -> Float[Array, "head role figure"]:
        return in_cells(apply_masks(now.scores, now.hidden, block.sides, [pattern]).hidden)

    found = [jax.lax.map(in_pattern, stack) for stack in patterns]
    found += [in_cells(block.selection.of(cells))[None] for cells in functions]
    return jnp.concatenate(found)


@functools.partial(jax.jit, static_argnames="values")
def _watch(
    attentions: Sequence[Attention],
    trained: Intervention,
    projected: Projected,
    rows: Axis,
    cols: Axis,
    patterns: Sequence[Intervention],
    functions: Sequence[Bool[Array, "layer window head row col"]],
    values: bool,
) -> Float[Array, "layer window pattern head role figure"]:
    def in_layer(layer: tuple) -> Array:
        attention, trained, qkv, functions = layer

        def in_window(qkv: Sequence[Array], functions: list, rows: Axis, cols: Axis) -> Array:
            query, key, value = qkv
            whole = AttentionMap(attention, query, key, value, rows, cols, trained)
            return whole.summed(lambda block: _sums(block, patterns, functions, values), patterns)

        return jax.vmap(in_window)(qkv, functions, rows, cols)

    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *attentions)
    qkv = projected.query, projected.key, projected.value
    return jax.lax.map(in_layer, (stacked, trained, qkv, functions))


def watched(conditions: Sequence[Condition], engine: Engine) -> Patterns:
    """Finds the distinct sets of cells that those conditions have in single heads."""
    tables = ConditionTables(list(map(_as_hiding, conditions)), engine.anatomy, engine.tables.seed)
    functions = [at for at, each in enumerate(conditions) if each.function]
    return Patterns(tables, engine.trained_mask, functions)


class Watcher:
    """Serves one call of `Engine.decode`. Of a language model it sees the prompt's rows alone."""

    def __init__(
        self,
        patterns: Patterns,
        engine: Engine,
        network: Network,
        windows: Sequence[Window],
        values: bool = False,
    ) -> None:
        self._patterns, self._launch, self._values = patterns, engine.launch, values
        self._windows = list(map(patterns.tables.marked, windows))
        self._first_rows = list(map(patterns.first_row, self._windows))
        self._attentions = [block.attention() for block in network.stack().blocks]
        self._found: list[tuple[slice, np.ndarray, Array]] = []
        #: By window and condition, each is kept from a window's first layer to its last.
        self._function_masks: dict[tuple[int, int], np.ndarray] = {}

    def first_row(self, place: int) -> int:
        return self._first_rows[place]

    def __call__(
        self, layers: range, places: Int[np.ndarray, " window"], projected: Projected
    ) -> None:
        _, count, height, heads, _ = projected.query.shape
        width, shown = projected.key.shape[2], slice(layers.start, layers.stop)
        windows, functions = [self._windows[place] for place in places], []
        for index in self._patterns.functions:
            cells = [self._cells(place, index, shown)[..., :height, :width] for place in places]
            functions.append(pad(cells, (count, len(layers), heads, height, width)).swapaxes(0, 1))
        found = self._launch(
            _watch,
            self._attentions[shown],
            self._patterns.trained[shown],
            projected,
            Axis.of_prompts(windows, projected.first_row, (count, height)),
            Axis.of_prompts(windows, 0, (count, width)),
            self._patterns.stacks,
            functions,
            self._values,
        )
        self._found.append((shown, places, found))

    def _cells(
        self, place: int, index: int, layers: slice
    ) -> Bool[np.ndarray, "layer head row col"]:
        tables, key = self._patterns.tables, (place, index)
        if (mask := self._function_masks.pop(key, None)) is None:
            mask = custom_mask(tables.conditions[index], self._windows[place], tables.anatomy)
        if layers.stop < len(self._attentions):
            self._function_masks[key] = mask
        return mask[layers]

    def shares(self) -> Float[np.ndarray, "window condition 2"]:
        """Sums the weight in each condition's cells, and the rows that have one, over its heads."""
        patterns, anatomy = self._patterns, self._patterns.tables.anatomy
        sums = np.zeros((anatomy.layers, len(self._windows), patterns.count, anatomy.heads, 2))
        for layers, places, found in jax.device_get(self._found):
            sums[layers, places] = found[:, : len(places)].sum(-2)
        return np.stack(list(map(patterns.add_up, self._windows, sums.swapaxes(0, 1))))

    def totals(self) -> Float[np.ndarray, "layer pattern head role head_dim+1"]:
        """Gives the sum of the rows' outputs in all the windows, and then their number."""
        totals = np.zeros((len(self._attentions), *self._found[0][2].shape[2:]))
        for layers, _, found in self._found:
            totals[layers] += np.asarray(found).sum(1, np.float64)
        return totals


def _as_hiding(condition: Condition) -> Condition:
    """Gives a condition that hides the cells on which this one acts."""
    parts = (
        part
        if condition.custom or isinstance(part.operation, Rank)
        else dataclasses.replace(part, operation=HIDE)
        for part in condition.parts
        if part.site == "attention"
    )
    return dataclasses.replace(condition, parts=tuple(parts))
