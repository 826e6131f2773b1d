"""A gradient screen: how likely each condition is to change an example's answer.

One backward pass gives `g`, the gradient of the margin (the best span's lead over its rivals)
with respect to each head's output. `d` is what a condition does to that output. To first order
the margin moves by `g·d`; `‖g‖‖d‖` bounds that, and hints at what the first order misses.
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

from mrcjax.data.windows import Window, pad
from mrcjax.models.encoder import Embedding, Encoder, Layer
from mrcjax.models.network import VERY_LOW, Linear
from mrcjax.settings import Decoding
from mrcjax.sweep.engine import Engine, Tiling
from mrcjax.sweep.spans import span_scores
from mrcjax.zones.masks import Hiding

#: The weight of `‖g‖‖d‖` beside `g·d`.
_DOUBT = 0.1
#: Keeps the ratings of a near tie finite.
_LEAST_MARGIN = 0.05

States = Float[Array, "window token width"]
Roles = UInt8[Array, "window token"]


@dataclasses.dataclass(frozen=True)
class Signs:
    """What the screen finds in one window."""

    best_score: float
    best_text: str
    margin: float
    #: `g·d` and `‖g‖‖d‖`, summed over the rows, heads and layers that a condition touches.
    shift: Float[np.ndarray, " condition"]
    bound: Float[np.ndarray, " condition"]


@jax.jit
def _embed(embedding: Embedding, ids: Int[Array, "window token"], roles: Roles) -> States:
    return jax.vmap(embedding, (0, 0, None))(ids, roles, jnp.arange(ids.shape[1]))


@jax.jit
def _forward(layer: Layer, x: States, roles: Roles, trained: Hiding) -> States:
    return jax.vmap(lambda x, roles: layer(x, roles, [trained.mask(roles)])[0])(x, roles)


@functools.partial(jax.jit, static_argnames="decoding")
def _margins(span: Linear, x: States, roles: Roles, decoding: Decoding) -> Any:
    """Each window's margin with its best span, and the margin's gradient."""

    def margin(x: Array, roles: Array) -> tuple[Array, Any]:
        logits = span(x)
        spans = span_scores(logits, roles, decoding.max_answer_length)
        no_answer = logits[0].sum() - decoding.threshold if decoding.no_answer else VERY_LOW
        scores = jnp.append(spans.ravel(), no_answer)
        best = scores.argmax()
        # A soft maximum, so that the gradient speaks for every close rival.
        rivals = scores.at[best].set(VERY_LOW)
        lead = scores[best] - jax.lax.stop_gradient(rivals.max())
        soft = jax.nn.logsumexp(rivals)
        found = scores[best], *jnp.divmod(best, spans.shape[1])
        return lead - soft + jax.lax.stop_gradient(soft), found

    return jax.vmap(jax.value_and_grad(margin, has_aux=True))(x, roles)


@jax.jit
def _backward(
    layer: Layer,
    x: States,
    roles: Roles,
    trained: Hiding,
    tables: UInt8[Array, "zone role"],
    above: States,
) -> tuple[States, Float[Array, "window zone head 2"]]:
    """The gradient below a layer, and `g·d` and `‖g‖‖d‖` for each zone in each of its heads."""

    def one(x: Array, roles: Array, above: Array) -> tuple[Array, Array]:
        kept = trained.mask(roles)

        def run(x: Array, nudge: Array) -> tuple[Array, Any]:
            qkv = layer.project(x)
            outputs = layer.attend(qkv, roles, [kept])[0]
            return layer.feed(layer.mix(x, outputs + nudge)), (qkv, outputs)

        still = jnp.zeros_like(x).reshape(len(x), layer.shape.heads, -1)
        _, pull, (qkv, outputs) = jax.vjp(run, x, still, has_aux=True)
        below, g = pull(above)

        def signs(table: Array) -> Array:
            d = layer.attend(qkv, roles, [kept, Hiding(table[None], None).mask(roles)])[0] - outputs
            bound = jnp.linalg.norm(g, axis=-1) * jnp.linalg.norm(d, axis=-1)
            return jnp.stack([(g * d).sum((0, 2)), bound.sum(0)], -1)

        return below, jax.lax.map(signs, tables)

    return jax.vmap(one)(x, roles, above)


class Screen:
    """Rates the conditions that hide fixed cells of a transformer. Of others it says nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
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
        """Two forward passes and a backward one, and the attention once more for each zone."""
        network: Any = self._engine.network
        if not self.is_useful:
            return 0.0
        attention = network.shape.layers * len(window) * network.step_flops(len(window))["attend"]
        return 3 * network.flops(len(window)) + (1 + len(self._tables)) * attention

    def signs(self, network: Encoder, windows: Sequence[Window], tiling: Tiling) -> list[Signs]:
        order = sorted(range(len(windows)), key=lambda at: len(windows[at]))
        found: dict[int, Signs] = {}
        for at in range(0, len(order), tiling.group):
            chosen = order[at : at + tiling.group]
            batch = self._screen(network, [windows[each] for each in chosen], tiling)
            found.update(zip(chosen, batch, strict=True))
        return [found[at] for at in range(len(windows))]

    def _screen(self, network: Encoder, windows: Sequence[Window], tiling: Tiling) -> list[Signs]:
        engine, depth = self._engine, network.shape.layers
        shape = tiling.bucket(len(windows[-1])), tiling.group
        roles = pad([window.roles for window in windows], *shape)
        states = [_embed(network.embedding, pad([each.ids for each in windows], *shape), roles)]
        for index in range(depth):
            states.append(_forward(network.layer(index), states[-1], roles, engine.trained[index]))
        best, gradient = _margins(network.span, states.pop(), roles, engine.decoding)
        terms = []
        for index in reversed(range(depth)):
            inputs = states.pop(), roles, engine.trained[index], self._tables
            gradient, found = _backward(network.layer(index), *inputs, gradient)
            terms.append(found)
        # [window, layer, zone, head, 2], with zeros for the empty table.
        by_zone = np.pad(np.stack(terms[::-1], 1), [(0, 0), (0, 0), (1, 0), (0, 0), (0, 0)])
        layer, head = np.ogrid[:depth, : network.shape.heads]
        margins, (scores, starts, extents) = jax.device_get(best)
        return [
            Signs(
                scores[at],
                window.text(start, start + extents[at])
                if (start := starts[at]) < len(window)
                else "",
                margins[at],
                *by_zone[at][layer, self._which, head].sum((1, 2)).T,
            )
            for at, window in enumerate(windows)
        ]


def risk(windows: Sequence[Signs]) -> Float[np.ndarray, " condition"]:
    """An example's ratings: how far each condition may move a margin, as a share of it."""
    top = max(windows, key=lambda each: each.best_score)
    rivals = [each.best_score for each in windows if each.best_text != top.best_text]
    lead = top.best_score - max(rivals, default=-np.inf)
    ratings = []
    for each in windows:
        behind = top.best_score - each.best_score
        is_rival = each.best_text != top.best_text
        # A rival window wins as its own best span grows; the answer's windows lose as theirs falls.
        threat = (each.shift if is_rival else -each.shift).clip(0) + _DOUBT * each.bound
        room = behind if is_rival else min(each.margin + behind, lead)
        ratings.append(threat / (room + _LEAST_MARGIN))
    return np.nan_to_num(np.max(ratings, axis=0))
