"""The screen's sensitivities → how much each pair is worth decoding, and what that costs."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.engine.base import Engine
from mrcjax.engine.pool import DevicePool
from mrcjax.estimator.screen import Screen, Sensitivity
from mrcjax.models.network import Network
from mrcjax.progress import Meter, Progress
from mrcjax.prompts.windows import Window
from mrcjax.readouts.readout import OnePassReadout

#: The weight of the bound beside the shift, and how steeply risk grows with both.
#: They were fitted to DistilBERT's exact grid: see `docs/estimates.md`.
_BOUND_WEIGHT = 0.12
_POWER = 1.25
#: Keeps the risk of a tie finite.
_LEAST_MARGIN = 0.003
#: Where no rival would change a metric, a large budget must still find pairs to spend itself on.
_LEAST_CHANGE = 1e-4

PerCondition = Float[np.ndarray, " condition"]


@dataclasses.dataclass(frozen=True)
class Ratings:
    #: NaN where the screen has nothing to say.
    risk: Float[np.ndarray, "example condition"]
    #: Of decoding the pair. 0 where it is sure to equal the baseline, or does not count.
    flops: Float[np.ndarray, "example condition"]
    screen_flops: float


class Rater:
    """Screens examples on all of the host's devices."""

    def __init__(self, pool: DevicePool) -> None:
        self._pool = pool
        self.screen = Screen(pool.engine)
        self._pilot: dict[str, PerCondition] = {}

    def rate_pilot(self, windows: Sequence[Sequence[Window]], progress: Progress) -> Ratings:
        """Their risks are kept, so that their own pieces need not screen them again."""
        if self.screen.is_useful:
            self._pilot = self._screened(windows, Meter("Screening", 1, progress).part(1))
        return self.rate(windows)

    def rate(self, windows: Sequence[Sequence[Window]]) -> Ratings:
        flops = self._pool.flops(windows)
        risks = np.full(flops.shape, np.nan)
        if self.screen.is_useful:
            new = [own for own in windows if own[0].example.id not in self._pilot]
            known = self._pilot | self._screened(new, lambda _: None)
            found = np.stack([known[own[0].example.id] for own in windows])
            risks[:, self.screen.rates] = found[:, self.screen.rates]
        screening = sum(self.screen.flops(each) for own in windows for each in own)
        return Ratings(risks, flops, screening)

    def _screened(
        self, windows: Sequence[Sequence[Window]], advance: Callable[[float], None]
    ) -> dict[str, PerCondition]:
        def work(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            flat = [each for at in share for each in windows[at]]
            sensitivities = iter(self.screen.sensitivities(network, flat, engine.tiling, tick))
            return np.stack(
                [risk(engine.readout, [next(sensitivities) for _ in windows[at]]) for at in share]
            )

        if not windows:
            return {}
        costs = np.array([sum(map(self.screen.flops, own)) for own in windows])
        tick = self._pool.ticker(advance, costs.sum())
        ids = (own[0].example.id for own in windows)
        return dict(zip(ids, self._pool.spread(work, costs), strict=True))


def risk(readout: OnePassReadout, windows: Sequence[Sensitivity]) -> PerCondition:
    """Σ √(metric change) × (push against the margin ÷ margin)^power, over the answer's margins."""
    total = np.zeros(len(windows[0].shift))
    for margin in readout.margins([each.contest for each in windows]):
        terms = margin.terms.items()
        shift = sum(factor * windows[at].shift[:, kind] for (at, kind), factor in terms)
        bound = sum(windows[at].bound[:, kind] for at, kind in margin.terms)
        push = (np.maximum(-shift, 0) + _BOUND_WEIGHT * bound) / (margin.size + _LEAST_MARGIN)
        total += np.sqrt(margin.metric_change + _LEAST_CHANGE) * push**_POWER
    return np.nan_to_num(total)
