"""Whether a zone's higher scores matter more than its lower ones: the zone paper's Table 3."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.analysis.changes import changes_of
from mrcjax.analysis.groups import RunGroup, Runs, Sample, group_runs
from mrcjax.analysis.results import describe
from mrcjax.errors import InputError, unknown
from mrcjax.store.run import METRICS

_FEWEST_RANKS = 3


def rank_correlations(runs: Runs, metric: str = "em") -> pd.DataFrame:
    """Per zone, Pearson's correlation between k and the metric with the k-th highest score hidden.

    `correlation` is the mean over seeds and `deviation` their standard deviation. A seed whose
    metric is the same at every k has no correlation, and is not among `seeds`.
    """
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    found = [group_correlations(group, group.sample(), metric) for group in group_runs(runs)]
    if all(table.empty for table in found):
        raise InputError("No zone has three ranks or more in these runs. Run the sweep `kth`.")
    return pd.concat([table for table in found if not table.empty], ignore_index=True)


def group_correlations(group: RunGroup, sample: Sample, metric: str) -> pd.DataFrame:
    ranked = describe(group.conditions).dropna(subset="kth")
    rows = []
    for (zone, layers, heads), members in ranked.groupby(["zone", "layers", "heads"], sort=False):
        if members["kth"].nunique() >= _FEWEST_RANKS:
            changes = changes_of(sample.of_conditions([0, *members.index]), metric).weighted[:, 1:]
            found = pd.Series([_pearson(members["kth"].to_numpy(float), seed) for seed in changes])
            place = {"zone": zone, "layers": layers, "heads": heads}
            spread = {"correlation": found.mean(), "deviation": found.std(), "seeds": found.count()}
            rows.append(place | spread | group.labels)
    return pd.DataFrame(rows)


def _pearson(
    ranks: Float[np.ndarray, " rank"], changes: Float[np.ndarray, "rank example"]
) -> float:
    # Only questions that every rank has finished, so that the totals are comparable.
    totals = changes[:, ~np.isnan(changes).any(0)].sum(1, np.float64)
    return float(np.corrcoef(ranks, totals)[0, 1]) if np.ptp(totals) > 1e-6 else np.nan
