"""What the page's scripts read: every cell's figures, the plots, and the questions behind them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from mrcjax.pages.report.analysed import Analysed, ResultRow, measures_of
from mrcjax.pages.report.flips import listings
from mrcjax.pages.report.heatmaps import COLOURS, HeatMap, scale_limit
from mrcjax.pages.report.plots import Plot
from mrcjax.pages.wording import Measure

#: For the questions of all groups together. It keeps the page under 10 MB.
_LISTING_BYTES = 6_000_000
#: Told of a cell where they are known.
_FURTHER = (
    *("n_answerable", "n_unanswerable", "abstained", "best_f1", "best_threshold"),
    *("attention", "attention_low", "attention_high"),
)


def script_data(
    analysed: Sequence[Analysed], maps: Sequence[HeatMap], plots: Sequence[Plot]
) -> dict[str, Any]:
    share = _LISTING_BYTES // max(sum(each.has_sweep for each in analysed), 1)
    # A small slice's noise should not set the scale for all.
    scaled = [panel for each in maps if not each.by for panel in each.panels]
    scaled = scaled or [panel for each in maps for panel in each.panels]
    measures = measures_of(analysed)
    return {
        "colours": COLOURS,
        "metrics": [dataclasses.asdict(metric) for metric in measures],
        "sharedLimits": [scale_limit(scaled, metric) for metric in measures],
        "ownLimits": [[scale_limit(each.panels, metric) for metric in measures] for each in maps],
        "plots": [_plot_data(each) for each in plots],
        "groups": [_group_data(each, measures, share) for each in analysed],
    }


def _plot_data(plot: Plot) -> list[dict[str, Any]]:
    colours = plot.colours
    return [
        {
            "axis": chart.axis,
            "joined": plot.kind == "cumulative",
            "remarks": chart.remarks,
            "series": [
                {
                    "colour": colours[zone],
                    "points": [[*map(_rounded, (e.x, *e.interval)), e.row["cell"]] for e in points],
                }
                for zone, points in chart.series.items()
            ],
        }
        for chart in plot.charts
    ]


def _group_data(analysed: Analysed, measures: Sequence[Measure], most_bytes: int) -> dict[str, Any]:
    group, shown = analysed.group, [*analysed.rows[1:], *analysed.sliced_rows.values()]
    return {
        "title": analysed.title,
        "language": group.language,
        "seeds": group.seeds,
        "generates": analysed.causal,
        "cells": {row["cell"]: _cell_data(row, measures) for row in shown},
        **(listings(group, analysed.flips, most_bytes) if shown else {}),
    }


def _cell_data(row: ResultRow, measures: Sequence[Measure]) -> list[Any]:
    ends = "", "_delta", "_delta_low", "_delta_high"
    figures = [
        [_rounded(row.get(metric.key + end, math.nan)) for end in ends]
        + [int(row.get(f"{metric.key}_significant", False))]
        for metric in measures
    ]
    further = {key: _rounded(row.get(key, math.nan)) for key in _FURTHER}
    known = {key: value for key, value in further.items() if value is not None}
    return [row["condition"], row.get("among"), row["n"], int(row["estimated"]), figures, known]


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
