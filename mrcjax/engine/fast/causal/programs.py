"""A language model's programs: the steps of a layer, on a batch's new tokens.

Shapes are static, and only the loops' bounds vary. So the same few programs serve every layer,
condition and length. A CPU launches the steps one by one, and an accelerator `all_layers`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mrcjax.engine.fast.causal.tiles import Cached, Columns, Places, attend_tile
from mrcjax.engine.fast.causal.token_tree import Predictions
from mrcjax.engine.fast.causal.tokens import Tokens
from mrcjax.engine.fast.padded_steps import Flat
from mrcjax.engine.fast.rows import Rows, in_chunks
from mrcjax.engine.fused import Kernel
from mrcjax.zones.masks import Intervention, Mask, mlp_treatment
from mrcjax.zones.patches import Patches

#: A CPU goes through the vocabulary in stretches whose logits stay in its cache.
_TOKENS_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The static shapes of the programs."""

    layers: int
    #: The rows in one product with the weights, and in one round of attention, largest first.
    products: tuple[int, ...]
    rounds: tuple[int, ...]
    #: A tile has at most so many rows, and a block so many columns.
    height: int
    width: int
    kernel: Kernel | None = None
    #: Whether each pair has a tile to itself, with one block. To rank its cells takes that.
    whole_maps: bool = False


class Buffers(NamedTuple):
    """The first two go by layer and slot, and the others by a token's place in the batch."""

    keys_and_values: Float[Array, "layer*slot group*2*head_dim"]
    #: Each layer's input, for the lowest slots. Pairs start from those.
    kept: Float[Array, "layer*kept_slot width"]
    states: Float[Array, "token width"]
    #: The queries, and after the attention the heads' outputs.
    heads: Float[Array, "token head*head_dim"]


class Treatment(NamedTuple):
    """What a batch's conditions do. An axis of size 1 stands for all entries, or all layers."""

    #: Each leads with `[entry, layer]`.
    masks: Sequence[Intervention | Mask]
    acts: Bool[Any, "entry layer"]
    patches: Patches | None = None

    def in_layer(self, layer: Array) -> "Treatment":
        own = self.masks, self.acts
        masks, acts = jax.tree.map(lambda array: jnp.take(array, layer, 1, mode="clip"), own)
        return Treatment(masks, acts, self.patches)


class Active(NamedTuple):
    """The tokens that take part in one layer."""

    #: Those that have keys there, and each token's number among them.
    present: Rows
    numbers: Int[Array, " token"]
    #: Those whose keys are computed, and those whose output is.
    projected: Rows
    attending: Rows


_step = functools.partial(jax.jit, static_argnames="sizes", donate_argnames="buffers")


def _take(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="clip")


def _in_layer(buffer: Array, layer: Any, slots: Array, sizes: Sizes) -> Array:
    """Gives the slots' rows in a buffer of all layers. Those that it lacks lie outside it."""
    count = len(buffer) // sizes.layers
    return jnp.where(slots < count, layer * count + slots, len(buffer))


@_step
def start(buffers: Buffers, embedding: Flat, tokens: Tokens, sizes: Sizes) -> Buffers:
    """Gives each new token its input to its first layer."""

    def step(places: Places, states: Array) -> Array:
        own = tokens.take(places)
        rows = _in_layer(buffers.kept, own.first_layers, own.baseline_slots, sizes)
        embedded = embedding.module()(own.ids, own.roles, own.positions)
        x = jnp.where(own.first_layers[:, None] > 0, _take(buffers.kept, rows), embedded)
        return states.at[places].set(x, mode="drop")

    new = Rows.where(tokens.is_new)
    return buffers._replace(states=in_chunks(step, buffers.states, new, sizes.products[:1]))


@functools.partial(jax.jit, static_argnames="sizes")
def select(tokens: Tokens, layer: Array, sizes: Sizes) -> Active:
    has_begun = tokens.first_layers <= layer
    present, computed = has_begun | ~tokens.is_new, has_begun & tokens.is_new
    is_needed = tokens.chooses | (layer < sizes.layers - 1) | sizes.whole_maps
    return Active(
        present=Rows.where(present),
        numbers=jnp.cumsum(present) - 1,
        projected=Rows.where(computed),
        attending=Rows.where(computed & is_needed),
    )


