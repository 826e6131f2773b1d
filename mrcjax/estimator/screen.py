"""A gradient screen: what each condition does to a window's margins, to first order.

A backward pass gives `g`, the gradient of a margin (the best span's lead over some rivals) with
respect to each head's output. `d` is what a condition does to that output. To first order the
margin moves by `g·d`; `‖g‖‖d‖` bounds that, and hints at what the first order misses.
The screen only steers the sampling. If it is wrong, intervals widen, and nothing is biased.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from mrcjax.data.metrics import Metric
from mrcjax.engine.base import Engine, Tick, Tiling, stack
from mrcjax.models.encoder import Embedding, Encoder, Layer
from mrcjax.models.network import VERY_LOW, Linear
from mrcjax.prompts.windows import Window, pad
from mrcjax.readouts.rivals import Contest, count_kinds, find_contest
from mrcjax.readouts.spans import span_scores
from mrcjax.settings import Decoding
from mrcjax.zones.masks import Hiding

States = Float[Array, "window token width"]
Gradients = Float[Array, "window kind token width"]
Roles = UInt8[Array, "window token"]


@dataclasses.dataclass(frozen=True)
class Sensitivity:
    """What the screen finds in one window."""

    contest: Contest
    #: `g·d`, summed over the rows, heads and layers that a condition touches.
    shift: Float[np.ndarray, "condition kind"]
    #: `‖g‖‖d‖`. Rows add in squares, as unrelated errors do; heads and layers add plainly.
    bound: Float[np.ndarray, "condition kind"]


@jax.jit
def _embed(embedding: Embedding, ids: Int[Array, "window token"], roles: Roles) -> States:
    return jax.vmap(embedding, (0, 0, None))(ids, roles, jnp.arange(ids.shape[1]))


@jax.jit
def _forward(layer: Layer, x: States, roles: Roles, trained: Hiding) -> States:
    return jax.vmap(lambda x, roles: layer(x, roles, [trained.mask(roles)])[0])(x, roles)


@functools.partial(jax.jit, static_argnames="decoding")
def _span_scores(
    span: Linear, x: States, roles: Roles, decoding: Decoding
) -> tuple[Float[Array, "window start extent"], Float[Array, " window"]]:
    """Of the spans, and of "no answer"."""

    def scores(x: Array, roles: Array) -> tuple[Array, Any]:
        logits = span(x)
        no_answer = logits[0].sum() - decoding.threshold if decoding.no_answer else VERY_LOW
        return span_scores(logits, roles, decoding.max_answer_length), no_answer

    return jax.vmap(scores)(x, roles)


@jax.jit
def _through_span(span: Linear, slopes: Float[Array, "window kind token edge"]) -> Gradients:
    return slopes @ span.kernel[...].T


@jax.jit
def _backward(
    layer: Layer,
    x: States,
    roles: Roles,
    trained: Hiding,
    tables: UInt8[Array, "zone role"],
    above: Gradients,
) -> tuple[Gradients, Float[Array, "window zone head kind 2"]]:
    """The gradients below a layer, and shift and doubt for each zone in each of its heads."""

    def one(x: Array, roles: Array, above: Array) -> tuple[Array, Array]:
        kept = trained.mask(roles)

        def run(x: Array, nudge: Array) -> tuple[Array, Any]:
            qkv = layer.project(x)
            outputs = layer.attend(qkv, roles, [kept])[0]
            return layer.feed(layer.mix(x, outputs + nudge)), (qkv, outputs)

        still = jnp.zeros_like(x).reshape(len(x), layer.shape.heads, -1)
        _, pull, (qkv, outputs) = jax.vjp(run, x, still, has_aux=True)
        below, g = jax.vmap(pull)(above)

        def sensitivities(table: Array) -> Array:
            d = layer.attend(qkv, roles, [kept, Hiding(table[None], None).mask(roles)])[0] - outputs
            bound = jnp.sqrt(((g**2).sum(-1) * (d**2).sum(-1)).sum(1))
            return jnp.stack([(g * d).sum((1, 3)).T, bound.T], -1)

        return below, jax.lax.map(sensitivities, tables)

    return jax.vmap(one)(x, roles, above)


class Screen:
    """Rates the conditions that hide fixed cells of a transformer. Of others it says nothing."""

    def __init__(self, engine: Engine, metric: Metric) -> None:
        self._engine, self._metric = engine, metric
        self._kinds = count_kinds(engine.decoding)
        plain = [
            engine.network.is_stepwise and not (hiding.rules or condition.function)
            for condition, hiding in zip(engine.conditions, engine.hidings, strict=True)
        ]
        self.rates: Bool[np.ndarray, " condition"] = np.array(plain)
        tables = np.stack([hiding.table for hiding in engine.hidings])
        # The baseline's empty table sorts first. It needs no screening.
        distinct, which = np.unique(
            tables.reshape(-1, tables.shape[-1]), axis=0, return_inverse=True
        )
        self._tables, self._which = distinct[1:], which.reshape(tables.shape[:3])

    @property
    def is_useful(self) -> bool:
        return bool(self.rates[1:].any())

    def flops(self, window: Window) -> float:
        """Two forward passes, a backward one for each margin, and the attention for each zone."""
        network: Any = self._engine.network
        if not self.is_useful:
            return 0.0
        attention = network.shape.layers * len(window) * network.step_flops(len(window))["attend"]
        passes = (2 + self._kinds) * network.flops(len(window))
        return passes + (self._kinds + len(self._tables)) * attention

    def sensitivities(
        self, network: Encoder, windows: Sequence[Window], tiling: Tiling, tick: Tick
    ) -> list[Sensitivity]:
        order = sorted(range(len(windows)), key=lambda at: len(windows[at]))
        found: dict[int, Sensitivity] = {}
        for at in range(0, len(order), tiling.group):
            chosen = order[at : at + tiling.group]
            batch = self._screen(network, [windows[each] for each in chosen], tiling)
            found.update(zip(chosen, batch, strict=True))
            tick(sum(self.flops(windows[each]) for each in chosen))
        return [found[at] for at in range(len(windows))]

    def _screen(
        self, network: Encoder, windows: Sequence[Window], tiling: Tiling
    ) -> list[Sensitivity]:
        engine, depth = self._engine, network.shape.layers
        shape = tiling.bucket(len(windows[-1])), tiling.group
        roles = pad([window.roles for window in windows], *shape)
        states = [_embed(network.embedding, pad([each.ids for each in windows], *shape), roles)]
        for index in range(depth):
            states.append(
                _forward(network.layer(index), states[-1], roles, engine.trained_mask[index])
            )
        scores = jax.device_get(_span_scores(network.span, states.pop(), roles, engine.decoding))
        contests = [
            find_contest(window, spans, no_answer, self._metric, self._kinds)
            for window, spans, no_answer in zip(windows, *scores, strict=False)
        ]
        slopes = stack([contest.slopes for contest in contests], tiling.group)
        gradients, terms = _through_span(network.span, slopes), []
        for index in reversed(range(depth)):
            inputs = states.pop(), roles, engine.trained_mask[index], self._tables
            gradients, found = _backward(network.layer(index), *inputs, gradients)
            terms.append(found)
        # [window, layer, zone, head, kind, 2], with zeros for the empty table.
        by_zone = np.insert(np.stack(terms[::-1], 1), 0, 0, axis=2)
        layer, head = np.ogrid[:depth, : network.shape.heads]
        by_condition = (each[layer, self._which, head].sum((1, 2)) for each in by_zone)
        return [
            Sensitivity(contest, sums[..., 0], sums[..., 1])
            for contest, sums in zip(contests, by_condition, strict=False)
        ]
