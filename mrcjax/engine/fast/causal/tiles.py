"""Attention for a tile of rows, against the KV cache.

A tile's rows may belong to many pairs. Its columns are the prefix that they share, once, and then
their own few tokens. It goes through them in blocks, and merges those by their log-sum-exp.

Hydragen and cascade attention do the same. So no pair copies the prompt, and no map is larger than
a tile × a block. Only to rank a zone's cells does a pair get a whole map.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mrcjax.engine.fast.causal.tokens import Tokens
from mrcjax.engine.fast.rows import Rows
from mrcjax.engine.fused import Kernel
from mrcjax.models.arithmetic import computed_once, log_totals
from mrcjax.models.attention import Attention, Maps, Outputs
from mrcjax.zones.effects import Treated
from mrcjax.zones.masks import VERY_LOW, Intervention, Mask, Sides, apply_masks
from mrcjax.zones.patches import Patches

Places = Int[Array, " token"]
#: With grouped queries, several heads share a key and a value. Those lie side by side.
Cached = Float[Array, "col group 2 head_dim"]


class Partial(NamedTuple):
    """The attention of some rows to some of their columns."""

    outputs: Float[Array, "head row head_dim"]
    #: The logarithm of the softmax's denominator.
    log_totals: Float[Array, "head row 1"]
    #: As in `Treated`.
    added: tuple[Float[Array, "head row head_dim"], ...] = ()

    def merged(self, other: "Partial") -> "Partial":
        share = jax.nn.sigmoid(other.log_totals - self.log_totals)
        # A term is the same in each block where it is not zero, and counts once.
        terms = zip(self.added, other.added, strict=True)
        return Partial(
            outputs=(1 - share) * self.outputs + share * other.outputs,
            log_totals=jnp.logaddexp(self.log_totals, other.log_totals),
            added=tuple(jnp.where(new == 0, old, new) for old, new in terms),
        )


class Columns(NamedTuple):
    """What there is to attend to in one layer."""

    tokens: Tokens
    #: The tokens that have keys there, and each token's number among those.
    present: Rows
    numbers: Int[Array, " token"]
    read: Callable[[Tokens], Cached]

    def of_tile(self, rows: Places) -> tuple[Callable[[Array], Places], Int[Array, ""]]:
        """Gives a function from a tile's columns to their places, and how many it has."""
        own, outside = self.tokens.take(rows), self.tokens.length
        shares = own.prefix_lengths > 0
        prefix_start = jnp.where(shares, own.prefix_starts, outside).min()
        prefix_stop = jnp.where(shares, own.prefix_starts + own.prefix_lengths, 0).max()
        in_prefix = jnp.maximum(prefix_stop - prefix_start, 0)
        first = self.numbers[rows[0] - own.earlier[0]]
        last = self.numbers[jnp.where(own.is_new, rows, 0).max()]
        count = jnp.where(own.is_new[0], in_prefix + last + 1 - first, 0)

        def places(cols: Array) -> Places:
            own = self.present.at(first + cols - in_prefix)
            return jnp.where(
                cols < in_prefix, prefix_start + cols, jnp.where(cols < count, own, outside)
            )

        return places, count


def attend_tile(
    query: Outputs,
    row_places: Places,
    *,
    attention: Attention,
    columns: Columns,
    masks: Sequence[Intervention | Mask],
    patches: Patches | None,
    layer: Array,
    width: int,
    kernel: Kernel | None,
) -> Outputs:
    """`masks` lead with their entries. A block has `width` columns."""
    rows, (places, count) = columns.tokens.take(row_places), columns.of_tile(row_places)

    def in_block(block: Array) -> Partial:
        col_places = places(block * width + jnp.arange(width))
        cols = columns.tokens.take(col_places)
        cached = columns.read(cols)
        keys, values = cached.transpose(2, 1, 0, 3)
        scores = attention.scores(query.swapaxes(0, 1), keys, rows.positions, cols.positions)
        absent = attention.absent(rows.positions, cols.positions, cols.roles)
        absent = computed_once(absent | ~_sees(rows, row_places, cols, col_places))
        sides = Sides(rows.roles, cols.roles, row_places[:, None] == col_places, cols.positions)
        own = [_of_rows(mask, rows, cols) for mask in masks]
        if not own or any(mask.ranks for mask in own):  # then the tile is one pair's
            own = [mask[0] for mask in own]
            own = patches.filled(own, layer, rows.patch_slots) if patches else own
            treated = apply_masks(scores, absent[None], sides, own)
        else:
            own = patches.filled_by_row(own, layer, rows.patch_slots) if patches else own
            treated = _row_by_row(scores, absent[None], sides, own)
        if kernel and attention.is_dot_product:
            # Only the hidden cells are used, so those scores are never computed.
            given = query[:, None], cached.swapaxes(1, 2), treated.hidden, attention.precision
            outputs, totals = kernel(*given)
            return Partial(outputs.swapaxes(0, 1), totals.swapaxes(0, 1))
        outputs, _ = attention.outputs(treated._replace(added=()), values)
        return Partial(outputs, log_totals(treated.scores, treated.hidden), treated.added)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(in_block, 0))
    nothing = zeros._replace(log_totals=zeros.log_totals + VERY_LOW)
    blocks = -(-count // width)
    whole = jax.lax.fori_loop(0, blocks, lambda at, done: done.merged(in_block(at)), nothing)
    return functools.reduce(jnp.add, whole.added, whole.outputs).swapaxes(0, 1)


def _sees(
    rows: Tokens, row_places: Places, cols: Tokens, col_places: Places
) -> Bool[Array, "row col"]:
    """Whether the column lies in the row's own sequence."""
    in_prefix = col_places - rows.prefix_starts[:, None]
    behind = row_places[:, None] - col_places
    is_shared = (in_prefix >= 0) & (in_prefix < rows.prefix_lengths[:, None])
    return is_shared | ((behind >= 0) & (behind < cols.followers))


def _of_rows(mask: Intervention | Mask, rows: Tokens, cols: Tokens) -> Intervention | Mask:
    """Gives each row its own entry. A function's cells go by the tokens' positions."""

    def of_array(array: Array) -> Array:
        if array.dtype != bool:
            return array.at[rows.entries].get(mode="clip")
        cells = array.at[rows.entries[:, None], :, rows.positions[:, None], cols.positions]
        return cells.get(mode="clip").swapaxes(1, 2)[:, :, None]

    return jax.tree.map(of_array, mask)


def _row_by_row(
    scores: Maps, absent: Array, sides: Sides, by_row: Sequence[Intervention | Mask]
) -> Treated:
    def one_row(
        scores: Array, absent: Array, role: Array, itself: Array, masks: Sequence
    ) -> Treated:
        own = sides._replace(rows=role[None], itself=itself[None])
        treated = apply_masks(scores[:, None], absent[:, None], own, masks)
        return jax.tree.map(lambda each: each[:, 0], treated)

    return jax.vmap(one_row, (1, 1, 0, 0, 0), 1)(scores, absent, sides.rows, sides.itself, by_row)
