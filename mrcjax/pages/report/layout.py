"""Which heat map, line plot or table each condition of a group of runs belongs in."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from mrcjax.analysis.groups import RunGroup
from mrcjax.pages.actions import HIDING, Action, action_of
from mrcjax.pages.wording import joined, numbered, ranged
from mrcjax.zones.conditions import Part
from mrcjax.zones.operations import Kth, TopK
from mrcjax.zones.zones import ZONES

#: Fewer conditions of a kind read better as rows of a table.
_FEWEST_CELLS = 3
#: The two halves of a cumulative sweep.
CUMULATIVE = ("up_to", "onwards")
#: In one of its lines. Sweeps of single layers, a window and whole zones give three by chance.
_FEWEST_POINTS = 4

#: A zone or a head, and a layer, a head or a rank.
Position = tuple[str | int, int]


@dataclasses.dataclass(frozen=True)
class Spread:
    """Conditions under one operation that differ along two axes, each by its row of the results."""

    #: `layers`, `heads` or `ranks`: zone × that. `whole`: zone × top k. `grid`: head × layer,
    #: and `each_head` the same for whole heads. `windows`: zone × the first of `width` layers.
    #: `up_to` and `onwards`: zone × k, for the layers from the first to k, and from k to the last.
    kind: str
    #: What narrows them all, if anything does, such as the zone of a grid, or "heads 0–3".
    scope: str
    action: Action
    #: How many neighbouring layers each place of `windows`, `grid` or `each_head` stands for.
    width: int = 1
    rows: dict[Position, int] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def detail(self) -> str:
        """What tells it from others of its kind: its scope, width, and any operation but hiding."""
        width = self.width > 1 and f"{self.width} layers at a time"
        return joined(self.scope, width, self.action != HIDING and self.action.done)

    @property
    def aside(self) -> str:
        """Its scope in brackets, to follow some words."""
        return f" ({self.scope})" if self.scope else ""

    def label(self, index: int) -> str:
        """Names a place on the second axis: `4`, or `4–6` for a window."""
        return ranged(index, self.width)


@dataclasses.dataclass(frozen=True)
class Layout:
    #: A condition may lie in several: layer 0 alone is also where a cumulative sweep starts.
    spreads: list[Spread]
    #: The rows of the results that fit nowhere else. Random controls are in neither.
    others: list[int]

    def of_kind(self, *kinds: str) -> list[Spread]:
        return [spread for spread in self.spreads if spread.kind in kinds]


def lay_out(group: RunGroup) -> Layout:
    layers, heads = group.header.model.layers, group.header.model.heads
    tested = {row: each for row, each in enumerate(group.conditions) if each.is_tested}
    single = {row: e.parts[0] for row, e in tested.items() if len(e.parts) == 1 and not e.custom}
    parts = {row: part for row, part in single.items() if not part.keep and len(part.at) < 2}
    several = {each for part in parts.values() if len(each := part.layers or ()) > 1}
    ends = min((e[0] for e in several), default=-1), max((e[-1] for e in several), default=-1)
    found: dict[Spread, Spread] = {}
    for row, part in parts.items():
        for spread, place in _places(part, layers, heads, ends):
            # That table's lines are zones, so a name of the user's would be lost in it.
            if spread.kind == "whole" and tested[row].name != part.name:
                continue
            rows = found.setdefault(spread, spread).rows
            # "All layers" may be there twice: listed by a cumulative sweep, and unlisted.
            if place not in rows or (
                part.layers != parts[rows[place]].layers
                and bool(part.layers) == (spread.kind in CUMULATIVE)
            ):
                rows[place] = row

    fewest = min(_FEWEST_POINTS, layers) if tuple(range(layers)) in several else _FEWEST_POINTS
    spreads = [each for each in found if each.kind in CUMULATIVE and _longest_line(each) >= fewest]
    # A cumulative sweep's ends make no map of their own, nor do the heads of one window.
    for is_wide in (True, False):
        shown = _rows_of(spreads) if layers > 2 else set()
        maps = (e for e in found if e.kind not in CUMULATIVE and (e.width > 1) == is_wide)
        spreads += [each for each in maps if _is_worth_showing(each, layers, shown)]
    placed = _rows_of(spreads)
    return Layout([e for e in found if e in spreads], [row for row in tested if row not in placed])


def _rows_of(spreads: Iterable[Spread]) -> set[int]:
    return {row for spread in spreads for row in spread.rows.values()}


def _longest_line(spread: Spread) -> int:
    return max(collections.Counter(zone for zone, _ in spread.rows).values())


def _is_worth_showing(spread: Spread, layers: int, shown: set[int]) -> bool:
    if spread.kind == "whole":
        return True
    if shown.issuperset(spread.rows.values()) or (spread.width > 1 and _longest_line(spread) == 1):
        return False
    room = _FEWEST_CELLS if spread.kind in ("heads", "ranks") else layers - spread.width + 1
    return len(spread.rows) >= min(_FEWEST_CELLS, room)


def _places(
    part: Part, all_layers: int, all_heads: int, ends: tuple[int, int]
) -> Iterator[tuple[Spread, Position]]:
    """Yields each place where it could stand. `ends` are the outer layers of a cumulative sweep."""
    layers, heads = part.indices(0) or tuple(range(all_layers)), part.indices(1) or ()
    # Naming every layer is naming none, as for BiDAF's only one.
    in_layers = len(layers) < all_layers and numbered("layer", layers)
    in_heads = 0 < len(heads) < all_heads and numbered("head", heads)
    one_head = in_heads and len(heads) == 1
    are_neighbours = layers[-1] - layers[0] == len(layers) - 1
    zone, operation = part.zone.name, part.operation
    top_k = operation.value if isinstance(operation, TopK) else 0
    ranked = f"rank {operation.value}" if isinstance(operation, Kth) else top_k and operation.name

    def spread(kind: str, *scope: object, width: int = 1) -> Spread:
        return Spread(kind, joined(*scope), action_of(operation), width)

    if in_layers and are_neighbours and one_head:
        if zone == "head" and not ranked:
            yield spread("each_head", width=len(layers)), (heads[0], layers[0])
        else:
            yield spread("grid", zone, ranked, width=len(layers)), (heads[0], layers[0])
    elif in_layers and are_neighbours:
        kind = "layers" if len(layers) == 1 else "windows"
        yield spread(kind, in_heads, ranked, width=len(layers)), (zone, layers[0])
    if not in_layers or len(layers) > 1:
        if one_head:
            yield spread("heads", in_layers, ranked), (zone, heads[0])
        elif isinstance(operation, Kth):
            yield spread("ranks", in_layers, in_heads), (zone, operation.value)
        elif not (in_layers or in_heads):
            yield spread("whole"), (zone, top_k)
    if are_neighbours and layers[0] == ends[0] and layers[-1] <= ends[1]:
        yield spread("up_to", in_heads, ranked), (zone, layers[-1])
    if are_neighbours and layers[-1] == ends[1] and layers[0] >= ends[0]:
        yield spread("onwards", in_heads, ranked), (zone, layers[0])


def zone_order(zone: str | int) -> int:
    """Puts built-in zones in their usual order, then users' own. Heads go by their number."""
    if isinstance(zone, int):
        return zone
    return list(ZONES).index(zone) if zone in ZONES else len(ZONES)
