"""Changes or means with their intervals, one below the other."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from mrcjax.pages.tables import Entry

_COLOUR = "#17599c"


def draw_intervals(
    labels: Sequence[str], entries: Sequence[Entry], axis: str, title: str, notes: Sequence[str]
) -> Figure:
    figure = Figure((5.2, 1.1 + 0.2 * len(labels) + 0.12 * len(notes)), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=axis, ylim=(len(labels) - 0.5, -0.5))
    for at, entry in enumerate(entries):
        axes.plot(entry.interval or (), [at] * len(entry.interval or ()), color=_COLOUR, lw=1.2)
        face = _COLOUR if entry.significant or entry.is_level else "white"
        axes.plot(entry.value, at, "o", color=_COLOUR, mfc=face, ms=4)
    axes.set_yticks(range(len(labels)), labels)
    axes.axvline(0, color="#98a1af", linewidth=0.6, zorder=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("\n".join(notes), size=6, color="#555555")
    return figure
