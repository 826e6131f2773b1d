"""How safe a generated answer is, and how likely the gold one, from one pass that forces both."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import special

from mrcjax.prompts.windows import Role, Window, round_up
from mrcjax.readouts.readout import Contest, Followed, odds_of_all
from mrcjax.zones.masks import VERY_LOW

#: The lanes that follow the prompt, which is lane 0.
GOLD, ANSWER = 1, 2
#: What another answer may do to F1, however wrong this one is and however unlikely the gold one.
_LEAST_CHANGE = 0.05

#: For each forced token: the row that chooses it, its id, and its lane. Then zeros.
Forced = Int[Array, "forced 3"]
#: Each forced token's log-odds, and its lead over the best other token.
Odds = Float[Array, "forced 2"]


def both_answers(window: Window, gold: Sequence[int], answer: Sequence[int]) -> Followed:
    """The prompt, and then each answer in a lane of its own, less its last token."""
    start = window.prompt_length
    ids, positions, lanes = window.ids[:start].tolist(), list(range(start)), [0] * start
    forced: list[tuple[int, int, int]] = []
    for lane, tokens in ((GOLD, gold), (ANSWER, answer)):
        read = tokens[:-1]
        rows = [start - 1, *range(len(ids), len(ids) + len(read))]
        forced += [(row, token, lane) for row, token in zip(rows, tokens, strict=False)]
        ids += read
        positions += range(start, start + len(read))
        lanes += [lane] * len(read)
    roles = np.pad(window.roles[:start], (0, len(ids) - start), constant_values=Role.RESPONSE.value)
    forced += [(0, 0, 0)] * (round_up(len(forced), 16) - len(forced))
    rest = (np.array(each, np.int32) for each in (positions, lanes, forced))
    return Followed(np.array(ids, np.int32), roles, *rest)


def odds_of(logits: Float[Array, "forced id"], forced: Forced) -> Odds:
    is_own = forced[:, 1:2] == jnp.arange(logits.shape[1])
    own, others = jnp.where(is_own, logits, 0).sum(-1), jnp.where(is_own, VERY_LOW, logits)
    return own[:, None] - jnp.stack([jax.nn.logsumexp(others, -1), others.max(-1)], -1)


def find_contest(odds: np.ndarray, lanes: Int[np.ndarray, " forced"], f1: float) -> Contest:
    """One margin, the answer's weakest lead, and the log-odds of the gold answer as a whole."""
    slopes, leads = np.zeros((2, *odds.shape), np.float32), odds[lanes == ANSWER, 1]
    # A soft minimum, so that the gradient speaks for every close call.
    slopes[0, lanes == ANSWER, 1] = special.softmax(-leads)
    gold_odds, slopes[1, lanes == GOLD, 0] = odds_of_all(odds[lanes == GOLD, 0])
    # A right answer can lose all. A wrong one gains only as far as the gold one is near.
    behind = special.log_expit(odds[lanes == ANSWER, 0]).sum() - special.log_expit(gold_odds)
    change = np.nanmax([f1, (1 - f1) * np.exp(-max(behind, 0) / 2), _LEAST_CHANGE])
    return Contest(np.array([max(leads.min(), 0)]), np.array([change]), gold_odds, slopes)
