"""Any page's figure as a Matplotlib figure, to be restyled."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from mrcjax.analysis.slices import SliceBy
from mrcjax.errors import InputError, check_choice
from mrcjax.pages.attribution.attribution import Attribution
from mrcjax.pages.attribution.tables import hits_table, positions_table
from mrcjax.pages.explain.explanation import Explanation
from mrcjax.pages.explain.figures import explanation_figures
from mrcjax.pages.report.export import report_figures
from mrcjax.pages.report.figures.ranking import draw_intervals
from mrcjax.pages.report.figures.style import styled
from mrcjax.pages.report.page import Report
from mrcjax.pages.tables import Column, Table

Drawers = Mapping[str, Callable[[], Figure]]


def figure(
    source: Any,
    name: str | None = None,
    *,
    metric: str | None = None,
    by: SliceBy | Sequence[SliceBy] | None = None,
    names: Sequence[str] | str | None = None,
    paper: bool = False,
    head: tuple[int, int] | None = None,
) -> Figure:
    """Draws one figure of run folders, of an `Attribution` or of an `Explanation`.

    `name` is by default that of the page's main figure, and a wrong one lists the others. For runs
    it is a saved file's name without its `metric`, and `by`, `names` and `paper` are as for
    `write_report`. `head` is the layer and head of an explanation's `map` and `lines`.

    >>> figure("runs/first", "layers", metric="f1").axes[0].set_title("Mine")
    """
    drawers: Drawers
    if isinstance(source, Attribution):
        drawers = dict(_attribution_figures(source))
    elif isinstance(source, Explanation):
        drawers = explanation_figures(source, head)
    else:
        drawers = _figures_of_runs(Report.of(source, by, names=names), metric, paper)
    if not drawers:
        raise InputError(
            "There is nothing to draw: that takes a condition with finished questions."
        )
    check_choice("figure", name := name or next(iter(drawers)), drawers)
    return drawers[name]()


def _figures_of_runs(report: Report, metric: str | None, paper: bool) -> Drawers:
    found = list(report_figures(report.analysed, report.maps, report.plots, paper))
    wanted = metric or report.lead.name
    check_choice(
        "metric", wanted, {wanted: None} if not found else {e.metric.name: None for e in found}
    )
    return {each.name: each.draw for each in found if each.metric.name == wanted}


def _attribution_figures(done: Attribution) -> Iterator[tuple[str, Callable[[], Figure]]]:
    for table, unit, axis in (
        (positions_table(done.measured), "nats", "summed effect, in nats"),
        (hits_table(done.measured), "%", "questions, in %"),
    ):
        if table.lines:
            yield table.kind, functools.partial(_of_table, table, Column("", unit), axis)


def _of_table(table: Table, column: Column, axis: str) -> Figure:
    labels = [f"{line.label}, {line.section}" for line in table.lines]
    entries = [entry for line in table.lines if (entry := line.entries[column])]
    with styled(labels):
        return draw_intervals(labels, entries, axis, table.title, ["Bars are 95% intervals."])
