"""Heat maps as PDF and PNG."""

import dataclasses
import functools
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import FuncNorm, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from mrcjax.pages.report.figures.style import PaperFigure, styled
from mrcjax.pages.report.heatmaps import COLOURS, DIFFERENCE_COLOURS, Panel, notes_of, scale_limit
from mrcjax.pages.wording import ALL_IS_OURS, brief
from mrcjax.store.metrics import Metric
from mrcjax.zones.zones import ZONES

#: The ends of the zone paper's colour bar, in points.
_PAPER_RANGE = (-10, 2)
#: In inches.
_CELL_WIDTH, _CELL_HEIGHT, _LEAST_WIDTH, _MOST_WIDTH = 0.3, 0.21, 4.2, 11.2
_TITLE, _BELOW, _FOOT = 0.34, 0.46, 0.62
#: In characters, of one line of a column's label.
_LONGEST_LABEL = 14


def draw(
    panels: Sequence[Panel], metric: Metric, paper: bool, further: Sequence[str] = ()
) -> Figure:
    """`paper` gives it the zone paper's layout and scale. `further` notes go under it."""
    texts = [e for p in panels for e in (p.title, p.owner.title, *p.down, *p.across)]
    with styled([*texts, *further]):
        told = [*_notes(panels, paper), *notes_of(panels, metric), *further]
        return _draw(panels, metric, paper, [line for e in told for line in textwrap.wrap(e, 95)])


