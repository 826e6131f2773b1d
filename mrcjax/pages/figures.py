"""Any page's figure as a Matplotlib figure, to be restyled."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from mrcjax.analysis.slices import SliceBy
from mrcjax.errors import InputError, check_choice
from mrcjax.pages.attribution.attribution import Attribution
from mrcjax.pages.attribution.figures import draw_means
from mrcjax.pages.attribution.tables import tables_of
from mrcjax.pages.explain.explanation import Explanation
from mrcjax.pages.explain.figures import explanation_figures
from mrcjax.pages.report.export import report_figures
from mrcjax.pages.report.page import Report

Drawers = Mapping[str, Callable[[], Figure]]


def figure(
    source: Any,
    name: str | None = None,
    *,
    metric: str | None = None,
    by: SliceBy | Sequence[SliceBy] | None = None,
    names: Sequence[str] | str | None = None,
    threshold: float | None = None,
    paper: bool = False,
    head: tuple[int, int] | None = None,
) -> Figure:
    """Draws one figure of run folders, of an `Attribution` or of an `Explanation`.

    `name` is by default that of the page's main figure, and a wrong one lists the others. For runs
    it is a saved file's name without its `metric`, and `by`, `names`, `threshold` and `paper` are
    as for `write_report`. `head` is the layer and head of an explanation's `map` and `lines`.

    >>> figure("runs/first", "layers", metric="f1").axes[0].set_title("Mine")
    """
    is_of_runs = not isinstance(source, Attribution | Explanation)
    if not is_of_runs and (metric or by or names or paper or threshold is not None):
        raise InputError("Only a figure of runs takes metric, by, names, threshold or paper.")
    if head and not isinstance(source, Explanation):
        raise InputError("Only a figure of an explanation takes a head.")
    drawers: Drawers
    if isinstance(source, Attribution):
        tables = tables_of(source.measured)
        drawers = {e.kind: functools.partial(draw_means, e, source.title) for e in tables}
    elif isinstance(source, Explanation):
        drawers = explanation_figures(source, head)
    else:
        drawers = _figures_of_runs(Report.of(source, by, threshold, names), metric, paper)
    if not drawers:
        raise InputError(
            "There is nothing to draw: that takes a condition with finished questions."
        )
    check_choice("figure", name := name or next(iter(drawers)), drawers)
    return drawers[name]()


def _figures_of_runs(report: Report, metric: str | None, paper: bool) -> Drawers:
    found = list(report_figures(report.analysed, report.maps, report.plots, paper))
    wanted = metric or report.lead.name
    if found:
        check_choice("metric", wanted, {each.metric.name: None for each in found})
    return {each.name: each.draw for each in found if each.metric.name == wanted}
