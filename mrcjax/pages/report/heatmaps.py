"""What each heat map holds, for the page and for saved figures alike."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mrcjax.errors import printable
from mrcjax.pages.actions import CHANGING, HIDING, Action, shared_action
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.differences import Difference
from mrcjax.pages.report.layout import Position, Spread, zone_order
from mrcjax.pages.report.phrases import caveats, some_of
from mrcjax.pages.report.sliced import (
    FEWEST_OF_A_SLICE,
    MOST_SLICES_DRAWN,
    Slicing,
    rows_by_slice,
    spread_by_slice,
)
from mrcjax.pages.wording import counted, joined, kind_of, ranged
from mrcjax.store.metrics import Metric

#: From the largest loss to the largest gain, as in the paper: blue below zero, red above.
COLOURS = ("#134b87", "#3a83bc", "#a3cbe3", "#ffffff", "#f6b79b", "#d35b4b", "#9c1127")
#: One run's change minus another's is neither, so it goes from purple to green.
DIFFERENCE_COLOURS = ("#542788", "#8073ac", "#c2b8dc", "#ffffff", "#b5dfae", "#4fa05a", "#12602c")


@dataclasses.dataclass(frozen=True)
class Panel:
    title: str
    owner: Analysed
    #: What runs down and what runs across, such as `zone`, `head`, `layer`, `k` or a slicing.
    axes: tuple[str, str]
    down: list[str | int]
    across: list[str | int]
    cells: list[list[ResultRow | None]]
    action: Action = HIDING
    #: How many layers a column stands for, from the one that `across` gives.
    width: int = 1
    #: The group whose changes are subtracted from the owner's.
    minus: Analysed | None = None

    def shown(self) -> Iterator[ResultRow]:
        return (cell for line in self.cells for cell in line if cell)

    def has(self, metric: Metric) -> bool:
        return bool(self.owner.own(metric)) and f"{metric.name}_delta" in next(self.shown())

    def labels_across(self, first: int = 0) -> list[str]:
        """Counts layers and heads from `first`."""
        first = 0 if self.axes[1] == "k" else first
        return [e if isinstance(e, str) else ranged(e + first, self.width) for e in self.across]


@dataclasses.dataclass(frozen=True)
class HeatMap:
    kind: str
    panels: list[Panel]
    #: Set where each group of runs has a heat map of its own.
    owner: Analysed | None = None
    #: What the questions are sliced by, if they are.
    by: str = ""
    #: In place of its owner's.
    title: str = ""
    #: What it leaves out.
    notes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Kind:
    title: str
    #: `{}` stands for what was done.
    caption: str


_LEFT_OUT = f"with fewer than {FEWEST_OF_A_SLICE} questions are left out"
KINDS = {
    "layers": Kind("Zone by layer", "One zone {} in all heads of one layer."),
    "windows": Kind("Zone by window", "One zone {} in all heads of some neighbouring layers."),
    "heads": Kind("Zone by head", "One zone {} in one head index, across layers."),
    "grid": Kind("Layer by head", "One zone {} in a single head."),
    "each_head": Kind("Whole heads", "A single head's whole attention map {}."),
    "ranks": Kind("Zone by rank", "Only the k-th highest score of a zone {}, in each head."),
    "difference": Kind(
        "Runs compared",
        "The change in one run minus that in another, on the questions that they share, with "
        "paired intervals. In purple, the run before the word “minus” has the lower change. Of "
        f"conditions that lie on no map, the {MOST_SLICES_DRAWN} that differ most are shown.",
    ),
    "slices": Kind(
        "Slices",
        f"The same changes on parts of the data. The largest {MOST_SLICES_DRAWN} slices are drawn, "
        f"and those {_LEFT_OUT}.",
    ),
    "question_types": Kind(
        "Question types",
        "By the question words that a question holds; one question may be of several types. "
        f"Types {_LEFT_OUT}.",
    ),
}
_ACROSS = {"layers": "layer", "windows": "layer", "heads": "head", "ranks": "k"}


def heat_maps(analysed: Sequence[Analysed], compared: Sequence[Difference]) -> list[HeatMap]:
    """The main ones come first, and the others in the order of `KINDS`."""
    several = sum(each.has_sweep for each in analysed) > 1
    maps = [HeatMap(kind, list(_panels(analysed, kind, several))) for kind in _ACROSS]
    for each in analysed:
        maps += [HeatMap(kind, list(_panels([each], kind)), each) for kind in ("grid", "each_head")]
        maps += [
            HeatMap(e.kind, list(_by_slice(each, e)), each, e.by, notes=_left_out(e))
            for e in each.slicings
        ]
    maps += [HeatMap("difference", list(_compared(e)), e.second, title=e.title) for e in compared]
    filled = [each for each in maps if each.panels]
    # A page that opens on the finest metric does so for the sake of single heads.
    return sorted(
        filled, key=lambda e: (e.kind not in ("grid", "each_head"), list(KINDS).index(e.kind))
    )


def _left_out(slicing: Slicing) -> list[str]:
    sizes = {label: table["n"].iloc[0] for label, table in slicing.tables.items()}
    left = [
        f"{printable(str(e))} ({size})"
        for e, size in sizes.items()
        if size and e not in slicing.drawn
    ]
    return (
        [f"Not drawn, with their numbers of questions: {some_of(left, quoted=False)}."]
        if left
        else []
    )


def caption_of(kind: str, maps: Sequence[HeatMap]) -> str:
    panels = (panel for each in maps if each.kind == kind for panel in each.panels)
    return KINDS[kind].caption.format(shared_action(panel.action for panel in panels).done)


def _panels(analysed: Sequence[Analysed], kind: str, titled: bool = False) -> Iterator[Panel]:
    spreads = [(each, spread) for each in analysed for spread in each.layout.of_kind(kind)]
    is_mixed = shared_action(spread.action for _, spread in spreads) == CHANGING
    for each, spread in spreads:
        hidden = HIDING.done if is_mixed and spread.action == HIDING else ""
        title = joined(each.title if titled else "", spread.detail, hidden)
        cells = {place: each.rows[row] for place, row in _in_order(spread)}
        yield _panel(title, each, cells, spread)


def _compared(difference: Difference) -> Iterator[Panel]:
    """Lays it out as the second group's own maps are, with all else in one column."""
    owner, rows, placed = difference.second, difference.rows, set[int]()
    for spread in owner.layout.of_kind(*_ACROSS, "grid", "each_head"):
        if cells := {place: rows[row] for place, row in _in_order(spread) if row in rows}:
            placed |= set(spread.rows.values())
            panel = _panel(joined(difference.title, spread.detail), owner, cells, spread)
            yield dataclasses.replace(panel, minus=difference.first)
    rest = [row for at, row in rows.items() if at not in placed]
    metric = owner.lead if difference.first.own(owner.lead) else owner.readout.headline
    if rest := sorted(rest, key=lambda row: -abs(row[f"{metric.name}_delta"]))[:MOST_SLICES_DRAWN]:
        down: list[str | int] = [printable(row["condition"]) for row in rest]
        column: Any = [[row] for row in rest]
        title, first = difference.title, difference.first
        yield Panel(title, owner, ("condition", ""), down, ["difference"], column, minus=first)


