"""Removes the least useful cells, round by round, until F1 would fall too far."""

import logging
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mrcjax.analysis.changes import Changes
from mrcjax.analysis.intervals import estimate
from mrcjax.analysis.results import interval_columns
from mrcjax.data.examples import Dataset
from mrcjax.pruning.cells import Cell, noun, remaining
from mrcjax.pruning.measuring import Measurer
from mrcjax.settings import Pruning

_log = logging.getLogger(__name__)


def choose(
    measurer: Measurer, data: Dataset, zones: Sequence[str], pruning: Pruning
) -> list[list[Cell]]:
    """All that is removed after each round, beginning with nothing."""
    model, examples = measurer.task.model, data.examples
    every, rounds = remaining(model, zones), list[list[Cell]]([[]])
    most = math.ceil(pruning.round_share * model.anatomy.layers * model.anatomy.heads * len(zones))
    sizes = {math.ceil(most / 2**n) for n in range(3)} | {min(len(zones), most)}
    baseline, step = measurer.scores([], examples)[1].mean(), most
    while left := sorted(set(every) - set(removed := rounds[-1]), key=every.index):
        ranked = measurer.ranking(removed, left, data.sample(pruning.probes, len(rounds)))
        for size in sorted({min(each, len(left)) for each in sizes}, reverse=True):
            trial = removed + ranked[:size]
            # A step that was once too long is not measured again.
            if size > step and np.isnan(measurer.known_scores(trial, examples)).any():
                continue
            change = 100 * (measurer.scores(trial, examples)[1].mean() - baseline)
            if change >= -pruning.max_drop - 1e-9:
                break
        else:
            break
        rounds.append(trial)
        step = size
        _log.info("Without %d %s, F1 changes by %+.2f.", len(trial), noun(zones), change)
    return rounds


def held_out_curve(
    measurer: Measurer,
    data: Dataset,
    zones: Sequence[str],
    rounds: Sequence[Sequence[Cell]],
    pruning: Pruning,
) -> pd.DataFrame:
    """The questions are dealt out among the random orders, so that all cost as much as one."""
    examples, every = data.examples, remaining(measurer.task.model, zones)
    em, f1 = np.stack([measurer.scores(removed, examples) for removed in rounds], 1)
    passages = pd.factorize(pd.Series([each.passage_id for each in examples]))[0]
    found = estimate(Changes((f1 - f1[0])[None], np.zeros(len(rounds)), 1), passages)
    found.low[0] = found.high[0] = 0
    change = interval_columns(found, "f1", "delta", widest=1)
    rng, count = np.random.RandomState(measurer.task.seed), pruning.random_orders
    orders = [[every[at] for at in rng.permutation(len(every))] for _ in range(count)]

    def at_random(size: int) -> float:
        for number, order in enumerate(orders):
            measurer.scores(order[:size], examples[number::count])
        known = [measurer.known_scores(order[:size], examples)[1] for order in orders]
        return 100 * np.nanmean(known, 0).mean()

    return pd.DataFrame(
        {
            f"{noun(zones)}_removed": list(map(len, rounds)),
            "n": len(examples),
            "em": 100 * em.mean(1),
            "f1": 100 * f1.mean(1),
            **{name: change[name] for name in ("f1_delta", "f1_delta_low", "f1_delta_high")},
            "f1_random": [at_random(len(removed)) for removed in rounds],
        }
    )
