"""Cluster-robust intervals. The symbols are `docs/statistics.md`'s."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from mrcjax.analysis.changes import Changes

#: Intervals are at 95%, and 5% of the marked conditions may be false finds.
ALPHA = 0.05
_PAIRS_AT_ONCE = 1 << 20

PerCondition = Float[np.ndarray, " condition"]
PerCluster = Float[np.ndarray, "seed condition cluster"]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Mean changes, NaN for a condition with no finished pair."""

    delta: PerCondition
    low: PerCondition
    high: PerCondition
    p: PerCondition


def estimate(changes: Changes, clusters: Int[np.ndarray, " example"]) -> Estimate:
    """Gives each condition's mean change with its 95% interval and two-sided p-value."""
    with np.errstate(divide="ignore", invalid="ignore"):
        blocks = [
            _score_interval(
                totals, counts, changes.unseen_variance[rows], changes.step, changes.variants
            )
            for rows, totals, counts in _by_cluster(changes.weighted, clusters)
        ]
    return Estimate(*np.concatenate(blocks, 1))


def total_and_reach(
    changes: Changes, clusters: Int[np.ndarray, " example"]
) -> Float[np.ndarray, "total_reach condition"]:
    """Gives each condition's total change, and half the width of Student's 95% interval for it."""
    blocks = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for rows, totals, counts in _by_cluster(changes.weighted, clusters):
            present, mean = counts.sum(-1) > 0, totals.sum((0, 2)) / counts.sum((0, 2))
            counted = counts.any(0).sum(-1)
            freedom = np.where(counted > 1, counted - 1, np.nan)
            residuals = totals - mean[:, None] * counts
            variance, _, _ = _moments(residuals, present, freedom, changes.unseen_variance[rows])
            reach = special.stdtrit(freedom, 1 - ALPHA / 2) * variance**0.5
            blocks.append([totals.sum((0, 2)) / present.sum(0), reach])
    return np.concatenate(blocks, 1)


def mean_share(
    shares: Float[np.ndarray, "seed condition example"],
    probability: Float[np.ndarray, "seed condition example"],
    clusters: Int[np.ndarray, " example"],
) -> Float[np.ndarray, "mean_low_high condition"]:
    """Gives Hájek's mean, Σ (x / p) / Σ (1 / p), of values in 0…1, with Student's 95% interval."""
    blocks = []
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = 1 / probability if (probability < 1).any() else None
        for _, totals, counts in _by_cluster(shares, clusters, weights):
            present, mean = counts.sum(-1) > 0, totals.sum((0, 2)) / counts.sum((0, 2))
            counted = counts.any(0).sum(-1)
            freedom = np.where(counted > 1, counted - 1, np.nan)
            residuals = totals - mean[:, None] * counts
            variance, _, freedom = _moments(residuals, present, freedom, np.zeros_like(mean))
            n = counts.sum((0, 2)) / present.sum(0)
            # A lone cluster has no variance, and gets the widest interval.
            reach = np.fmin(special.stdtrit(freedom, 1 - ALPHA / 2) * variance**0.5 / n, 1)
            blocks.append(np.clip([mean, mean - reach, mean + reach], 0, 1))
    return np.concatenate(blocks, 1)


