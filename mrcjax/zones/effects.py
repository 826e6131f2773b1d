"""The arithmetic of the operations that depend on the scores.

Each takes one layer's scores and hidden cells, the zone's cells, and its operation's `numbers` and
`size`. It gives the new scores and hidden cells, and must treat each head alone.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Scores = Float[Array, "head row col"]
Cells = Bool[Array, "#head #row col"]
Numbers = Float[Array, "head number"]


def _rank(
    scores: Scores, hidden: Cells, zone: Cells, ranks: Numbers, size: int
) -> tuple[Scores, Cells]:
    flat = jnp.where(zone, jax.lax.stop_gradient(scores), -jnp.inf).reshape(len(scores), -1)
    # `top_k` is stable, so ties go to the lowest index.
    best, index = jax.lax.top_k(flat, min(size, flat.shape[1]))
    rank = jnp.arange(1, best.shape[1] + 1)
    chosen = (ranks[:, :1] <= rank) & (rank <= ranks[:, 1:]) & (best > -jnp.inf)
    ranked = jnp.zeros(flat.shape, bool).at[jnp.arange(len(scores))[:, None], index].set(chosen)
    return scores, hidden | ranked.reshape(scores.shape)


def _level(scores: Scores, hidden: Cells, zone: Cells, _: Numbers, __: int) -> tuple[Scores, Cells]:
    return jnp.where(zone, 0.0, scores), hidden


#: In the order in which they act: ranks are those of the model's own scores.
EFFECTS = {"rank": _rank, "level": _level}