@_step
def project(
    buffers: Buffers, block: Flat, tokens: Tokens, layer: Array, rows: Rows, sizes: Sizes
) -> Buffers:
    def step(places: Places, buffers: Buffers) -> Buffers:
        own, x = tokens.take(places), _take(buffers.states, places)
        query, key, value = block.module().project_grouped(x, own.positions)
        slots = jnp.where(own.is_new, own.slots, len(buffers.keys_and_values))

        def written(buffer: Array, values: Array) -> Array:
            values = values.reshape(len(x), -1).astype(buffer.dtype)
            return buffer.at[_in_layer(buffer, layer, slots, sizes)].set(values, mode="drop")

        return buffers._replace(
            keys_and_values=written(buffers.keys_and_values, jnp.stack([key, value], 2)),
            kept=written(buffers.kept, x),
            heads=buffers.heads.at[places].set(query.reshape(len(x), -1), mode="drop"),
        )

    return in_chunks(step, buffers, rows, sizes.products)


@_step
def attend(
    buffers: Buffers,
    block: Flat,
    tokens: Tokens,
    layer: Array,
    active: Active,
    treatment: Treatment,
    sizes: Sizes,
) -> Buffers:
    module, cache = block.module(), buffers.keys_and_values
    treatment, head_dim = treatment.in_layer(layer), module.shape.head_dim

    def read(cols: Tokens) -> Cached:
        # Below its first layer, a pair's token has the baseline's key and value.
        slots = jnp.where(layer < cols.first_layers, cols.baseline_slots, cols.slots)
        return _take(cache, _in_layer(cache, layer, slots, sizes)).reshape(
            len(slots), -1, 2, head_dim
        )

    def step(places: Places, heads: Array) -> Array:
        tiles = places.reshape(-1, min(len(places), sizes.height))
        queries = _take(heads, tiles).reshape(*tiles.shape, -1, head_dim)

        def under(masks: Sequence[Intervention | Mask]) -> Array:
            one = functools.partial(
                attend_tile,
                attention=module.attention(),
                columns=Columns(tokens, active.present, active.numbers, read),
                masks=masks,
                patches=treatment.patches,
                layer=layer,
                width=sizes.width,
                kernel=sizes.kernel,
            )
            return jax.vmap(one)(queries, tiles) if len(tiles) > 1 else one(queries[0], tiles[0])

        if treatment.masks:
            own = tokens.take(places)
            acts = (_take(treatment.acts, own.entries) & own.is_new).any()
            outputs = jax.lax.cond(acts, lambda: under(treatment.masks), lambda: under([]))
        else:
            outputs = under([])
        return heads.at[places].set(outputs.reshape(len(places), -1), mode="drop")

    def one_pair(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, heads = state
        places = active.attending.at(done + jnp.arange(sizes.height))
        starts = places - tokens.take(places).earlier
        is_own = starts == starts[0]
        return done + is_own.sum(), step(jnp.where(is_own, places, tokens.length), heads)

    if sizes.whole_maps:
        count = active.attending.count
        begun = jnp.zeros_like(count), buffers.heads
        _, heads = jax.lax.while_loop(lambda state: state[0] < count, one_pair, begun)
    else:
        heads = in_chunks(step, buffers.heads, active.attending, sizes.rounds)
    return buffers._replace(heads=heads)


@_step
def feed(
    buffers: Buffers,
    block: Flat,
    tokens: Tokens,
    layer: Array,
    rows: Rows,
    treatment: Treatment | None,
    sizes: Sizes,
) -> Buffers:
    """Mixes the heads' outputs, and takes the result through the feed-forward block."""
    module, masks = block.module(), treatment.in_layer(layer).masks if treatment else []

    def step(places: Places, states: Array) -> Array:
        own = tokens.take(places)
        outputs = _take(buffers.heads, places).reshape(len(places), module.shape.heads, -1)
        by_row = jax.tree.map(lambda each: _take(each, own.entries), masks)
        if treatment and treatment.patches:
            by_row = treatment.patches.filled_by_row(by_row, layer, own.patch_slots)
        treat = mlp_treatment(by_row, own.roles)
        fed = module.feed(module.mix(_take(states, places), outputs), treat=treat)
        return states.at[places].set(fed, mode="drop")

    return buffers._replace(states=in_chunks(step, buffers.states, rows, sizes.products))


@_step
def all_layers(
    buffers: Buffers,
    embedding: Flat,
    blocks: Sequence[Flat],
    tokens: Tokens,
    treatment: Treatment,
    shown: Places,
    sizes: Sizes,
) -> tuple[Buffers, Float[Array, "layer shown head*head_dim"]]:
    """Also gives the queries at the places `shown`."""

    def one_layer(layer: Array, state: tuple[Buffers, Array]) -> tuple[Buffers, Array]:
        buffers, queries = state
        # To stack the weights instead would be a second copy of them all.
        block = jax.lax.switch(layer, [lambda each=each: each for each in blocks])
        active = select(tokens, layer, sizes)
        buffers = project(buffers, block, tokens, layer, active.projected, sizes)
        queries = queries.at[layer].set(_take(buffers.heads, shown))
        buffers = attend(buffers, block, tokens, layer, active, treatment, sizes)
        return feed(buffers, block, tokens, layer, active.attending, treatment, sizes), queries

    first = jnp.where(tokens.is_new, tokens.first_layers, sizes.layers).min()
    queries = jnp.zeros((sizes.layers, len(shown), buffers.heads.shape[1]))
    state = start(buffers, embedding, tokens, sizes), queries
    return jax.lax.fori_loop(first, sizes.layers, one_layer, state)


@functools.partial(jax.jit, static_argnames=("head_dim", "sizes"))
def projections(
    cache: Float[Array, "layer*slot group*2*head_dim"],
    queries: Float[Array, "*layer token head*head_dim"],
    layers: Int[Array, " layer"],
    rows: Int[Array, " row"],
    slots: Int[Array, " col"],
    head_dim: int,
    sizes: Sizes,
) -> list[Float[Array, "layer 1 token head head_dim"]]:
    """Gives one window's queries in those rows, and its keys and values in those slots."""
    query = queries[..., rows, :].reshape(len(layers), 1, len(rows), -1, head_dim)
    cached = _take(cache, _in_layer(cache, layers[:, None], slots, sizes)).astype(query.dtype)
    cached = cached.reshape(len(layers), 1, len(slots), -1, 2, head_dim)
    return [query, cached[..., 0, :], cached[..., 1, :]]


@functools.partial(jax.jit, static_argnames="at_once")
def predict(
    flat: Flat,
    states: Float[Array, "token width"],
    places: Int[Array, " row"],
    asked: Int[Array, "row token"],
    at_once: bool,
) -> Predictions:
    head = flat.module()
    x, vocabulary = states[places], head.vocabulary
    size = vocabulary if at_once else min(vocabulary, _TOKENS_AT_ONCE)

    def summary(first: Array) -> Float[Array, "3 row"]:
        # The last stretch overlaps the one before it. Ids are floats, since `argmax` is slow.
        start = jnp.minimum(first, vocabulary - size)
        ids = (start + jnp.arange(size)).astype(jnp.float32)[:, None]
        logits = head.of_stretch(x, start, size)
        best, own = logits.max(0), ids >= first
        total = jnp.where(own, jnp.exp(logits - best), 0).sum(0)
        chosen = jnp.where(logits == best, ids, vocabulary - 1).min(0)
        return jnp.stack([best, total, chosen])

    bests, totals, ids = jax.lax.map(summary, jnp.arange(0, vocabulary, size)).swapaxes(0, 1)
    best = bests.max(0)
    total = jnp.log((totals * jnp.exp(bests - best)).sum(0))
    chosen = jnp.where(bests == best, ids, vocabulary - 1).min(0)
    logits = jax.lax.map(lambda ids: head.of_tokens(x, ids), asked.T)
    return Predictions(chosen.astype(jnp.int32), -total, (logits - best - total).T)
