"""What each condition costs: the table behind `results.csv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.analysis.changes import STEPPED, changes_of
from mrcjax.analysis.groups import RunGroup, Runs, Sample, group_runs
from mrcjax.analysis.intervals import Estimate, discoveries, estimate
from mrcjax.store.run import METRICS
from mrcjax.values import checks_arguments
from mrcjax.zones.conditions import Condition


@checks_arguments
def results(runs: Runs) -> pd.DataFrame:
    """One row per group of runs and condition, with seeds pooled.

    For each of `em`, `f1` (in percent) and `gold_logprob` (in nats): its value, `_delta` (condition
    minus baseline), `_delta_low` and `_delta_high` (95%), `_p`, and `_significant` (after
    Benjamini–Hochberg correction within the group and metric). The column `group` tells apart
    the rows of runs that are not pooled.

    >>> results("runs/first").sort_values("em_delta").head()
    """
    tables = [group_results(group, group.sample()) for group in group_runs(runs)]
    return pd.concat(tables, ignore_index=True)


def condition_table(conditions: Sequence[Condition]) -> pd.DataFrame:
    table = pd.DataFrame([condition.columns() for condition in conditions])
    return table.astype({"top_k": "Int64", "kth": "Int64"})


def group_results(group: RunGroup, sample: Sample) -> pd.DataFrame:
    finished = ~np.isnan(sample.probability)
    finished &= finished[:, :1]
    columns: dict[str, Any] = {"n": finished.any(0).sum(-1)}
    for metric in METRICS:
        columns |= _metric_columns(sample, metric)
    columns |= {**group.labels, "seeds": finished.any(-1).sum(0)}
    columns |= {"estimated": (sample.probability < 1).any((0, 2)), "group": group.name}
    return pd.concat([condition_table(group.conditions), pd.DataFrame(columns)], axis=1)


def _metric_columns(sample: Sample, metric: str) -> dict[str, np.ndarray]:
    changes = changes_of(sample, metric)
    found = estimate(changes, sample.passages)
    # The baseline is not tested against itself.
    found.low[0] = found.high[0] = found.delta[0]
    found.p[0] = np.nan
    # In an unfinished run, each condition has a baseline over its own pairs.
    baseline = mean_beside(sample.metrics[metric][:, :1], changes.weighted)
    value = (baseline + found.delta) * scale_of(metric)
    return {metric: value, **interval_columns(found, metric, "delta", widest=1)}


def mean_beside(
    values: Float[np.ndarray, "seed #condition example"],
    changes: Float[np.ndarray, "seed condition example"],
) -> Float[np.ndarray, " condition"]:
    """The mean of `values` over the pairs whose change is known."""
    known = ~np.isnan(changes)
    total = np.broadcast_to(values, known.shape).sum((0, 2), np.float64, where=known)
    with np.errstate(invalid="ignore"):
        return total / known.sum((0, 2))


def interval_columns(
    found: Estimate, metric: str, noun: str, widest: float
) -> dict[str, np.ndarray]:
    """`widest` is the most that the true value of a stepped metric can be, either way."""
    low, high = found.low, found.high
    if metric in STEPPED:
        # `fmax` also turns the missing interval of a lone passage into the widest one.
        low = np.minimum(np.fmax(low, -widest), found.delta)
        high = np.maximum(np.fmin(high, widest), found.delta)
    scale = scale_of(metric)
    return {
        f"{metric}_{noun}": found.delta * scale,
        f"{metric}_{noun}_low": low * scale,
        f"{metric}_{noun}_high": high * scale,
        f"{metric}_p": found.p,
        f"{metric}_significant": discoveries(found.p),
    }


def scale_of(metric: str) -> float:
    """EM and F1 are given in percent."""
    return 100.0 if metric in STEPPED else 1.0


def corrected_together(table: pd.DataFrame) -> pd.DataFrame:
    """Marks the rows of a table that was put together from parts, as one family of tests."""
    marks = {f"{name}_significant": discoveries(table[f"{name}_p"].to_numpy()) for name in METRICS}
    return table.assign(**marks)