def _draw(panels: Sequence[Panel], metric: Metric, paper: bool, notes: Sequence[str]) -> Figure:
    """Places the panels by hand, in inches: a layout engine would take several times as long."""
    panels = [_as_in_paper(panel) for panel in panels] if paper else panels
    labels = [str(label) for panel in panels for label in panel.down]
    margin = 0.42 + 0.06 * max(map(len, labels))
    columns_labels = [_wrapped(e).splitlines() or [""] for p in panels for e in p.labels_across()]
    cell = max(_CELL_WIDTH, *(0.07 * len(line) + 0.04 for e in columns_labels for line in e))
    below = _BELOW + 0.12 * (max(map(len, columns_labels)) - 1)
    cells = cell * max(len(panel.across) for panel in panels)
    longest = max(len(line) for panel in panels for line in _title(panel).splitlines())
    overhang = max(0.15, (0.068 * longest - cells) / 2)
    margin = max(margin, overhang)
    width = margin + cells + overhang
    height = _TITLE + _CELL_HEIGHT * max(len(panel.down) for panel in panels) + below
    lines = math.ceil(len(panels) / max(1, _MOST_WIDTH // width))
    columns = math.ceil(len(panels) / lines)
    size = max(width * columns, _LEAST_WIDTH), height * lines + _FOOT + 0.13 * len(notes)
    figure = PaperFigure(size)

    def place(left: float, top: float, wide: float, high: float) -> Axes:
        box = left / size[0], 1 - (top + high) / size[1], wide / size[0], high / size[1]
        return figure.add_axes(box)

    fixed = paper and metric.is_share
    limit = -_PAPER_RANGE[0] if fixed else scale_limit(panels, metric)
    stops = DIFFERENCE_COLOURS if panels[0].minus else COLOURS
    colourmap = LinearSegmentedColormap.from_list("change", stops, 255).with_extremes(bad="#eeeeee")
    colours = ScalarMappable(_norm(limit, linear=paper), colourmap)
    for index, panel in enumerate(panels):
        line, column = divmod(index, columns)
        left = (size[0] - width * columns) / 2 + column * width + margin
        shape = cell * len(panel.across), _CELL_HEIGHT * len(panel.down)
        _draw_panel(place(left, line * height + _TITLE, *shape), panel, metric, colours)
    top = max(
        0, *(cell.get(f"{metric.name}_delta", 0) for panel in panels for cell in panel.shown())
    )
    bar = place(size[0] / 2 - 1.4, height * lines + 0.04, 2.8, 0.09)
    noun = "difference of the two changes" if panels[0].minus else "change"
    _draw_bar(bar, colours, f"{noun} in {metric.label}, in {metric.unit}", metric, paper, top)
    figure.text(0.5, 0.06 / size[1], "\n".join(notes), ha="center", size=6, color="#555555")
    return figure


def _as_in_paper(panel: Panel) -> Panel:
    """Layers run down and count from 1, and zones are in capitals with `all` first."""

    def label(value: str | int) -> str | int:
        if isinstance(value, int):
            return value + 1
        if value == "all" and panel.owner.is_like_the_papers:
            return "ALL†"
        return value.upper() if value in ZONES else value

    order = sorted(range(len(panel.down)), key=lambda line: panel.down[line] != "all")
    return dataclasses.replace(
        panel,
        axes=(panel.axes[1], panel.axes[0]),
        down=[*panel.labels_across(first=1)],
        across=[label(panel.down[line]) for line in order],
        cells=[[panel.cells[line][at] for line in order] for at in range(len(panel.across))],
        width=1,
    )


def _title(panel: Panel) -> str:
    title = panel.title or panel.owner.title
    room = int(3.2 * (len(panel.across) + 3))
    if len(title) > room:
        title = (
            title.replace(" on ", "\non ", 1) if " on " in title else title.replace(", ", ",\n", 1)
        )
    return title


def _wrapped(label: str | int) -> str:
    text = str(label).replace("→", "→ ")
    return textwrap.fill(text, _LONGEST_LABEL, max_lines=3, placeholder="…").replace("→ ", "→")


def _notes(panels: Sequence[Panel], paper: bool) -> list[str]:
    marks = "Bold, with a corner mark: significant after correction."
    notes = [f"{marks} Layers and heads count from {int(paper)}."]
    if paper and any("condition" in panel.axes for panel in panels):
        notes.append("In the names of conditions, they count from 0.")
    if paper and any("all" in panel.down and panel.owner.is_like_the_papers for panel in panels):
        notes.append(f"† {ALL_IS_OURS}")
    return notes


def _norm(limit: float, linear: bool) -> Normalize:
    if linear:
        return Normalize(-limit, limit)

    def power(values: np.ndarray, exponent: float) -> np.ndarray:
        return np.sign(values) * np.abs(values) ** exponent

    both_ways = functools.partial(power, exponent=0.5), functools.partial(power, exponent=2)
    return FuncNorm(both_ways, -limit, limit)


def _draw_panel(axes: Axes, panel: Panel, metric: Metric, colours: ScalarMappable) -> None:
    def field(name: str) -> np.ndarray:
        key = f"{metric.name}_{name}"
        return np.array([[(cell or {}).get(key, np.nan) for cell in line] for line in panel.cells])

    deltas = np.ma.masked_invalid(field("delta"))
    assert isinstance(colours.norm, Normalize)
    axes.pcolormesh(deltas, cmap=colours.cmap, norm=colours.norm, edgecolors="white", lw=0.5)
    known = ~np.ma.getmaskarray(deltas)
    values, marked = deltas.data[known], field("significant")[known] == 1
    inks = np.where(np.abs(2 * np.asarray(colours.norm(values)) - 1) > 0.62, "white", "black")
    # As outlines in one collection: hundreds of text objects take seconds to draw.
    numbers = PathCollection(
        [_outline(brief(value, metric), bold) for value, bold in zip(values, marked, strict=True)],
        offsets=np.argwhere(known)[:, ::-1] + 0.5,
        offset_transform=axes.transData,
        transform=Affine2D().scale(1 / 72) + axes.figure.dpi_scale_trans,
        facecolors=inks,
        linewidths=0,
    )
    axes.add_collection(numbers, autolim=False)
    corners = np.argwhere(known)[marked, None, ::-1] + [[0.8, 0], [1, 0], [1, 0.28]]
    axes.add_collection(PolyCollection([*corners], facecolors=inks[marked], lw=0), autolim=False)
    axes.set_xticks(np.arange(len(panel.across)) + 0.5, list(map(_wrapped, panel.labels_across())))
    axes.set_yticks(np.arange(len(panel.down)) + 0.5, list(map(str, panel.down)))
    axes.set(ylabel=panel.axes[0], xlabel=panel.axes[1], ylim=(len(panel.down), 0))
    # A fixed height spares Matplotlib measuring every tick.
    axes.set_title(_title(panel), size=7.5, weight="bold", pad=4, y=1)
    axes.tick_params(length=0)
    axes.spines[:].set(color="#cccccc", linewidth=0.5)


@functools.cache
def _outline(text: str, bold: bool) -> Path:
    """The outline is centred on the origin, and measured in points."""
    font = FontProperties(family="DejaVu Sans", weight="bold" if bold else "normal", size=6)
    outline = TextPath((0, 0), text, prop=font)
    points = np.asarray(outline.vertices)[np.asarray(outline.codes) != Path.CLOSEPOLY]
    return outline.transformed(Affine2D().translate(*-(points.min(0) + points.max(0)) / 2))


def _draw_bar(
    axes: Axes, colours: ScalarMappable, label: str, metric: Metric, paper: bool, top: float
) -> None:
    """`top` is the largest gain, for which the paper's bar is lengthened."""
    bar = axes.figure.colorbar(colours, axes, orientation="horizontal")
    limit = colours.get_clim()[1]
    ticks = [share * limit for share in (-1, -0.25, 0, 0.25, 1)]
    if not paper:
        label += " (square-root scale)"
    elif metric.is_share:
        ticks = list(range(_PAPER_RANGE[0], math.ceil(np.clip(top, _PAPER_RANGE[1], limit)) + 2, 2))
    else:
        ticks = [share * limit for share in (-1, -0.5, 0, 0.5, 1)]
    texts = [f"{tick:+g}".replace("-", "−") if tick else "0" for tick in ticks]
    if paper and metric.is_share:
        texts[0] = f"≤ {texts[0]}"
    bar.set_ticks(ticks, labels=texts)
    axes.set(xlim=(ticks[0], ticks[-1]), xlabel=label)
    axes.spines[:].set_visible(False)
