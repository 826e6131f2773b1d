"""The arithmetic of the operations that do more than hide fixed cells.

Each takes one layer's attention as it stands, the zone's cells, the rows' roles, and its
operation's `numbers` and `size`. It must treat each head alone. Unless its `size` is set, it may be
given any block of a map, and so must treat each cell alone too.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

from mrcjax.prompts.windows import BASE_ROLES

Cells = Bool[Array, "#head #row col"]
Numbers = Float[Array, "head number"]
Roles = UInt32[Array, " row"]
Outputs = Float[Array, "head row head_dim"]


class Treated(NamedTuple):
    """One layer's attention under a condition: softmax(scores, less hidden) × gains · V + added."""

    scores: Float[Array, "head row col"]
    hidden: Cells
    gains: Float[Array, "head row col"] | None = None
    #: Each term is zero in a row that has no cell in its zone.
    added: tuple[Outputs, ...] = ()


def base_roles(roles: UInt32[Array, "*row"]) -> Float[Array, "*row role"]:
    """1 at each row's own, and none for padding."""
    has = (roles[..., None] & np.array(BASE_ROLES, np.uint32)) != 0
    return (has & (has.cumsum(-1) == 1)).astype(jnp.float32)


def _rank(now: Treated, zone: Cells, _: Roles, ranks: Numbers, size: int) -> Treated:
    """The k highest cells lie in the k rows with the highest maxima, so only those are ranked."""
    inside = jnp.where(zone, jax.lax.stop_gradient(now.scores), -jnp.inf)
    heads, height, width = inside.shape
    head = jnp.arange(heads)[:, None]
    # `top_k` is stable and the rows keep their order, so ties go to the lowest index.
    rows = jnp.sort(jax.lax.top_k(inside.max(-1), min(size, height))[1])
    flat = inside[head, rows].reshape(heads, -1)
    best, index = jax.lax.top_k(flat, min(size, flat.shape[1]))
    rank = jnp.arange(1, best.shape[1] + 1)
    chosen = (ranks[:, :1] <= rank) & (rank <= ranks[:, 1:]) & (best > -jnp.inf)
    cells = head, rows[head, index // width], index % width
    return now._replace(hidden=now.hidden | jnp.zeros(inside.shape, bool).at[cells].set(chosen))


def _hide_columns(now: Treated, zone: Cells, *_: Any) -> Treated:
    """`Rule.cells` has narrowed the zone to them."""
    return now._replace(hidden=now.hidden | zone)


def _scale_scores(now: Treated, zone: Cells, _: Roles, factor: Numbers, *__: Any) -> Treated:
    return now._replace(scores=now.scores * jnp.where(zone, factor[..., None], 1))


def _level(now: Treated, zone: Cells, *_: Any) -> Treated:
    return now._replace(scores=jnp.where(zone, 0.0, now.scores))


def _scale_weights(now: Treated, zone: Cells, _: Roles, factor: Numbers, *__: Any) -> Treated:
    gains = jnp.where(zone, factor[..., None], 1)
    return now._replace(gains=gains if now.gains is None else now.gains * gains)


def _mean(now: Treated, zone: Cells, roles: Roles, means: Numbers, *_: Any) -> Treated:
    """`means` holds a head's mean for each base role, end to end."""
    own = means.reshape(len(means), len(BASE_ROLES), -1)[:, base_roles(roles).argmax(-1)]
    return _replaced(now, zone, roles, own)


def _patch(now: Treated, zone: Cells, roles: Roles, outputs: Outputs, *_: Any) -> Treated:
    """`outputs` are NaN in a row that has no counterpart, and so is left alone."""
    return _replaced(now, zone & ~jnp.isnan(outputs[..., :1]), roles, outputs)


def _replaced(now: Treated, zone: Cells, roles: Roles, outputs: Outputs) -> Treated:
    added = jnp.where(zone.any(-1, keepdims=True), outputs, 0)
    now = _scale_weights(now, zone, roles, jnp.zeros((1, 1)))
    return now._replace(added=(*now.added, added))


#: In the order in which they act: ranks are those of the model's own scores.
EFFECTS: dict[str, Any] = {
    "rank": _rank,
    "hide_columns": _hide_columns,
    "scale_scores": _scale_scores,
    "level": _level,
    "scale_weights": _scale_weights,
    "mean": _mean,
    "patch": _patch,
}
