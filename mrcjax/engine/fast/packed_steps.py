"""The packed layout's programs: the steps of a layer, on chosen rows of packed buffers.

Shapes are static, and only the loops' bounds vary. So the same few programs serve every layer,
condition and length, and a half-empty batch costs half. Each program overwrites `into`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from mrcjax.engine.base import Tiling
from mrcjax.engine.fast.packing import Segments
from mrcjax.engine.fast.rows import Rows, in_chunks
from mrcjax.models.blocks import Block
from mrcjax.readouts.readout import OnePassReadout
from mrcjax.zones.masks import Intervention, mlp_treatment
from mrcjax.zones.patches import Patching

States = Float[Array, "token width"]
Projections = Float[Array, "token 3*width"]
Outputs = Float[Array, "token width"]

_step = functools.partial(jax.jit, static_argnames="tiling", donate_argnames="into")


class Amendments(NamedTuple):
    """For each segment: its pair, the head to recompute, and its window's place in the baseline."""

    pair: Int[Any, " segment"]
    head: Int[Any, " segment"]
    source: Int[Any, " segment"]


def _take(array: Array, index: Any) -> Array:
    return array.at[index].get(mode="clip")


take = jax.jit(_take)


def _take_head(
    array: Array, rows: Array, head: Array, head_dim: int
) -> Float[Array, "token head_dim"]:
    return jax.vmap(
        lambda row: jax.lax.dynamic_slice(array, (row, head * head_dim), (1, head_dim))[0]
    )(rows)


