"""What each condition costs: the table behind `results.csv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.analysis.abstention import best_thresholds
from mrcjax.analysis.changes import Changes, changes_of
from mrcjax.analysis.groups import RunGroup, Runs, group_runs
from mrcjax.analysis.intervals import Estimate, discoveries, estimate, mean_share
from mrcjax.analysis.samples import Sample
from mrcjax.analysis.shares import share_columns
from mrcjax.migrations.faults import warn_of_faults
from mrcjax.settings.values import checks_arguments
from mrcjax.store.metrics import USUAL, Metric
from mrcjax.zones.conditions import COUNTERFACTUAL, Condition

_ABSTAINED = Metric("abstained", "abstained")


@checks_arguments
def results(runs: Runs, *, threshold: float | None = None) -> pd.DataFrame:
    """Gives one row per group of runs and condition, with seeds pooled.

    For each of `em` and `f1` (in percent), `gold_logprob` and `logit_difference` (in nats), and a
    readout's own metrics: its value, `_delta` (condition minus baseline), `_delta_low` and
    `_delta_high` (95%), `_p`, and `_significant` (after Benjamini–Hochberg correction within the
    group and metric). They are empty where a run lacks the metric. The column `group` tells apart
    the rows of runs that are not pooled. `attention` is the share of the baseline's attention that
    lay in the condition's cells. The `n` questions lie in so many `clusters`, on which the
    intervals rest. A patch has a `share`, with `_low` and `_high`: its change in the finest metric
    over that of the condition `counterfactual`.

    Where questions may be unanswerable, EM and F1 also come for each kind, as in
    `f1_answerable_delta`, with `abstained` (in percent), `best_f1` and `best_threshold`.
    `threshold` scores the stored answers anew, as if it had been `decoding.threshold`.

    >>> results("runs/first").sort_values("em_delta").head()
    """
    groups = group_runs(runs, threshold)
    for group in groups:
        for run in group.runs:
            warn_of_faults(run)
    tables = [group_results(group, group.sample()) for group in groups]
    return pd.concat(tables, ignore_index=True)


def condition_table(conditions: Sequence[Condition]) -> pd.DataFrame:
    table = pd.DataFrame([condition.columns() for condition in conditions])
    return table.astype({"top_k": "Int64", "kth": "Int64", "factor": float})


def group_results(group: RunGroup, sample: Sample) -> pd.DataFrame:
    columns: dict[str, Any] = {"n": sample.counted.any(0).sum(-1)}
    # A metric that the run has keeps the place of its empty columns.
    for metric in USUAL:
        columns |= _empty_columns(metric)
    for metric in sample.metrics:
        columns |= _metric_columns(sample, metric)
    columns |= _attention_columns(sample)
    if sample.kinds:
        columns |= _abstention_columns(group, sample)
    columns |= group.labels
    columns["seeds"] = sample.counted.any(-1).sum(0)
    columns["estimated"] = (sample.probability < 1).any((0, 2))
    columns["group"] = group.name
    columns["clusters"] = sample.count_clusters(np.asarray(sample.counted.any(0)))
    columns |= share_columns(group, sample)
    return corrected_together(condition_table(group.conditions).join(pd.DataFrame(columns)))


def baseline_interval(sample: Sample, metric: Metric) -> tuple[float, float]:
    """Gives the 95% interval of the baseline's own share, as a change from no right answer."""
    scores = Changes(
        sample.figures[metric.name][:, :1], np.zeros(1), step=1, variants=sample.variants
    )
    found = estimate(scores, sample.clusters)
    return 100 * np.fmax(found.low[0], 0), 100 * np.fmin(found.high[0], 1)


def _attention_columns(sample: Sample) -> dict[str, Any]:
    names = "attention", "attention_low", "attention_high"
    if "attention" not in sample.figures:
        return dict.fromkeys(names, np.nan) | {"attention_n": 0}
    shares = np.where(sample.counted, sample.figures["attention"], np.nan)
    found = mean_share(shares, sample.probability, sample.clusters)
    return dict(zip(names, found, strict=True), attention_n=(~np.isnan(shares)).any(0).sum(-1))


