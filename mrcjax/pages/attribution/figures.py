"""An attribution's means in Matplotlib."""

from matplotlib.figure import Figure

from mrcjax.pages.attribution.tables import Means
from mrcjax.pages.report.figures.ranking import draw_intervals
from mrcjax.pages.report.figures.style import styled
from mrcjax.pages.tables import Table


def draw_means(table: Table, subject: str) -> Figure:
    labels, entries, axis = Means.of(table)
    notes = [f"{table.caption} Bars are 95% intervals."]
    with styled([subject]):
        return draw_intervals(labels, entries, axis, f"{table.title}: {subject}", notes)
