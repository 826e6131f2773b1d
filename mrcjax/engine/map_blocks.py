"""An attention map, worked through block by block, so that a large one is never held whole.

A row's softmax needs no other row, so a block is some rows of all heads. To rank a zone's cells
takes all of its rows, and then the heads take turns instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from mrcjax.models.attention import Attention, Columns, Maps, Outputs
from mrcjax.prompts.windows import Window, round_up
from mrcjax.runtime.padding import pad
from mrcjax.zones.effects import Treated
from mrcjax.zones.masks import Intervention, Mask, Sides, apply_masks

#: A map with more cells than this in a head is cut into blocks of so many rows.
CELLS_AT_ONCE, ROWS_AT_ONCE = 512 * 512, 128


class Axis(NamedTuple):
    """The tokens along a map's rows, or along its columns. Padding has role 0."""

    positions: Int[Any, "*window token"]
    roles: UInt32[Any, "*window token"]
    #: As in `Followed`, a token sees only its own sequence, and 0.
    sequences: Int[Any, "*window token"] | None = None

    @classmethod
    def of_prompts(cls, windows: Sequence[Window], first: int, shape: tuple[int, ...]) -> "Axis":
        """Gives the windows' prompts from that position on, padded to `[window, token]`."""
        roles = pad([each.roles[first : each.prompt_length] for each in windows], shape)
        positions = np.arange(first, first + shape[1], dtype=np.int32)
        return cls(np.broadcast_to(positions, shape), roles)


class Selection(NamedTuple):
    """Selects some heads and some rows of a map. None stands for all."""

    heads: Int[Array, " head"] | None = None
    rows: Int[Array, " row"] | None = None

    def of_heads(self, masks: Any) -> Any:
        # A pattern has one entry for all heads, to which an index is clipped.
        return masks if self.heads is None else jax.tree.map(lambda a: a[self.heads], masks)

    def of_rows(self, array: Array, axis: int = 0) -> Array:
        """Gives zeros for the rows that fill up the last block."""
        return array if self.rows is None else array.take(self.rows, axis, fill_value=0)

    def of(self, array: Array) -> Array:
        """Takes an array that leads with `[head, row]`."""
        return self.of_rows(self.of_heads(array), axis=1)


class MapBlock(NamedTuple):
    """The scores in one part of a map."""

    selection: Selection
    attention: Attention
    scores: Maps
    absent: Bool[Array, "1 #row col"]
    sides: Sides
    value: Columns
    trained: Intervention

    def treated(self, *masks: Intervention | Mask) -> Treated:
        """Applies the trained mask, and then those that are given."""
        own = self.selection.of_heads([self.trained, *masks])
        return apply_masks(self.scores, self.absent, self.sides, own)

    def outputs(self, *masks: Intervention) -> Float[Array, "head row head_dim"]:
        return self.attention.outputs(self.treated(*masks), self.value)[0]


class AttentionMap(NamedTuple):
    """One layer's attention in one window. Its rows may be only the last of the tokens."""

    attention: Attention
    query: Outputs
    key: Float[Array, "col group head_dim"]
    value: Float[Array, "col group head_dim"]
    rows: Axis
    cols: Axis
    trained: Intervention

    def outputs(self) -> Outputs:
        """A backward pass computes each block's scores again, and so keeps none of them."""
        return self.by_row(MapBlock.outputs)

    def by_row(
        self, work: Callable[[MapBlock], Float[Array, "head row *figure"]]
    ) -> Float[Array, "row head *figure"]:
        return self._by_block(work, ()).swapaxes(0, 1)[: len(self.query)]

    def summed(
        self,
        work: Callable[[MapBlock], Float[Array, "pattern head *figure"]],
        patterns: Sequence[Intervention],
    ) -> Float[Array, "pattern head *figure"]:
        """Adds up what `work` finds in each block, where it applies those patterns."""
        found = self._by_block(lambda block: work(block).swapaxes(0, 1)[:, None], patterns)
        return found.sum(1).swapaxes(0, 1)

    def _by_block(
        self, work: Callable[[MapBlock], Array], patterns: Sequence[Intervention]
    ) -> Float[Array, "head row ..."]:
        """Joins the blocks' results along their heads or their rows, the first two axes."""
        height, heads, _ = self.query.shape
        if height <= ROWS_AT_ONCE or height * len(self.key) <= CELLS_AT_ONCE:
            return work(self._block(Selection()))
        one = jax.checkpoint(lambda selection: work(self._block(selection)))
        if self.attention.needs_whole_map or any(each.ranks for each in (self.trained, *patterns)):
            return jax.lax.map(one, Selection(heads=jnp.arange(heads)[:, None]))[:, 0]
        rows = jnp.arange(round_up(height, ROWS_AT_ONCE)).reshape(-1, ROWS_AT_ONCE)
        found = jax.lax.map(one, Selection(rows=rows)).swapaxes(0, 1)
        return found.reshape(heads, -1, *found.shape[3:])

    def _block(self, selection: Selection) -> MapBlock:
        attention, cols = self.attention, self.cols
        query, key, value = (each.swapaxes(0, 1) for each in (self.query, self.key, self.value))
        if selection.heads is not None:
            group = selection.heads // (len(query) // len(key))
            attention, key, value = attention.of_head(selection.heads[0]), key[group], value[group]
        rows = jax.tree.map(selection.of_rows, self.rows)
        absent = attention.absent(rows.positions, cols.positions, cols.roles)
        if cols.sequences is not None:
            absent |= (cols.sequences != 0) & (cols.sequences != rows.sequences[:, None])
        return MapBlock(
            selection=selection,
            attention=attention,
            scores=attention.scores(selection.of(query), key, rows.positions, cols.positions),
            absent=absent[None],
            sides=Sides(
                rows.roles, cols.roles, rows.positions[:, None] == cols.positions, cols.positions
            ),
            value=value,
            trained=self.trained,
        )