def of_kind(column: str, kind: str) -> str:
    """Names a column for one kind of question: `f1_delta` becomes `f1_answerable_delta`."""
    metric, separator, rest = column.partition("_")
    return f"{metric}_{kind}{separator}{rest}"


def _abstention_columns(group: RunGroup, sample: Sample) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for kind, chosen in sample.kinds.items():
        part = sample.shares_on(chosen)
        columns[f"n_{kind}"] = part.counted.any(0).sum(-1)
        for metric in part.metrics:
            found = _metric_columns(part, metric) if len(chosen) else _empty_columns(metric)
            columns |= {of_kind(name, kind): column for name, column in found.items()}
    changes = changes_of(sample, _ABSTAINED).weighted
    abstained = mean_beside(sample.figures["abstained"][:, :1] + changes, changes)
    best_f1, best_threshold = best_thresholds(sample)
    return columns | {
        "abstained": 100 * abstained.clip(0, 1),  # an estimate may overshoot
        "can_abstain": group.no_answer,
        "threshold": np.nan if group.threshold is None else float(group.threshold),
        "best_f1": 100 * best_f1,
        "best_threshold": best_threshold,
    }


def _empty_columns(metric: Metric) -> dict[str, Any]:
    endings = "", "_delta", "_delta_low", "_delta_high", "_p"
    return {metric.name + each: np.nan for each in endings} | {f"{metric.name}_significant": False}


def _metric_columns(sample: Sample, metric: Metric) -> dict[str, np.ndarray]:
    changes = changes_of(sample, metric)
    found = estimate(changes, sample.clusters)
    # The baseline is not tested against itself.
    found.low[0] = found.high[0] = found.delta[0]
    found.p[0] = np.nan
    # In an unfinished run, each condition has a baseline over its own pairs.
    baseline = mean_beside(sample.figures[metric.name][:, :1], changes.weighted)
    value = (baseline + found.delta) * metric.scale
    return {metric.name: value, **interval_columns(found, metric, "delta", widest=1)}


def mean_beside(
    values: Float[np.ndarray, "seed #condition example"],
    changes: Float[np.ndarray, "seed condition example"],
) -> Float[np.ndarray, " condition"]:
    """Averages `values` over the pairs whose change is known."""
    known = ~np.isnan(changes)
    total = np.broadcast_to(values, known.shape).sum((0, 2), np.float64, where=known)
    with np.errstate(invalid="ignore"):
        return total / known.sum((0, 2))


def interval_columns(
    found: Estimate, metric: Metric, noun: str, widest: float
) -> dict[str, np.ndarray]:
    """`widest` is the most that the true value of a share can be, either way."""
    low, high = found.low, found.high
    if metric.is_share:
        # `fmax` also turns the missing interval of a lone cluster into the widest one.
        low = np.minimum(np.fmax(low, -widest), found.delta)
        high = np.maximum(np.fmin(high, widest), found.delta)
    scale = metric.scale
    return {
        f"{metric.name}_{noun}": found.delta * scale,
        f"{metric.name}_{noun}_low": low * scale,
        f"{metric.name}_{noun}_high": high * scale,
        f"{metric.name}_p": found.p,
        f"{metric.name}_significant": discoveries(found.p),
    }


def corrected_together(table: pd.DataFrame) -> pd.DataFrame:
    """Marks each column of p-values as one family of tests.

    Controls are a family of their own. So is the counterfactual, which is no part of the search.
    """
    is_control = table["control_of"].notna().to_numpy() if "control_of" in table else False
    is_whole = (table["condition"] == COUNTERFACTUAL.name) if "condition" in table else False
    family = np.where(is_whole, 2, is_control)
    marks = {}
    for name in table.columns[table.columns.str.endswith("_p")]:
        families = (np.where(family == each, table[name], np.nan) for each in range(3))
        marks[f"{name[:-2]}_significant"] = np.any([discoveries(e) for e in families], axis=0)
    return table.assign(**marks)
