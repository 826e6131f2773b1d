"""Which pairs an estimated sweep decodes, and with what probability."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.estimator.ratings import Ratings
from mrcjax.identity import digest

#: Every pair's least probability, as a share of the budget.
_FLOOR = 0.08
_LARGEST_SCALE = 1e9


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Fixed for a whole run. Both numbers only grow, so what was drawn stays drawn."""

    budget: float = 1.0
    scale: float = 0.0

    def probabilities(self, ratings: Ratings) -> Float[np.ndarray, "example condition"]:
        rated = np.clip(self.scale * ratings.risk, _FLOOR * self.budget, 1)
        chosen = np.where(np.isnan(ratings.risk), self.budget, rated)
        chosen[ratings.flops == 0] = 1
        chosen[:, 0] = 1
        return chosen

    def raised_to(self, budget: float, pilot: Ratings) -> "Sampling":
        """The scale at which the pilot's screen and decoding cost that share of decoding it all."""
        if np.isnan(pilot.risk).all():
            return Sampling(budget, self.scale)
        whole = pilot.flops.sum()
        overhead = pilot.screen_flops + pilot.flops[:, 0].sum()
        # With few conditions the overhead could eat the whole budget, and leave nothing to steer.
        allowed = max(budget * whole - overhead, budget * whole / 2)
        low, high = np.log([1 / _LARGEST_SCALE, _LARGEST_SCALE])
        for _ in range(50):
            middle = (low + high) / 2
            spent = (Sampling(budget, np.exp(middle)).probabilities(pilot) * pilot.flops)[:, 1:]
            low, high = (middle, high) if spent.sum() < allowed else (low, middle)
        return Sampling(budget, max(self.scale, float(np.exp(low))))


def draws(
    seed: int, ids: Sequence[str], conditions: Sequence[str]
) -> Float[np.ndarray, "example condition"]:
    """Uniform numbers that depend on nothing else. A pair is decoded if its number is below π."""
    rows = np.array([int(digest(["example", seed, each]), 16) for each in ids], np.uint64)
    columns = np.array([int(digest(["condition", each]), 16) for each in conditions], np.uint64)
    # SplitMix64's finalizer.
    bits = rows[:, None] + columns
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 11) / 2.0**53
