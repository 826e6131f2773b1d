"""A sample's figures → each pair's change from the baseline, weighted where pairs were drawn."""

import dataclasses

import numpy as np
from jaxtyping import Float

from mrcjax.analysis.samples import Sample

#: Metrics that move in steps of up to 1, and mostly not at all.
STEPPED = ("em", "f1")
#: The step of an estimated sweep is this quantile of 1 / p, with each change weighted by |d| / p.
_WEIGHT_QUANTILE = 2 / 3


@dataclasses.dataclass(frozen=True)
class Changes:
    """What an interval is computed from."""

    #: Horvitz–Thompson's d / p. 0 for a pair that was not drawn, NaN for one that does not count.
    weighted: Float[np.ndarray, "seed condition example"]
    #: The variance of a condition's total that the drawn pairs fail to show.
    unseen_variance: Float[np.ndarray, " condition"]
    #: s, what one changed answer may add to a total. 0 for a metric that moves smoothly.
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
    where = np.nonzero((weighted != 0) & ~np.isnan(weighted))
    p = probability[where].astype(np.float64)
    size = np.abs(weighted[where]) * p
    seen = np.bincount(where[1], size, weighted.shape[1])
    # Horvitz–Thompson's variance estimate under Poisson sampling: Σ d² (1 - p) / p².
    own = np.bincount(where[1], size**2 * (1 - p) / p**2, weighted.shape[1])

    # A pseudo-observation: one more drawn change, for a = Σo² / Σo undrawn ones, o = (1 - p) / p.
    skipped = (probability == 0).sum((0, 2))
    odds = 1 / probability[(probability > 0) & (probability < 1)].astype(np.float64) - 1
    assumed = min(np.average(odds, weights=odds) if len(odds) else np.inf, skipped.sum())
    unit = 1.0 if stepped or not len(size) else size.mean()
    undrawn_total = (size * (1 - p) / p).sum() + unit * assumed
    variance = own.sum() + unit**2 * assumed * (assumed + 1)

    # A condition's share is that of the undrawn pairs or of the seen changes, whichever is more.
    share = np.maximum(skipped / max(skipped.sum(), 1), seen / max(seen.sum(), unit))
    share[skipped == 0] = 0
    # Its variance is bounded by the square of its undrawn total: the error if it misses them all.
    expected = np.minimum(share * variance, (share * undrawn_total) ** 2)
    seeds = np.maximum((~np.isnan(probability)).any(2).sum(0), 1)
    step = 1 + assumed
    if len(size):
        step = np.quantile(1 / p, _WEIGHT_QUANTILE, weights=size / p, method="inverted_cdf")
    return Changes(weighted, np.maximum(expected - own, 0) / seeds**2, float(step) * stepped)