def _map_rows(
    compute: Callable[[Array, Array], Array], into: Array, rows: Rows, tiling: Tiling
) -> Array:
    def step(index: Array, into: Array) -> Array:
        return into.at[index].set(compute(index, into), mode="drop")

    return in_chunks(step, into, rows, [tiling.chunk, max(tiling.chunk // 8, 1)])


def _map_segments(
    compute: Callable[[Array, Array, Array], Array],
    write: Callable[[Array, Array, Array], Array],
    into: Array,
    roles: UInt32[Array, " token"],
    segments: Segments,
    tiling: Tiling,
) -> Array:
    """`compute(segment, rows, roles)` sees a segment padded to its bucket's length."""

    def body(length: int, segment: Array, into: Array) -> Array:
        place = jnp.arange(length)
        inside = place < segments.length[segment]
        rows = jnp.where(inside, segments.start[segment] + place, tiling.tokens)
        return write(into, rows, compute(segment, rows, jnp.where(inside, _take(roles, rows), 0)))

    for bucket, length in enumerate(tiling.buckets):
        first, stop = segments.bounds[bucket], segments.bounds[bucket + 1]
        into = jax.lax.fori_loop(first, stop, functools.partial(body, length), into)
    return into


@functools.partial(_step, keep_unused=True)
def embed(
    into: States,
    embedding: Any,
    tokens: tuple[Int[Array, " token"], UInt32[Array, " token"], Int[Array, " token"]],
    tiling: Tiling,
) -> States:
    """`tokens` are the ids, the roles and the positions. DeBERTa's embedding takes them whole."""
    return embedding(*tokens)


@_step
def copy(
    into: Array, other: Array, source: Int[Array, " token"], rows: Rows, tiling: Tiling
) -> Array:
    return _map_rows(lambda at, _: _take(other, _take(source, at)), into, rows, tiling)


@_step
def project(
    into: Projections,
    block: Block,
    x: States,
    positions: Int[Array, " token"],
    rows: Rows,
    tiling: Tiling,
) -> Projections:
    def compute(at: Array, _: Array) -> Array:
        return block.project(_take(x, at), _take(positions, at)).reshape(len(at), -1)

    return _map_rows(compute, into, rows, tiling)


@_step
def mix(into: States, block: Block, outputs: Outputs, rows: Rows, tiling: Tiling) -> States:
    def compute(at: Array, x: Array) -> Array:
        return block.mix(_take(x, at), _take(outputs, at).reshape(len(at), block.shape.heads, -1))

    return _map_rows(compute, into, rows, tiling)


@_step
def feed(
    into: States,
    block: Block,
    rows: Rows,
    roles: UInt32[Array, " token"],
    owners: Int[Array, " token"],
    interventions: Sequence[Intervention],
    patching: Patching | None,
    tiling: Tiling,
) -> States:
    """`owners` gives each token's segment, by which the interventions go."""

    def compute(at: Array, x: Array) -> Array:
        by_row = [each[_take(owners, at)] for each in interventions]
        if patching:
            slots = _take(patching.slots, at)
            by_row = patching.patches.filled_by_row(by_row, patching.layer, slots)
        return block.feed(_take(x, at), treat=mlp_treatment(by_row, _take(roles, at)))

    return _map_rows(compute, into, rows, tiling)


@_step
def attend(
    into: Outputs,
    block: Block,
    qkv: Projections,
    roles: UInt32[Array, " token"],
    segments: Segments,
    interventions: Sequence[Intervention],
    patching: Patching | None,
    tiling: Tiling,
) -> Outputs:
    """Each of `interventions` holds this layer's tables for every segment."""
    attention = block.attention()

    def compute(segment: Array, rows: Array, roles: Array) -> Array:
        masks = [intervention[segment] for intervention in interventions]
        masks = patching.filled(masks, rows) if patching else masks
        by_head = _take(qkv, rows).reshape(len(rows), 3, block.shape.heads, -1)
        return attention(by_head, roles, masks)[0].reshape(len(rows), -1)

    def write(into: Array, rows: Array, outputs: Array) -> Array:
        return into.at[rows].set(outputs, mode="drop")

    return _map_segments(compute, write, into, roles, segments, tiling)


@_step
def amend(
    into: States,
    block: Block,
    baseline: tuple[Projections, Outputs],
    roles: UInt32[Array, " token"],
    changed: Bool[Array, " token"],
    segments: Segments,
    amendments: Amendments,
    interventions: Sequence[Intervention],
    patching: Patching | None,
    tiling: Tiling,
) -> States:
    """Recomputes single heads, and adds their change to the baseline's mixed states.

    Exact, because `mix` is linear in the heads' outputs, and Q, K and V are still the baseline's.
    """
    (qkv, outputs), attention = baseline, block.attention()

    def compute(segment: Array, rows: Array, roles: Array) -> Array:
        pair, head, start = (array[segment] for array in amendments)
        source = start + jnp.arange(len(rows))
        masks = [intervention[pair] for intervention in interventions]
        masks = [e[head][None] for e in (patching.filled(masks, rows) if patching else masks)]
        heads, head_dim = block.shape.heads, block.shape.head_dim
        own = [_take_head(qkv, source, part * heads + head, head_dim) for part in range(3)]
        new, _ = attention.of_head(head)(jnp.stack(own, 1)[:, :, None], roles, masks)
        change = new[:, 0] - _take_head(outputs, source, head, head_dim)
        return block.mix_head(jnp.where(_take(changed, rows)[:, None], change, 0), head)

    def write(into: Array, rows: Array, change: Array) -> Array:
        return into.at[rows].add(change, mode="drop")

    return _map_segments(compute, write, into, roles, segments, tiling)


@functools.partial(jax.jit, static_argnames=("readout", "tiling"))
def read(
    head: Any,
    x: States,
    rows: Rows,
    roles: UInt32[Array, " token"],
    segments: Segments,
    targets: Int[Array, "segment target"],
    readout: OnePassReadout,
    tiling: Tiling,
) -> Float[Array, "segment field"]:
    logits = jnp.zeros(jax.eval_shape(lambda: head(x)).shape)
    logits = _map_rows(lambda at, _: head(_take(x, at)), logits, rows, tiling)
    place = jnp.arange(tiling.buckets[-1])

    def of_segment(segment: Array) -> Float[Array, " field"]:
        own = segments.start[segment] + place
        own_roles = jnp.where(place < segments.length[segment], _take(roles, own), 0)
        return readout.read(_take(logits, own), own_roles, targets[segment])

    def step(segment: Array, readings: Array) -> Array:
        return readings.at[segment].set(of_segment(segment))

    readings = jnp.zeros((len(targets), readout.fields))
    return jax.lax.fori_loop(0, segments.bounds[-1], step, readings)
