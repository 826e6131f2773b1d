"""The screen's sensitivities → what each pair is expected to do to the metrics.

To first order a margin shifts by g·d, and b = ‖g‖‖d‖ bounds that (see `screen`). With the gold
answer's log-odds z, and the answer's leads m over rivals that would change EM or F1 by s:

    prediction = log σ(z + g·d) - log σ(z)
    doubt      = half the range of that, if the shift is off by ±0.03 (b + b²)
    risk       = Σ √s ((max(-g·d, 0) + 0.12 b) / m)^1.25

Where there is a logit difference, the prediction is its shift, and the doubt is 0.03 (b + b²).
"""

import dataclasses
import operator
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from mrcjax.engine.base import Engine
from mrcjax.engine.pool import DevicePool
from mrcjax.estimator.screen import Screen, Sensitivity
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.readout import Readout

#: The weight of the bound beside the shift, and how steeply risk grows with both.
#: They were fitted to DistilBERT's exact grid: see `docs/estimates.md`.
_BOUND_WEIGHT = 0.12
_POWER = 1.25
#: The first order misses this share of b + b², where b is the bound. It was fitted likewise.
_MISSED = 0.03
#: Keeps the risk of a tie finite.
_LEAST_MARGIN = 0.003
#: Where no rival would change a metric, a large budget must still find pairs to spend itself on.
_LEAST_CHANGE = 1e-4

PerCondition = Float[np.ndarray, " condition"]
PerPair = Float[np.ndarray, "example condition"]


@dataclasses.dataclass(frozen=True)
class Ratings:
    """A rating is NaN where the screen has nothing to say. The first two need a gold answer."""

    #: The predicted change in the finest metric.
    prediction: PerPair
    #: How far the prediction may be off.
    doubt: PerPair
    #: It grows with the chance that a share, such as EM or F1, changes.
    risk: PerPair

    def __getitem__(self, examples: slice) -> "Ratings":
        return Ratings(*(each[examples] for each in vars(self).values()))


class Rater:
    """Screens examples on all of the host's devices."""

    def __init__(self, pool: DevicePool, gold_only: bool = False) -> None:
        self._pool, self._screen = pool, Screen(pool.engine, gold_only)

    @property
    def is_useful(self) -> bool:
        return self._screen.is_useful

    def flops(self, windows: Sequence[Sequence[Window]]) -> Float[np.ndarray, " example"]:
        return np.array([sum(map(self._screen.flops, own)) for own in windows])

    def screen(
        self, windows: Sequence[Sequence[Window]], advance: Callable[[float], None]
    ) -> Ratings:
        pool, costs = self._pool, self.flops(windows)
        if not (self.is_useful and windows):
            return Ratings(*np.full((3, len(windows), len(pool.conditions)), np.nan, np.float32))
        tick = pool.ticker(advance, costs.sum())

        def work(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            examples = [windows[at] for at in share]
            flat = [each for own in examples for each in own]
            screened = iter(self._screen.sensitivities(engine, network, flat, tick))
            ratings = []
            for own in examples:
                sensitivities = [next(screened) for _ in own]
                prediction, doubt = predicted(engine.readout, sensitivities)
                ratings.append([prediction, doubt, risk(engine.readout, sensitivities)])
            return np.array(ratings)

        pool.take_means()
        found = np.where(self._screen.rates, pool.spread(work, costs), np.nan).astype(np.float32)
        return Ratings(*found.swapaxes(0, 1))


def predicted(
    readout: Readout, windows: Sequence[Sensitivity]
) -> tuple[PerCondition, PerCondition]:
    """Gives the change in the finest metric, and its doubt. The likeliest window counts.

    A logit difference moves about linearly. So do the gold answer's log-odds, also where its
    probability is near 1 and has no gradient left.
    """
    finest = operator.attrgetter("logit_difference" if readout.most_rivals else "gold_odds")
    held = [each for each in windows if not np.isnan(finest(each.contest.standing))]
    if not held:
        unknown = np.full(len(windows[0].shift), np.nan)
        return unknown, unknown
    odds = np.array([[each.contest.standing.gold_odds] for each in held])
    shifts = np.stack([each.shift[:, -1] for each in held])
    bounds = np.stack([each.bound[:, -1] for each in held])
    reach = _MISSED * (bounds + bounds**2)
    if readout.most_rivals:
        return shifts[odds.argmax()], reach[odds.argmax()]
    shifted = odds + shifts
    before, after, low, high = (
        special.log_expit(each).max(0) for each in (odds, shifted, shifted - reach, shifted + reach)
    )
    return after - before, (high - low) / 2


def risk(readout: Readout, windows: Sequence[Sensitivity]) -> PerCondition:
    """Sums √(metric change) × (push against the margin ÷ margin)^power over the margins."""
    total = np.zeros(len(windows[0].shift))
    for margin in readout.margins([each.contest for each in windows]):
        terms = margin.terms.items()
        shift = sum(factor * windows[at].shift[:, kind] for (at, kind), factor in terms)
        bound = sum(windows[at].bound[:, kind] for at, kind in margin.terms)
        push = (np.maximum(-shift, 0) + _BOUND_WEIGHT * bound) / (margin.size + _LEAST_MARGIN)
        total += np.sqrt(margin.metric_change + _LEAST_CHANGE) * push**_POWER
    return np.nan_to_num(total)