def _by_slice(analysed: Analysed, slicing: Slicing) -> Iterator[Panel]:
    spread, rows = spread_by_slice(analysed.layout), analysed.sliced_rows
    names = {label: printable(str(label)) for label in slicing.drawn}
    noun = slicing.by.replace("_", " ") if slicing.kind == "question_types" else slicing.by
    if spread and spread.kind != "whole":
        for label, name in names.items():
            size = counted(slicing.tables[label]["n"].iloc[0], "question")
            cells = {place: rows[slicing, label, row] for place, row in _in_order(spread)}
            yield _panel(joined(name, size, spread.detail), analysed, cells, spread)
    elif spread and names:
        wholes = {
            (zone, name): rows[slicing, label, row]
            for label, name in names.items()
            for (zone, _), row in spread.rows.items()
        }
        yield _panel(spread.detail, analysed, wholes, spread, noun)
    listed = rows_by_slice(analysed.layout, analysed.results, analysed.lead)[1]
    if slicing.is_asked and names and listed:
        down: list[str | int] = [printable(analysed.rows[row]["condition"]) for row in listed]
        lines: Any = [[rows[slicing, label, row] for label in names] for row in listed]
        yield Panel("", analysed, ("condition", noun), down, [*names.values()], lines)


def _in_order(spread: Spread) -> list[tuple[Position, int]]:
    return sorted(spread.rows.items(), key=lambda item: item[0][1])


def _panel(title: str, owner: Analysed, cells: Mapping, spread: Spread, by: str = "") -> Panel:
    runs_across = by or _ACROSS.get(spread.kind)
    axes = ("zone", runs_across) if runs_across else ("head", "layer")
    down = sorted(dict.fromkeys(place[0] for place in cells), key=zone_order)
    across = list(dict.fromkeys(place[1] for place in cells))
    lines = [[cells.get((first, second)) for second in across] for first in down]
    return Panel(title, owner, axes, down, across, lines, spread.action, spread.width)


def notes_of(panels: Sequence[Panel], metric: Metric | None = None) -> list[str]:
    """Says how many questions a saved figure rests on, and gives its warnings."""
    kind = kind_of(metric) if metric else ""
    sizes = {cell[f"n_{kind}" if kind else "n"] for panel in panels for cell in panel.shown()}
    size = " to ".join(f"{each:,}" for each in sorted({min(sizes), max(sizes)}))
    groups = [group for panel in panels for group in (panel.owner, panel.minus) if group]
    noun = f"{kind} questions" if kind else "questions"
    return [f"n = {size} {noun}.", *caveats(groups)]


def scale_limit(panels: Iterable[Panel], metric: Metric) -> float:
    """Finds a round number that no change exceeds, either way."""
    key = f"{metric.name}_delta"
    sizes = [abs(cell.get(key, 0)) for panel in panels for cell in panel.shown()]
    largest = max([size for size in sizes if not math.isnan(size)] + [10 ** (1 - metric.digits)])
    power = 10 ** math.floor(math.log10(largest))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= largest * 0.9999)