def _by_cluster(
    values: Float[np.ndarray, "seed condition example"],
    clusters: Int[np.ndarray, " example"],
    weights: Float[np.ndarray, "seed condition example"] | None = None,
) -> Iterator[tuple[slice, PerCluster, PerCluster]]:
    """Sums and counts each cluster's known values, weighted, for some conditions at a time."""
    seeds, conditions, examples = values.shape
    order = np.argsort(clusters, kind="stable")
    starts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
    stride = max(1, _PAIRS_AT_ONCE // (seeds * examples))
    for first in range(0, conditions, stride):
        rows = slice(first, first + stride)
        block = values[:, rows][..., order]
        counts = known = ~np.isnan(block)
        if weights is not None:
            counts = np.where(known, weights[:, rows][..., order], 0)
            block = block * counts
        totals = np.add.reduceat(np.where(known, block, 0), starts, -1, np.float64)
        yield rows, totals, np.add.reduceat(counts, starts, -1, np.float64)


def _score_interval(
    totals: PerCluster,
    counts: PerCluster,
    unseen_variance: PerCondition,
    step: float,
    variants: float,
) -> Float[np.ndarray, "4 condition"]:
    """Finds all x / n with (x - T)² ≤ t² (W + κ (x - T)): a score interval, as Wilson's is."""
    present = counts.sum(-1) > 0
    seeds = present.sum(0)
    mean_totals = totals.sum(0) / seeds[:, None]
    total, n = mean_totals.sum(-1), counts.sum((0, 2)) / seeds
    residuals = totals - (total / n)[:, None] * counts
    clusters = counts.any(0).sum(-1)
    freedom = np.where(clusters > 1, clusters - 1, np.nan)
    variance, skewness, satterthwaite = _moments(residuals, present, freedom, unseen_variance)

    size, pseudo = np.abs(total), _pseudo_cluster(mean_totals, clusters, step, variants)
    # W = (V + u² / 2) t(Satterthwaite)² / t(G - 1)². For a share, each side is at least t² u.
    t2, floor = special.stdtrit(freedom, 1 - ALPHA / 2) ** 2, pseudo if step else 0
    widened = (variance + pseudo**2 / 2) * special.stdtrit(satterthwaite, 1 - ALPHA / 2) ** 2 / t2
    # On the side that it shortens, κ is shrunk by (|T| / (Σ|Tg| + t² u))⁴.
    shrinkage = (size / (np.abs(mean_totals).sum(-1) + t2 * pseudo)) ** 4 if step else 0

    def slope(side: PerCondition | int) -> PerCondition:
        return np.where(side * skewness > 0, 1, shrinkage) * side * skewness

    def reach(side: int) -> PerCondition:
        shift = t2 * slope(side) / 2
        return np.maximum(shift + np.sqrt(shift**2 + t2 * widened), t2 * floor)

    # The largest p of the score test, Student's t test, and the sign-flip test (as a normal).
    variance_at_zero = np.maximum(widened + slope(-np.sign(total)) * size, floor * size)
    tails = [
        special.stdtr(freedom, -size / np.sqrt(variance_at_zero)),
        special.stdtr(satterthwaite, -size / np.sqrt(variance)),
        special.ndtr(-size / np.linalg.norm(mean_totals, axis=-1)),
    ]
    p = np.where(total == 0, 1, 2 * np.max(tails, 0))
    return np.stack([total / n, (total - reach(-1)) / n, (total + reach(1)) / n, p])


def _pseudo_cluster(
    totals: Float[np.ndarray, "condition cluster"],
    clusters: Int[np.ndarray, " condition"],
    step: float,
    variants: float,
) -> PerCondition:
    """Gives u, the total of one more changed cluster: a pseudo-observation, as Agresti-Coull's."""
    # The size-biased mean, m = (ΣTg² + s²) / (Σ|Tg| + s).
    changed = np.abs(totals).sum(-1)
    typical = np.nan_to_num(((totals**2).sum(-1) + step**2) / (changed + step))
    # A few changes cannot show that k variants change together, so m ≥ (ks)² / (Σ|Tg| + ks).
    typical = np.fmax(typical, (variants * step) ** 2 / (changed + variants * step))
    # u = max(m × the share of unchanged clusters, min(m, s)), and at least s where s > 1.
    unchanged = 1 - (totals != 0).sum(-1) / clusters
    least = step if step > 1 else np.minimum(typical, step)
    return np.maximum(typical * unchanged, least) if step else typical


def _moments(
    residuals: PerCluster,
    present: Bool[np.ndarray, "seed condition"],
    cluster_freedom: PerCondition,
    unseen_variance: PerCondition,
) -> tuple[PerCondition, PerCondition, PerCondition]:
    """Gives the total's variance V, its skewness term κ = Σe³ / V, and V's degrees of freedom."""
    seeds = present.sum(0)
    mean = residuals.sum(0) / seeds[:, None]
    # Two-way clustering: V = V(clusters) + max(V(seeds) - V(seed × cluster), 0).
    of_clusters = (mean**2).sum(-1) * (1 + 1 / cluster_freedom) + unseen_variance
    seed_freedom = np.maximum(seeds - 1, 1)
    of_seeds = (residuals.sum(-1) ** 2).sum(0) / (seeds * seed_freedom)
    of_both = ((residuals - mean) ** 2 * present[..., None]).sum((0, 2)) / (seeds * seed_freedom)
    variance = of_clusters + np.maximum(of_seeds - of_both, 0)

    # Satterthwaite's degrees of freedom: V² / Σ (component² / its own), from 1 to G - 1.
    divisor = of_clusters**2 / cluster_freedom + of_seeds**2 / seed_freedom
    freedom = np.clip(np.where(divisor > 0, variance**2 / divisor, np.inf), 1, cluster_freedom)
    return variance, np.where(variance > 0, (mean**2 * mean).sum(-1) / variance, 0), freedom


def discoveries(p: Float[np.ndarray, " test"]) -> Bool[np.ndarray, " test"]:
    """Marks those that pass Benjamini–Hochberg correction. A NaN is no test."""
    ranked = np.sort(p[~np.isnan(p)])
    passing = ranked[ranked <= ALPHA * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    return p <= passing.max(initial=-1)
