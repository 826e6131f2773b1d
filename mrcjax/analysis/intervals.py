"""Paired intervals and p-values over passages and seeds. `docs/statistics.md` gives the reasons."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from mrcjax.analysis.changes import Changes

#: Intervals are at 95%, and 5% of the marked conditions may be false finds.
ALPHA = 0.05
_PAIRS_AT_ONCE = 1 << 20

PerCondition = Float[np.ndarray, " condition"]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Mean changes, NaN for a condition with no finished pair."""

    delta: PerCondition
    low: PerCondition
    high: PerCondition
    p: PerCondition


def estimate(changes: Changes, passages: Int[np.ndarray, " example"]) -> Estimate:
    """Each condition's mean change with its 95% interval and two-sided p-value."""
    seeds, conditions, examples = changes.weighted.shape
    order = np.argsort(passages, kind="stable")
    starts = np.flatnonzero(np.diff(passages[order], prepend=-1))
    stride = max(1, _PAIRS_AT_ONCE // (seeds * examples))
    blocks = []
    for first in range(0, conditions, stride):
        rows = slice(first, first + stride)
        block = changes.weighted[:, rows][..., order]
        known = ~np.isnan(block)
        totals = np.add.reduceat(np.where(known, block, 0), starts, -1, np.float64)
        counts = np.add.reduceat(known, starts, -1, np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks.append(_from_passages(totals, counts, changes.unseen[rows], changes.step))
    return Estimate(*np.concatenate(blocks, 1))


def _from_passages(
    totals: Float[np.ndarray, "seed condition passage"],
    counts: Float[np.ndarray, "seed condition passage"],
    unseen: PerCondition,
    step: float,
) -> Float[np.ndarray, "4 condition"]:
    """Works on a condition's total change, averaged over seeds, and divides by `n` at the end."""
    present = counts.sum(-1) > 0
    seeds = present.sum(0)
    mean_totals = totals.sum(0) / seeds[:, None]
    total, n = mean_totals.sum(-1), counts.sum((0, 2)) / seeds
    residuals = totals - (total / n)[:, None] * counts
    passages = counts.any(0).sum(-1)
    # One passage says nothing of how passages differ.
    freedom = np.where(passages > 1, passages - 1, np.nan)
    variance, skew, joint_freedom = _spread(residuals, present, freedom, unseen)

    size, gross = np.abs(total), np.abs(mean_totals).sum(-1)
    unseen_cluster = _unseen_cluster(mean_totals, passages, step)
    # In EM and F1, an interval reaches at least t² such passages either way.
    floor = unseen_cluster if step else 0

    # The score interval: all x with (x - total)² ≤ t² (widened + skew (x - total)).
    t2 = special.stdtrit(freedom, 1 - ALPHA / 2) ** 2
    widened = (
        (variance + unseen_cluster**2 / 2) * special.stdtrit(joint_freedom, 1 - ALPHA / 2) ** 2 / t2
    )
    # Skew narrows its short side only as far as many changes of one sign vouch for it.
    skew_weight = (size / (gross + t2 * unseen_cluster)) ** 4 if step else 0

    def slope(side: PerCondition | int) -> PerCondition:
        return np.where(side * skew > 0, 1, skew_weight) * side * skew

    def reach(side: int) -> PerCondition:
        shift = t2 * slope(side) / 2
        return np.maximum(shift + np.sqrt(shift**2 + t2 * widened), t2 * floor)

    # The weakest of three tests counts: that interval's own, a t test, and a sign-flip test.
    at_zero = np.maximum(widened + slope(-np.sign(total)) * size, floor * size)
    tails = [
        special.stdtr(freedom, -size / np.sqrt(at_zero)),
        special.stdtr(joint_freedom, -size / np.sqrt(variance)),
        special.ndtr(-size / np.linalg.norm(mean_totals, axis=-1)),
    ]
    p = np.where(total == 0, 1, 2 * np.max(tails, 0))
    return np.stack([total / n, (total - reach(-1)) / n, (total + reach(1)) / n, p])


def _unseen_cluster(
    totals: Float[np.ndarray, "condition passage"],
    passages: Int[np.ndarray, " condition"],
    step: float,
) -> PerCondition:
    """What a passage whose change went unseen would add."""
    typical = np.nan_to_num(((totals**2).sum(-1) + step**2) / (np.abs(totals).sum(-1) + step))
    if not step:
        return typical
    # Where most passages changed, their spread is known and one step is allowance enough.
    unchanged = 1 - (totals != 0).sum(-1) / passages
    unseen_cluster = np.maximum(typical * unchanged, np.minimum(typical, step))
    return np.maximum(unseen_cluster, step) if step > 1 else unseen_cluster


def _spread(
    residuals: Float[np.ndarray, "seed condition passage"],
    present: Bool[np.ndarray, "seed condition"],
    passage_freedom: PerCondition,
    unseen: PerCondition,
) -> tuple[PerCondition, PerCondition, PerCondition]:
    """The variance of the total, how fast it grows with the total, and its degrees of freedom."""
    seeds = present.sum(0)
    mean = residuals.sum(0) / seeds[:, None]
    over_passages = (mean**2).sum(-1) * (1 + 1 / passage_freedom) + unseen

    seed_freedom = np.maximum(seeds - 1, 1)
    over_seeds = (residuals.sum(-1) ** 2).sum(0) / (seeds * seed_freedom)
    # Seed × passage noise is in both of the above, and must count once.
    noise = ((residuals - mean) ** 2 * present[..., None]).sum((0, 2)) / (seeds * seed_freedom)
    variance = over_passages + np.maximum(over_seeds - noise, 0)

    satterthwaite = over_passages**2 / passage_freedom + over_seeds**2 / seed_freedom
    freedom = np.where(
        satterthwaite > 0, np.clip(variance**2 / satterthwaite, 1, passage_freedom), passage_freedom
    )
    skew = np.where(variance > 0, (mean**2 * mean).sum(-1) / variance, 0)
    return variance, skew, freedom


def discoveries(p: Float[np.ndarray, " test"]) -> Bool[np.ndarray, " test"]:
    """Benjamini–Hochberg. A NaN is no test."""
    ranked = np.sort(p[~np.isnan(p)])
    passing = ranked[ranked <= ALPHA * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    return p <= passing.max(initial=-1)
