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
    """The k highest cells lie in the k rows with the highest maxima, so only those are ranked."""
    inside = jnp.where(zone, jax.lax.stop_gradient(scores), -jnp.inf)
    head, length = jnp.arange(len(scores))[:, None], scores.shape[-1]
    # `top_k` is stable and the rows keep their order, so ties go to the lowest index.
    rows = jnp.sort(jax.lax.top_k(inside.max(-1), min(size, length))[1])
    flat = inside[head, rows].reshape(len(scores), -1)
    best, index = jax.lax.top_k(flat, min(size, flat.shape[1]))
    rank = jnp.arange(1, best.shape[1] + 1)
    chosen = (ranks[:, :1] <= rank) & (rank <= ranks[:, 1:]) & (best > -jnp.inf)
    cells = head, rows[head, index // length], index % length
    return scores, hidden | jnp.zeros(scores.shape, bool).at[cells].set(chosen)


def _level(scores: Scores, hidden: Cells, zone: Cells, _: Numbers, __: int) -> tuple[Scores, Cells]:
    return jnp.where(zone, 0.0, scores), hidden


#: In the order in which they act: ranks are those of the model's own scores.
EFFECTS = {"rank": _rank, "level": _level}
