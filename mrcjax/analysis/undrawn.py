"""What an interval allows for the pairs that were not drawn. See `docs/statistics.md`.

A condition's own draws miss rare errors, so all conditions' draws are asked as well.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

#: The step of an estimated sweep is this quantile of 1 / p, with each change weighted by |d| / p.
_WEIGHT_QUANTILE = 2 / 3
#: Of the regression for the sizes of errors, and the size below which they are rounding.
_ROUNDS, _LEAST_SIZE = 30, 1e-6

PerPair = Float[np.ndarray, "seed condition example"]
PerCondition = Float[np.ndarray, " condition"]


class Expected(NamedTuple):
    """Of the errors e of a condition's undrawn pairs."""

    #: Σ|e|.
    total: PerCondition
    #: |Σe| ÷ Σ|e|.
    uncancelled: PerCondition
    #: Σ|e| ÷ what the condition's drawn pairs stand for: above 1 if luck gave it few.
    shortfall: PerCondition


def allowance(
    weighted: PerPair, probability: PerPair, stepped: bool, expected: Expected | None = None
) -> tuple[PerCondition, float]:
    """The unseen variance, and the step. With nothing expected, errors are alike and add up."""
    where = np.nonzero((weighted != 0) & ~np.isnan(weighted))
    p, conditions = probability[where].astype(np.float64), weighted.shape[1]
    size = np.abs(weighted[where]) * p
    # Horvitz–Thompson's variance estimate under Poisson sampling: Σ d² (1 - p) / p².
    own = np.bincount(where[1], size**2 * (1 - p) / p**2, conditions)

    # A pseudo-observation: one more drawn change, for a = Σo² / Σo undrawn ones, o = (1 - p) / p.
    skipped = (probability == 0).sum((0, 2))
    odds = 1 / probability[(probability > 0) & (probability < 1)].astype(np.float64) - 1
    assumed = min(np.average(odds, weights=odds) if len(odds) else np.inf, skipped.sum())
    # The screen draws large errors more often, so each counts for the undrawn ones like it.
    counts = (1 - p) / p if expected and (p < 1).any() else np.ones(len(p))
    unit = 1.0 if stepped or not len(size) else np.average(size, weights=counts)
    undrawn_total = (size * (1 - p) / p).sum() + unit * assumed
    variance = own.sum() + unit**2 * assumed * (assumed + 1)

    # A condition's share is that of the undrawn pairs or of the seen errors, whichever is more.
    undrawn, uncancelled, shortfall = expected or (skipped, 1, 1)
    seen = np.bincount(where[1], size * counts, conditions)
    share = np.maximum(undrawn / (undrawn.sum() or 1), seen / max(seen.sum(), unit))
    share[skipped == 0] = 0
    # Its variance is bounded by the square of its undrawn total: the error if it misses them all.
    foreseen = np.minimum(share * variance, (share * undrawn_total * uncancelled) ** 2)
    # Too few draws understate the variance, and leave out what a ratio estimator would add.
    short = np.maximum(shortfall, 1)
    left_out = np.bincount(where[1], weighted[where] * (1 - p), conditions) * (short - 1)
    unlucky = np.minimum(own * short**2 + left_out**2, own + (seen * short) ** 2)
    foreseen = np.maximum(foreseen, unlucky)
    seeds = np.maximum((~np.isnan(probability)).any(2).sum(0), 1)
    step = 1 + assumed
    if len(size):
        step = np.quantile(1 / p, _WEIGHT_QUANTILE, weights=size / p, method="inverted_cdf")
    return np.maximum(foreseen - own, 0) / seeds**2, float(step) * stepped


def predicted_allowance(
    weighted: PerPair, probability: PerPair, prediction: PerPair, doubt: PerPair
) -> PerCondition:
    """The unseen variance where `weighted` are the errors of a prediction.

    An error's size is taken as a + b × doubt + c × |prediction|, fitted to the drawn pairs. So a
    screen is trusted only as far as it has proved right. The first term may all have one sign, the
    second has one as far as the drawn errors do, and the third as far as the predictions do.
    """
    drawn = (probability > 0) & (probability < 1) & ~np.isnan(weighted + doubt)
    errors = (weighted * probability)[drawn].astype(np.float64)
    terms = np.stack([np.ones(len(errors)), doubt[drawn], abs(prediction[drawn])])
    a, b, c = _gamma_regression(terms, abs(errors))
    conditions, odds = np.nonzero(drawn)[1], 1 / probability[drawn] - 1
    agreement = _agreement(np.sign(errors), conditions)
    stood_for = np.bincount(conditions, (a, b, c) @ terms * odds, weighted.shape[1])

    undrawn = (probability == 0) & ~np.isnan(weighted)
    count, doubts, squares, sizes, net = (
        np.where(undrawn, each, 0).sum((0, 2), np.float64)
        for each in (1, doubt, doubt**2, abs(prediction), prediction)
    )
    total = a * count + b * doubts + c * sizes
    left = a * count + b * np.sqrt(agreement * doubts**2 + (1 - agreement) * squares) + c * abs(net)
    unseen, rated = np.zeros(len(total)), ~np.isnan(total)
    ratios = left / total.clip(_LEAST_SIZE), total / stood_for.clip(_LEAST_SIZE)
    expected = Expected(*(each[rated] for each in (total, *ratios)))
    for own, known in ((rated, expected), (~rated, None)):
        unseen[own] = allowance(weighted[:, own], probability[:, own], False, known)[0]
    return unseen


def _gamma_regression(
    terms: Float[np.ndarray, "term pair"], sizes: Float[np.ndarray, " pair"]
) -> Float[np.ndarray, " term"]:
    """With no negative factor, by multiplicative updates. Small sizes count as much as large."""
    factors = np.ones(len(terms))
    for _ in range(_ROUNDS if sizes.any() else 0):
        fitted = (factors @ terms).clip(_LEAST_SIZE)
        factors *= np.sqrt(terms @ (sizes / fitted**2) / (terms @ (1 / fitted)).clip(_LEAST_SIZE))
    return factors


def _agreement(signs: Float[np.ndarray, " pair"], conditions: Int[np.ndarray, " pair"]) -> float:
    """The mean product of the signs of two errors under one condition. It starts from 1."""
    counts, sums = np.bincount(conditions, abs(signs)), np.bincount(conditions, signs)
    return max(((sums**2 - counts).sum() + 2) / ((counts**2 - counts).sum() + 2), 0)
