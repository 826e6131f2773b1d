"""Changes or means with their intervals, one below the other."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from mrcjax.pages.report.figures.style import PaperFigure
from mrcjax.pages.tables import Entry

_COLOUR = "#17599c"


def draw_intervals(
    labels: Sequence[str], entries: Sequence[Entry], axis: str, title: str, notes: Sequence[str]
) -> Figure:
    width = 3.6 + 0.06 * max(map(len, labels), default=0)
    notes = [line for note in notes for line in textwrap.wrap(note, int(19 * width))]
    figure = PaperFigure((width, 1.1 + 0.2 * len(labels) + 0.12 * len(notes)), layout="constrained")
    axes = figure.add_subplot(xlabel=axis, ylim=(len(labels) - 0.5, -0.5))
    for at, entry in enumerate(entries):
        axes.plot(entry.interval or (), [at] * len(entry.interval or ()), color=_COLOUR, lw=1.2)
        face = _COLOUR if entry.significant or entry.is_level else "white"
        axes.plot(entry.value, at, "o", color=_COLOUR, mfc=face, ms=4)
    axes.set_yticks(range(len(labels)), labels)
    axes.axvline(0, color="#98a1af", linewidth=0.6, zorder=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(textwrap.fill(title, int(13 * width)), size=8, weight="bold")
    figure.supxlabel("\n".join(notes), size=6, color="#555555")
    return figure
