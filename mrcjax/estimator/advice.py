"""Whether a budget is enough for a model, going by its pilot."""

import shlex

import numpy as np

from mrcjax.estimator.calibration import Calibration
from mrcjax.estimator.ratings import Ratings
from mrcjax.estimator.sampling import Costs, Sampling

#: Times the exact sweep's: intervals that are too wide, and those that would do.
_TOO_WIDE, _NARROW_ENOUGH = 1.5, 1.25
_BUDGETS = (0.0625, 0.125, 0.1875, 0.25, 0.375, 0.5, 0.75)
#: From this share of the exact cost, an estimate is not worth its added error.
_NEARLY_ALL = 0.8


def advice(
    budget: float, calibration: Calibration, ratings: Ratings, costs: Costs, folder: str
) -> str | None:
    if np.isnan(ratings.risk).all():
        return None
    widths, share = foresee(budget, calibration, ratings, costs)
    if share > max(_NEARLY_ALL, 1.1 * budget):
        return (
            f"With so few conditions, the screen and the draw cost {share:.0%} of the exact sweep. "
            "Leave out --budget."
        )
    metric = max(widths, key=widths.__getitem__)
    if widths[metric] <= _TOO_WIDE:
        return None
    larger = ((b, *foresee(b, calibration, ratings, costs)) for b in _BUDGETS if b > budget)
    enough = next((b for b, w, s in larger if max(w.values()) <= _NARROW_ENOUGH and s < 1), 1)
    return (
        f"A budget of {budget:g} is too small for this model: going by the pilot, the error of "
        f"{metric} will be {widths[metric]:.1f} times the exact sweep's. --budget {enough:g} "
        f"would do, and with --out {shlex.quote(folder)} it reuses all that is decoded."
    )


def foresee(
    budget: float, calibration: Calibration, ratings: Ratings, costs: Costs
) -> tuple[dict[str, float], float]:
    """Standard errors as multiples of the exact sweep's, and the share of its cost."""
    sampling = Sampling.meeting(budget, calibration, ratings, costs)
    probabilities, live = sampling.probabilities(ratings, costs.decoding), costs.decoding > 0
    changes, errors, predicted = (
        np.nan_to_num(each) * live
        for each in (calibration.changes(ratings), calibration.errors(ratings), ratings.prediction)
    )
    # A pair that is drawn with probability π adds 1 / π - 1 times its squared error.
    odds, spreads = 1 / probabilities - 1, (predicted**2 + errors).sum(0)
    added = {"EM and F1": (changes * odds).sum() / max(changes.sum(), 1)}
    if (moved := (predicted != 0).any(0)).any():
        added["the gold log-probability"] = np.median(
            (errors * odds).sum(0)[moved] / spreads[moved]
        )
    return {name: float(np.sqrt(1 + each)) for name, each in added.items()}, costs.share(
        probabilities
    )
