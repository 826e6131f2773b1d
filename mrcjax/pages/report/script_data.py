"""What the page's scripts read: every cell's figures, the plots, and the questions behind them."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from mrcjax.pages.report.analysed import Analysed, ResultRow, metrics_of
from mrcjax.pages.report.differences import Difference
from mrcjax.pages.report.flips import listings
from mrcjax.pages.report.heatmaps import COLOURS, DIFFERENCE_COLOURS, HeatMap, scale_limit
from mrcjax.pages.report.plots import Plot
from mrcjax.pages.report.ranking import ranked_places, ranking_tables
from mrcjax.pages.saved_tables import packed_tables
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.pages.tables import Table
from mrcjax.store.metrics import Metric

#: For the saved tables, and the questions of all groups together. It keeps the page under 10 MB.
_LISTING_BYTES = 6_000_000
#: Told of a cell where they are known.
_FURTHER = (
    *("n_answerable", "n_unanswerable", "abstained", "best_f1", "best_threshold"),
    *("attention", "attention_low", "attention_high", "share", "share_low", "share_high"),
)


def script_data(
    analysed: Sequence[Analysed],
    compared: Sequence[Difference],
    tables: Sequence[Table],
    maps: Sequence[HeatMap],
    plots: Sequence[Plot],
) -> dict[str, Any]:
    results = {"results.csv": to_csv(pd.concat([each.results for each in analysed]))}
    files = packed_tables({e.name: e for e in tables} | ranking_tables(analysed), results)
    share = (_LISTING_BYTES - len(files)) // max(sum(each.has_sweep for each in analysed), 1)
    # A small slice's noise should not set the scale for all.
    has_whole = any(not each.by and each.kind != "difference" for each in maps)
    scaled = [panel for each in maps if not (each.by and has_whole) for panel in each.panels]
    metrics = metrics_of(analysed)
    return {
        "colours": COLOURS,
        "metrics": [vars(metric) | {"digits": metric.digits} for metric in metrics],
        "sharedLimits": [scale_limit(scaled, metric) for metric in metrics],
        "ownLimits": [
            [[scale_limit([panel], metric) for metric in metrics] for panel in each.panels]
            for each in maps
        ],
        "differenceColours": DIFFERENCE_COLOURS,
        "tables": files,
        "plots": [_plot_data(each) for each in plots],
        "groups": [_group_data(each, compared, metrics, share) for each in analysed],
    }


def _plot_data(plot: Plot) -> list[dict[str, Any]]:
    colours = plot.colours
    return [
        {
            "title": chart.title,
            "axis": chart.axis,
            "joined": plot.is_joined,
            "remarks": chart.remarks,
            "series": [
                {
                    "name": zone,
                    "colour": colours[zone],
                    "points": [[*map(_rounded, (e.x, *e.interval)), e.row["cell"]] for e in points],
                }
                for zone, points in chart.series.items()
            ],
        }
        for chart in plot.charts
    ]


def _group_data(
    analysed: Analysed, compared: Sequence[Difference], metrics: Sequence[Metric], most_bytes: int
) -> dict[str, Any]:
    group, shown = analysed.group, [*analysed.rows[1:], *analysed.sliced_rows.values()]
    shown += [row for each in compared if each.second is analysed for row in each.rows.values()]
    return {
        "title": analysed.title,
        "labels": {metric.name: metric.label for metric in analysed.metrics},
        "lead": analysed.lead.name,
        "headline": analysed.readout.headline.name,
        "finest": analysed.readout.finest.name,
        "reverse": analysed.readout.reverse,
        "readout": analysed.readout.name,
        "target": analysed.readout.target,
        "ranked": ranked_places(analysed),
        "language": group.language,
        "seeds": group.seeds,
        "cells": {row["cell"]: _cell_data(row, metrics) for row in shown},
        **(listings(group, analysed.flips, most_bytes) if shown else {}),
    }


def _cell_data(row: ResultRow, metrics: Sequence[Metric]) -> list[Any]:
    ends = "", "_delta", "_delta_low", "_delta_high", "_p"
    figures = [
        [_rounded(row.get(metric.name + end, math.nan)) for end in ends]
        + [int(row.get(f"{metric.name}_significant", False))]
        for metric in metrics
    ]
    further = {key: _rounded(row.get(key, math.nan)) for key in _FURTHER}
    known: dict[str, Any] = {key: value for key, value in further.items() if value is not None}
    if "minus" in row:
        sides = [
            [_rounded(e.get(f"{m.name}_delta", math.nan)) for e in row["sides"]] for m in metrics
        ]
        known |= {"minus": row["minus"], "sides": sides}
    return [row["condition"], row.get("among"), row["n"], int(row["estimated"]), figures, known]


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
