"""A gradient screen: what each condition does to a window's margins, to first order.

A backward pass gives `g`, the gradient of a margin (the answer's lead over some rivals) with
respect to each head's output. `d` is what a condition does to that output. To first order the
margin moves by `g·d`; `‖g‖‖d‖` bounds that, and hints at what the first order misses.
The screen only steers the sampling. If it is wrong, intervals widen, and nothing is biased.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from mrcjax.engine.base import Engine, Tick, Tiling
from mrcjax.engine.condition_tables import stacked
from mrcjax.models.blocks import Block, Stack
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, pad
from mrcjax.readouts.readout import OnePassReadout
from mrcjax.zones.masks import Hiding

States = Float[Array, "window token width"]
Gradients = Float[Array, "window kind token width"]
Roles = UInt32[Array, "window token"]


@dataclasses.dataclass(frozen=True)
class Sensitivity:
    """What the screen finds in one window."""

    #: Its margins, in the readout's own form.
    contest: Any
    #: `g·d`, summed over the rows, heads and layers that a condition touches.
    shift: Float[np.ndarray, "condition kind"]
    #: `‖g‖‖d‖`. Rows add in squares, as unrelated errors do; heads and layers add plainly.
    bound: Float[np.ndarray, "condition kind"]


@jax.jit
def _embed(embed: Any, ids: Int[Array, "window token"], roles: Roles) -> States:
    return jax.vmap(embed, (0, 0, None))(ids, roles, jnp.arange(ids.shape[1]))


@jax.jit
def _forward(block: Block, x: States, roles: Roles, trained: Hiding) -> States:
    return jax.vmap(lambda x, roles: block(x, roles, [trained])[0])(x, roles)


@functools.partial(jax.jit, static_argnames="readout")
def _candidates(head: Any, x: States, roles: Roles, readout: OnePassReadout) -> Any:
    return jax.vmap(lambda x, roles: readout.candidates(head(x), roles))(x, roles)


@jax.jit
def _through_head(
    head: Any, x: States, slopes: Float[Array, "window kind token logit"]
) -> Gradients:
    return jax.vmap(lambda x, slopes: jax.vmap(jax.vjp(head, x)[1])(slopes)[0])(x, slopes)


@jax.jit
def _backward(
    block: Block,
    x: States,
    roles: Roles,
    trained: Hiding,
    tables: UInt32[Array, "table zone 3"],
    above: Gradients,
) -> tuple[Gradients, Float[Array, "window zone head kind 2"]]:
    """The gradients below a layer, and shift and bound for each zone in each of its heads."""
    attend = block.attention()

    def one(x: Array, roles: Array, above: Array) -> tuple[Array, Array]:
        def run(x: Array, nudge: Array) -> tuple[Array, Any]:
            qkv = block.project(x, jnp.arange(len(x)))
            outputs = attend(qkv, roles, [trained])[0]
            return block.feed(block.mix(x, outputs + nudge)), (qkv, outputs)

        still = jnp.zeros((len(x), block.shape.heads, block.shape.depth))
        _, pull, (qkv, outputs) = jax.vjp(run, x, still, has_aux=True)
        below, g = jax.vmap(pull)(above)

        def sensitivities(table: Array) -> Array:
            d = attend(qkv, roles, [trained, Hiding(table[None])])[0] - outputs
            bound = jnp.sqrt(((g**2).sum(-1) * (d**2).sum(-1)).sum(1))
            return jnp.stack([(g * d).sum((1, 3)).T, bound.T], -1)

        return below, jax.lax.map(sensitivities, tables)

    return jax.vmap(one)(x, roles, above)


class Screen:
    """Rates the conditions that hide fixed cells of a stack of blocks. Of others it is silent."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._stack = engine, engine.network.stack()
        hidings = list(map(engine.tables.whole, range(len(engine.conditions))))
        plain = [
            self._stack is not None
            and not (engine.anatomy.causal or condition.custom or condition.draws("heads"))
            and not hiding.rules
            and hiding.table.shape == hidings[0].table.shape
            for condition, hiding in zip(engine.conditions, hidings, strict=True)
        ]
        self.rates: Bool[np.ndarray, " condition"] = np.array(plain)
        tables = np.stack(
            [hidings[at if is_rated else 0].table for at, is_rated in enumerate(plain)]
        )
        # The baseline's empty table sorts first. It needs no screening.
        distinct, which = np.unique(
            tables.reshape(-1, *tables.shape[-2:]), axis=0, return_inverse=True
        )
        self._tables, self._which = distinct[1:], which.reshape(tables.shape[:3])

    @property
    def is_useful(self) -> bool:
        return bool(self.rates[1:].any())

    def flops(self, window: Window) -> float:
        """Two forward passes, a backward one for each margin, and the attention for each zone."""
        if not (self._stack and self.is_useful):
            return 0.0
        blocks, kinds, length = self._stack.blocks, self._engine.readout.margin_kinds, len(window)
        attention = len(blocks) * length * blocks[0].flops(length)["attend"]
        passes = (2 + kinds) * self._engine.network.flops(length)
        return passes + (kinds + len(self._tables)) * attention

    def sensitivities(
        self, network: Network, windows: Sequence[Window], tiling: Tiling, tick: Tick
    ) -> list[Sensitivity]:
        stack: Any = network.stack()
        order = sorted(range(len(windows)), key=lambda at: len(windows[at]))
        found: dict[int, Sensitivity] = {}
        for at in range(0, len(order), tiling.group):
            chosen = order[at : at + tiling.group]
            batch = self._screen(stack, [windows[each] for each in chosen], tiling)
            found.update(zip(chosen, batch, strict=True))
            tick(sum(self.flops(windows[each]) for each in chosen))
        return [found[at] for at in range(len(windows))]

    def _screen(self, stack: Stack, windows: Sequence[Window], tiling: Tiling) -> list[Sensitivity]:
        readout, trained = self._engine.readout, self._engine.trained_mask
        shape = tiling.bucket(len(windows[-1])), tiling.group
        roles = pad([self._engine.tables.marked(each).roles for each in windows], *shape)
        states = [_embed(stack.embed, pad([each.ids for each in windows], *shape), roles)]
        for index, block in enumerate(stack.blocks):
            states.append(_forward(block, states[-1], roles, trained[index]))
        candidates = jax.device_get(_candidates(stack.head, states[-1], roles, readout))
        own = (jax.tree.map(operator.itemgetter(at), candidates) for at in range(len(windows)))
        contests, slopes = zip(*map(readout.contest, windows, own), strict=True)
        gradients, terms = (
            _through_head(stack.head, states.pop(), stacked(slopes, tiling.group)),
            [],
        )
        for index, block in reversed(list(enumerate(stack.blocks))):
            inputs = states.pop(), roles, trained[index], self._tables
            gradients, found = _backward(block, *inputs, gradients)
            terms.append(found)
        # [window, layer, zone, head, kind, 2], with zeros for the empty table.
        by_zone = np.insert(np.stack(terms[::-1], 1), 0, 0, axis=2)
        layer, head = np.indices(self._which.shape[1:])
        by_condition = (each[layer, self._which, head].sum((1, 2)) for each in by_zone)
        return [
            Sensitivity(contest, sums[..., 0], sums[..., 1])
            for contest, sums in zip(contests, by_condition, strict=False)
        ]
