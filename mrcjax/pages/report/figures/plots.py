"""Line plots and scatter plots as PDF and PNG."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mrcjax.pages.report.figures.style import PaperFigure, styled
from mrcjax.pages.report.phrases import caveats
from mrcjax.pages.report.plots import Chart, Plot, Point
from mrcjax.store.metrics import Metric

#: In inches: a chart with its margins, and those margins.
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BELOW = 3.9, 2.9, 0.62, 0.14, 0.48, 0.48


def draw_plot(plot: Plot, metric: Metric, paper: bool) -> Figure:
    """With `paper`, layers count from 1."""
    with styled([plot.owner.title, *plot.colours, *(each.title for each in plot.charts)]):
        return _draw(plot, metric, paper)


def _draw(plot: Plot, metric: Metric, paper: bool) -> Figure:
    joined, columns = plot.is_joined, min(len(plot.charts), 2)
    marks = f"{'Bands' if joined else 'Bars'}: 95% intervals. Filled: significant after correction."
    is_of_layers = plot.kind == "cumulative"
    if is_of_layers:
        marks += f" Layers count from {int(paper)}."
    told = [marks, *plot.notes, *caveats([plot.owner])]
    notes = [line for note in told for line in textwrap.wrap(note, 80 * columns)]
    widest = max(map(len, plot.colours))
    across = max(1, int(_WIDTH * columns / (0.5 + 0.06 * widest)))
    foot, head = 0.12 * len(notes) + 0.1, 0.25
    legend = 0.17 * math.ceil(len(plot.colours) / across) + 0.08
    width = _WIDTH * columns
    height = head + _HEIGHT * math.ceil(len(plot.charts) / columns) + legend + foot
    figure, shared = PaperFigure((width, height)), None
    for index, chart in enumerate(plot.charts):
        line, column = divmod(index, columns)
        left, bottom = column * _WIDTH + _LEFT, height - head - (line + 1) * _HEIGHT + _BELOW
        size = (_WIDTH - _LEFT - _RIGHT) / width, (_HEIGHT - _TOP - _BELOW) / height
        shared = figure.add_axes((left / width, bottom / height, *size), sharey=shared)
        for zone, points in chart.series.items():
            _draw_series(shared, points, plot.colours[zone], metric, joined, is_of_layers and paper)
        _label(shared, chart, metric, joined)
    handles = [Line2D([], [], color=each, marker="o", ms=3.5) for each in plot.colours.values()]
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, foot / height - 0.01)}
    figure.legend(handles, list(plot.colours), ncols=across, frameon=False, **place)
    figure.text(0.5, 1 - 0.18 / height, plot.owner.title, ha="center", weight="bold", size=8)
    figure.text(0.5, 0.06 / height, "\n".join(notes), ha="center", size=6, color="#555555")
    return figure


def _draw_series(
    axes: Axes, points: list[Point], colour: str, metric: Metric, joined: bool, first: int
) -> None:
    x = np.array([point.x + first for point in points])
    delta, low, high, marked = (
        np.array([point.row[f"{metric.name}_{name}"] for point in points])
        for name in ("delta", "delta_low", "delta_high", "significant")
    )
    if joined:
        axes.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)
        axes.plot(x, delta, color=colour, linewidth=1.2)
    else:
        left, right = np.array([point.interval for point in points]).T
        axes.vlines(x, low, high, colour, alpha=0.35, linewidth=0.6)
        axes.hlines(delta, left, right, colour, alpha=0.35, linewidth=0.6)
    faces = np.where(marked, colour, "#ffffff").tolist()
    axes.scatter(x, delta, 11, faces, edgecolors=colour, linewidths=0.7, zorder=3)


def _label(axes: Axes, chart: Chart, metric: Metric, joined: bool) -> None:
    remark = textwrap.fill(chart.remarks.get(metric.name, ""), 70)
    axes.set_title(chart.title, size=7.5, weight="bold", y=1, pad=5 + 8 * len(remark.splitlines()))
    if remark:
        axes.text(0.46, 1.03, remark, transform=axes.transAxes, ha="center", size=6)
    axes.set(
        xlabel=chart.axis, ylabel=textwrap.fill(f"change in {metric.label}, in {metric.unit}", 42)
    )
    if joined:
        axes.xaxis.set_major_locator(MaxNLocator(12, steps=[1, 2, 5, 10], integer=True))
    axes.axhline(0, color="#555555", linewidth=0.6, zorder=1)
    axes.grid(axis="y", color="#e5e7eb", linewidth=0.5)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
