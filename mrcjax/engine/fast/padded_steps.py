"""The padded layout's programs: whole layers on windows of one length, in static shapes.

Only `leave` and `patched` gather, whole windows and rows. What lies between two products has the
precision's `state_type`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.engine.fused import Kernel
from mrcjax.models.arithmetic import state_type
from mrcjax.models.blocks import Block
from mrcjax.readouts.readout import OnePassReadout
from mrcjax.zones.masks import Intervention, Sides, mlp_treatment
from mrcjax.zones.patches import Patches

States = Float[Array, "window token width"]
Projections = Float[Array, "window token 3 head head_dim"]
Outputs = Float[Array, "window token head head_dim"]
Roles = UInt32[Array, "window token"]


@dataclasses.dataclass(frozen=True, eq=False)
class _Structure:
    """Compared by identity, which is quick."""

    definition: Any


_one_structure_each = functools.cache(_Structure)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flat:
    """A module, taken apart once. At every call, that would cost the host more than the call."""

    arrays: list[Array]
    structure: _Structure = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, module: Any) -> "Flat":
        arrays, definition = jax.tree.flatten(module)
        return cls(arrays, _one_structure_each(definition))

    def module(self) -> Any:
        return self.structure.definition.unflatten(self.arrays)


class Windows(NamedTuple):
    """What does not change from layer to layer."""

    roles: UInt32[Any, "window token"]
    targets: Int[Any, "window target"]


class Kept(NamedTuple):
    """One layer of the baseline: its input, and its attention's. Heads lie side by side, since as
    an axis of their own a TPU would pad them to whole tiles."""

    x: States
    qkv: Float[Array, "window token 3*width"]
    outputs: Float[Array, "window token width"]


def _project(block: Block, x: States) -> Projections:
    count, length, _ = x.shape
    qkv = block.project(x.reshape(count * length, -1), jnp.tile(jnp.arange(length), count))
    return qkv.reshape(count, length, *qkv.shape[1:])


def _attend(
    block: Block,
    qkv: Projections,
    roles: Roles,
    interventions: Sequence[Intervention],
    kernel: Kernel | None,
) -> Outputs:
    attention = block.attention()
    if kernel is None or not attention.is_dot_product:
        return jax.vmap(lambda *window: attention(*window)[0])(qkv, roles, interventions)

    def fused(qkv: Array, roles: Array, interventions: Sequence[Intervention]) -> Array:
        place = jnp.arange(len(roles))
        hidden = attention.absent(place, place, roles)[None]
        for intervention in interventions:
            hidden |= intervention.mask(Sides.square(roles)).hidden
        return kernel(qkv, qkv, hidden, attention.precision)[0]

    return jax.vmap(fused)(qkv, roles, interventions)


def _mix_and_feed(
    block: Block, x: States, outputs: Outputs, roles: Roles, interventions: Sequence[Intervention]
) -> States:
    mixed = block.mix(x.reshape(-1, x.shape[-1]), outputs.reshape(-1, *outputs.shape[2:]))
    treat = mlp_treatment([each[:, None] for each in interventions], roles)
    return block.feed(mixed, treat=treat).reshape(x.shape)


@functools.partial(jax.jit, static_argnames="precision")
def embed(
    embedding: Flat, ids: Int[Array, "window token"], windows: Windows, precision: str
) -> tuple[States, Windows]:
    """`windows` come back on the device, where they stay."""
    x = jax.vmap(embedding.module(), (0, 0, None))(ids, windows.roles, jnp.arange(ids.shape[1]))
    return x.astype(state_type(precision)), windows


@functools.partial(jax.jit, static_argnames="kernel")
def advance(
    flat: Flat,
    x: States,
    roles: Roles,
    interventions: Sequence[Intervention],
    kernel: Kernel | None,
) -> tuple[States, States, States]:
    """A layer of the baseline, with its projections and its heads' outputs."""
    block = flat.module()
    outputs = _attend(block, qkv := _project(block, x), roles, interventions, kernel)
    return (
        _mix_and_feed(block, x, outputs, roles, interventions),
        qkv.reshape(*roles.shape, -1),
        outputs.reshape(*roles.shape, -1),
    )


@jax.jit
def patched(
    interventions: Sequence[Intervention],
    patches: Patches,
    layer: Int[Array, ""],
    slots: Int[Array, "pair token"],
) -> list[Intervention]:
    return jax.vmap(patches.filled, (0, None, 0))(interventions, layer, slots)


@functools.partial(jax.jit, static_argnames="kernel")
def leave(
    flat: Flat,
    kept: Kept,
    baseline: Windows,
    chosen: Int[Array, " pair"],
    heads: Int[Array, " pair"] | None,
    interventions: Sequence[Intervention],
    kernel: Kernel | None,
) -> tuple[States, Windows]:
    """The pairs' first masked layer. With `heads`, each pair recomputes only that one head."""
    block = flat.module()
    x, outputs, windows = jax.tree.map(lambda each: each[chosen], (kept.x, kept.outputs, baseline))
    qkv = kept.qkv.reshape(*baseline.roles.shape, 3, block.shape.heads, -1)
    if heads is None:
        outputs = _attend(block, qkv[chosen], windows.roles, interventions, kernel)
        return _mix_and_feed(block, x, outputs, windows.roles, interventions), windows
    attention = block.attention()

    def amend(own: Array, roles: Array, outputs: Array, head: Array, interventions: Any) -> Array:
        masks = [intervention[head][None] for intervention in interventions]
        new, _ = attention.of_head(head)(own[:, :, None], roles, masks)
        is_own = jnp.arange(block.shape.heads)[:, None] == head
        return jnp.where(is_own, new, outputs.reshape(len(roles), block.shape.heads, -1))

    outputs = jax.vmap(amend)(
        qkv[chosen, :, :, heads], windows.roles, outputs, heads, interventions
    )
    return _mix_and_feed(block, x, outputs, windows.roles, interventions), windows


@functools.partial(jax.jit, static_argnames="kernel", donate_argnames="x")
def layer(
    flat: Flat,
    x: States,
    roles: Roles,
    interventions: Sequence[Intervention],
    kernel: Kernel | None,
) -> States:
    """Every later layer of the pairs: nearly all of a sweep's work."""
    block = flat.module()
    outputs = _attend(block, _project(block, x), roles, interventions, kernel)
    return _mix_and_feed(block, x, outputs, roles, interventions)


@functools.partial(jax.jit, static_argnames="readout")
def read(
    head: Flat, x: States, windows: Windows, readout: OnePassReadout
) -> Float[Array, "window field"]:
    return jax.vmap(readout.read)(jax.vmap(head.module())(x.astype(jnp.float32)), *windows)
