"""The screen's signs → how much each pair is worth decoding, and what that costs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from mrcjax.engine.base import Engine
from mrcjax.engine.pool import DevicePool
from mrcjax.estimator.screen import Screen, Sensitivity
from mrcjax.progress import Meter, Progress
from mrcjax.prompts.windows import Window
from mrcjax.readouts.rivals import FAR, NEAR, NO_ANSWER

#: The weight of the doubt beside the shift, and how steeply risk grows with both.
#: They were fitted to DistilBERT's exact grid: see `docs/estimates.md`.
_BOUND_WEIGHT = 0.12
_POWER = 1.25
#: Keeps the risk of a tie finite.
_LEAST_MARGIN = 0.003
#: Where nothing seems at stake, a large budget must still find pairs to spend itself on.
_LEAST_CHANGE = 1e-4

PerCondition = Float[np.ndarray, " condition"]


@dataclasses.dataclass(frozen=True)
class Ratings:
    #: NaN where the screen has nothing to say.
    risk: Float[np.ndarray, "example condition"]
    #: Of decoding the pair. 0 where it is sure to equal the baseline.
    flops: Float[np.ndarray, "example condition"]
    screen_flops: float


class Rater:
    """Screens examples on all of the host's devices."""

    def __init__(self, pool: DevicePool) -> None:
        self._pool = pool
        self.screen = Screen(pool.engine, pool.task.metric)
        self._pilot: dict[str, PerCondition] = {}

    def rate_pilot(self, windows: Sequence[Sequence[Window]], progress: Progress) -> Ratings:
        """Their risks are kept, so that their own pieces need not screen them again."""
        if self.screen.is_useful:
            self._pilot = self._screened(windows, Meter("Screening", 1, progress).part(1))
        return self.rate(windows)

    def rate(self, windows: Sequence[Sequence[Window]]) -> Ratings:
        flops = np.stack([sum(map(self._pool.engine.flops, own)) for own in windows])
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
        def work(engine: Engine, network: Any, share: np.ndarray) -> np.ndarray:
            flat = [each for at in share for each in windows[at]]
            sensitivities = iter(self.screen.sensitivities(network, flat, engine.tiling, tick))
            return np.stack([risk([next(sensitivities) for _ in windows[at]]) for at in share])

        if not windows:
            return {}
        costs = np.array([sum(map(self.screen.flops, own)) for own in windows])
        tick = self._pool.ticker(advance, costs.sum())
        ids = (own[0].example.id for own in windows)
        return dict(zip(ids, self._pool.spread(work, costs), strict=True))


def risk(windows: Sequence[Sensitivity]) -> PerCondition:
    """Adds up the ways in which the answer can give way to one that scores otherwise."""
    top = max(windows, key=lambda each: each.contest.best_score)
    surest = min(windows, key=lambda each: each.contest.no_answer_score)
    to_beat = max(top.contest.best_score, surest.contest.no_answer_score)
    total = np.zeros(len(top.shift))
    for each in windows:
        own, behind = each.contest, to_beat - each.contest.best_score
        for kind in (NEAR, FAR):
            margin = own.margins[kind] + behind
            total += _threat(
                each.shift[:, kind], each.bound[:, kind], margin, own.metric_changes[kind]
            )
        if between := np.abs(own.outcome - top.contest.outcome).max():
            # The lead over far rivals stands in for a window's best score.
            shift, bound = top.shift - each.shift, top.bound + each.bound
            total += _threat(shift[:, FAR], bound[:, FAR], behind, between)
    if len(top.contest.margins) > NO_ANSWER:
        total += _abstention(top, surest)
    return np.nan_to_num(total)


def _abstention(top: Sensitivity, surest: Sensitivity) -> PerCondition:
    """The best span of all windows stands against the lowest "no answer" of any."""
    lead = top.contest.best_score - surest.contest.no_answer_score
    bound = top.bound if top is surest else top.bound + surest.bound
    shift = np.sign(lead) * top.shift[:, NO_ANSWER]
    return _threat(shift, bound[:, NO_ANSWER], abs(lead), top.contest.metric_changes[NO_ANSWER])


def _threat(
    shift: PerCondition, bound: PerCondition, margin: float, metric_change: float
) -> PerCondition:
    push = (-shift).clip(0) + _BOUND_WEIGHT * bound
    return np.sqrt(metric_change + _LEAST_CHANGE) * (push / (margin + _LEAST_MARGIN)) ** _POWER
