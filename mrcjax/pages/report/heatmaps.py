"""What each heat map holds, for the page and for saved figures alike."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mrcjax.pages.report.analysed import FEWEST_OF_A_TYPE, Analysed, ResultRow, rows_shown_by_type
from mrcjax.pages.report.layout import zone_order
from mrcjax.pages.wording import Measure, counted

#: From the largest loss to the largest gain, as in the paper: blue below zero, red above.
COLOURS = ("#134b87", "#3a83bc", "#a3cbe3", "#ffffff", "#f6b79b", "#d35b4b", "#9c1127")


@dataclasses.dataclass(frozen=True)
class Panel:
    title: str
    owner: Analysed
    #: What runs down and what runs across: `zone`, `head`, `layer`, `k` or `question type`.
    axes: tuple[str, str]
    down: list[str | int]
    across: list[str | int]
    cells: list[list[ResultRow | None]]

    def shown(self) -> Iterator[ResultRow]:
        return (cell for line in self.cells for cell in line if cell)


@dataclasses.dataclass(frozen=True)
class HeatMap:
    kind: str
    panels: list[Panel]
    #: Set where each group of runs has a heat map of its own.
    owner: Analysed | None = None


@dataclasses.dataclass(frozen=True)
class Kind:
    title: str
    caption: str


KINDS = {
    "layers": Kind("Zone by layer", "One zone hidden in all heads of one layer."),
    "heads": Kind("Zone by head", "One zone hidden in one head index, across layers."),
    "grid": Kind("Layer by head", "One zone hidden in a single head of a single layer."),
    "each_head": Kind("Heads switched off", "A single head's whole attention map hidden."),
    "ranks": Kind("Zone by rank", "Only the k-th highest score of a zone hidden, in each head."),
    "question_types": Kind(
        "Question types",
        "By the question words that a question holds; one question may be of several types. "
        f"Types with fewer than {FEWEST_OF_A_TYPE} questions are left out.",
    ),
}
_ACROSS = {"layers": "layer", "heads": "head", "ranks": "k"}


def heat_maps(analysed: Sequence[Analysed]) -> list[HeatMap]:
    """In the order of `KINDS`."""
    maps = [HeatMap(kind, list(_side_by_side(analysed, kind))) for kind in _ACROSS]
    for each in analysed:
        for kind in ("grid", "each_head"):
            grids = [
                _panel(spread.detail, each, ("head", "layer"), _filled(spread.rows, each.rows))
                for spread in each.layout.of_kind(kind)
            ]
            maps.append(HeatMap(kind, grids, each))
        maps.append(HeatMap("question_types", list(_by_type(each)), each))
    filled = [each for each in maps if each.panels]
    return sorted(filled, key=lambda each: list(KINDS).index(each.kind))


def _side_by_side(analysed: Sequence[Analysed], kind: str) -> Iterator[Panel]:
    several = sum(each.has_sweep for each in analysed) > 1
    for each in analysed:
        for spread in each.layout.of_kind(kind):
            title = ", ".join(filter(None, [each.title * several, spread.detail]))
            yield _panel(title, each, ("zone", _ACROSS[kind]), _filled(spread.rows, each.rows))


def _by_type(analysed: Analysed) -> Iterator[Panel]:
    places = rows_shown_by_type(analysed.layout)
    types = {
        name: rows
        for name, rows in analysed.rows_by_type.items()
        if rows[0]["n"] >= FEWEST_OF_A_TYPE
    }
    if spreads := analysed.layout.of_kind("layers"):
        for name, rows in types.items():
            title = filter(None, [name, counted(rows[0]["n"], "question"), spreads[0].detail])
            yield _panel(", ".join(title), analysed, ("zone", "layer"), _filled(places, rows))
    elif types:
        cells = {
            (zone, name): rows[row]
            for name, rows in types.items()
            for (zone, _), row in places.items()
        }
        yield _panel("", analysed, ("zone", "question type"), cells)


def _filled(
    places: Mapping[tuple[str | int, int], int], rows: Sequence[ResultRow]
) -> dict[tuple[str | int, int], ResultRow]:
    return {place: rows[row] for place, row in sorted(places.items(), key=lambda item: item[0][1])}


def _panel(title: str, owner: Analysed, axes: tuple[str, str], cells: Mapping) -> Panel:
    down = sorted(dict.fromkeys(place[0] for place in cells), key=zone_order)
    across = list(dict.fromkeys(place[1] for place in cells))
    lines = [[cells.get((first, second)) for second in across] for first in down]
    return Panel(title, owner, axes, down, across, lines)


def scale_limit(panels: Iterable[Panel], metric: Measure) -> float:
    """A round number that no change exceeds, either way."""
    sizes = [abs(cell[f"{metric.key}_delta"]) for panel in panels for cell in panel.shown()]
    largest = max([size for size in sizes if not math.isnan(size)] + [10 ** (1 - metric.digits)])
    power = 10 ** math.floor(math.log10(largest))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= largest * 0.9999)
