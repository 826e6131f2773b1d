"""A sample's figures → each pair's change from the baseline, weighted where pairs were drawn."""

import dataclasses

import numpy as np
from jaxtyping import Float

from mrcjax.analysis.groups import Sample

#: Metrics that move in steps of up to 1, and mostly not at all.
STEPPED = ("em", "f1")
#: The floor of an interval allows for a change as heavily weighted as this share of all changes.
_WEIGHT_QUANTILE = 2 / 3


@dataclasses.dataclass(frozen=True)
class Changes:
    """What an interval is computed from."""

    #: Change ÷ probability. 0 for a pair that was not drawn, NaN for one that does not count.
    weighted: Float[np.ndarray, "seed condition example"]
    #: The variance of a condition's total that the drawn pairs fail to show.
    unseen: Float[np.ndarray, " condition"]
    #: What one changed answer may add to a total. 0 for a metric that moves smoothly.
    step: float


def changes_of(sample: Sample, metric: str) -> Changes:
    values, probability = sample.metrics[metric], sample.probability
    with np.errstate(invalid="ignore"):
        weighted = values - values[:, :1]
    weighted[np.isinf(weighted)] = np.nan
    stepped = metric in STEPPED
    if not (probability < 1).any():
        return Changes(weighted, np.zeros(values.shape[1]), float(stepped))
    np.divide(weighted, probability, out=weighted, where=probability > 0)
    weighted[(probability == 0) & np.isfinite(values[:, :1])] = 0
    return _allowing_for_unseen(weighted, probability, stepped)


def _allowing_for_unseen(
    weighted: Float[np.ndarray, "seed condition example"],
    probability: Float[np.ndarray, "seed condition example"],
    stepped: bool,
) -> Changes:
    """A condition's own draws miss rare changes, so all conditions' draws are asked as well."""
    count = weighted.shape[1]
    where = np.nonzero((weighted != 0) & ~np.isnan(weighted))
    chance = probability[where].astype(np.float64)
    size = np.abs(weighted[where]) * chance
    seen = np.bincount(where[1], size, count)
    own = np.bincount(where[1], size**2 * (1 - chance) / chance**2, count)

    # One more change is assumed on an undrawn pair, so that seeing none there proves nothing.
    skipped = (probability == 0).sum((0, 2))
    odds = 1 / probability[probability > 0].astype(np.float64) - 1
    odds = odds[odds > 0]
    assumed = min(np.average(odds, weights=odds) if len(odds) else np.inf, skipped.sum())
    unit = 1.0 if stepped or not len(size) else size.mean()
    missed = (size * (1 - chance) / chance).sum() + unit * assumed
    variance = own.sum() + unit**2 * assumed * (assumed + 1)

    # A condition has its share of those by its undrawn pairs or by its changes, whichever is more.
    share = np.maximum(skipped / max(skipped.sum(), 1), seen / max(seen.sum(), unit))
    share[skipped == 0] = 0
    # A few unseen changes cost no more than their number, however large their variance.
    expected = np.minimum(share * variance, (share * missed) ** 2)
    seeds = np.maximum((~np.isnan(probability)).any(2).sum(0), 1)
    step = _step(size, chance) if len(size) else 1 + assumed
    return Changes(weighted, np.maximum(expected - own, 0) / seeds**2, step * stepped)


def _step(size: Float[np.ndarray, " change"], chance: Float[np.ndarray, " change"]) -> float:
    """Near 1 where the screen finds the changes, and 1 / (the least probability) where it fails."""
    weights = size / chance
    return float(np.quantile(1 / chance, _WEIGHT_QUANTILE, weights=weights, method="inverted_cdf"))
