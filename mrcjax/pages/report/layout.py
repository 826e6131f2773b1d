"""Which heat map or table each condition of a group of runs belongs in."""

import collections
import dataclasses

from mrcjax.analysis.groups import RunGroup
from mrcjax.pages.wording import numbered
from mrcjax.zones.conditions import Part
from mrcjax.zones.operations import HIDE, Hide, Kth, Level, TopK
from mrcjax.zones.zones import ZONES

#: Fewer conditions of a kind read better as rows of a table.
_FEWEST_CELLS = 3


@dataclasses.dataclass(frozen=True)
class Spread:
    """Conditions that differ along two axes, each by its row of the results."""

    #: `layers`, `heads` or `ranks`: zone × that. `whole`: zone × top k. `grid`: head × layer,
    #: and `each_head` the same for heads that are switched off.
    kind: str
    #: What narrows them all, if anything does, such as the zone of a grid, or "heads 0–3".
    detail: str
    rows: dict[tuple[str | int, int], int]


@dataclasses.dataclass(frozen=True)
class Layout:
    spreads: list[Spread]
    #: The rows of the results that fit nowhere else.
    others: list[int]

    def of_kind(self, kind: str) -> list[Spread]:
        return [spread for spread in self.spreads if spread.kind == kind]

    @property
    def whole(self) -> dict[tuple[str | int, int], int]:
        """Zones hidden in all layers and heads, by zone and top k (0 for the whole zone)."""
        return next((spread.rows for spread in self.of_kind("whole")), {})


def lay_out(group: RunGroup) -> Layout:
    model = group.header.model
    found: dict[tuple[str, str], dict[tuple[str | int, int], int]] = collections.defaultdict(dict)
    for row, condition in enumerate(group.conditions):
        if len(condition.parts) == 1 and not condition.custom:
            kind, detail, place = _place(condition.parts[0], model.layers, model.heads)
            found[kind, detail].setdefault(place, row)
    spreads = [
        Spread(kind, detail, rows)
        for (kind, detail), rows in found.items()
        if kind == "whole" or (kind and len(rows) >= _fewest(kind, model.layers))
    ]
    placed = {row for spread in spreads for row in spread.rows.values()}
    return Layout(spreads, [row for row in range(1, len(group.conditions)) if row not in placed])


def _fewest(kind: str, layers: int) -> int:
    return min(_FEWEST_CELLS, layers) if kind in ("layers", "grid", "each_head") else _FEWEST_CELLS


def _place(part: Part, all_layers: int, all_heads: int) -> tuple[str, str, tuple[str | int, int]]:
    # Naming every layer is naming none, as for BiDAF's only one.
    layers = () if len(part.layers or ()) == all_layers else part.layers or ()
    heads = () if len(part.heads or ()) == all_heads else part.heads or ()
    zone, operation = part.zone.name, part.operation
    in_layers, in_heads = layers and numbered("layer", layers), heads and numbered("head", heads)
    ranked = f"rank {operation.value}" if isinstance(operation, Kth) else operation.name

    def detail(*words: object) -> str:
        return ", ".join(str(word) for word in words if word)

    if len(layers) == 1 and len(heads) == 1:
        if part.zone == ZONES["head"] and operation == HIDE:
            return "each_head", "", (heads[0], layers[0])
        return "grid", detail(zone, ranked), (heads[0], layers[0])
    if len(layers) == 1:
        return "layers", detail(in_heads, ranked), (zone, layers[0])
    if len(heads) == 1:
        return "heads", detail(in_layers, ranked), (zone, heads[0])
    if isinstance(operation, Kth):
        return "ranks", detail(in_layers, in_heads), (zone, operation.value)
    is_whole = not (layers or heads) and isinstance(operation, TopK | Hide | Level)
    return "whole" if is_whole else "", "", (zone, operation.value or 0)


def zone_order(zone: str | int) -> int:
    """Built-in zones in their usual order, then users' own. Heads by their number."""
    if isinstance(zone, int):
        return zone
    return list(ZONES).index(zone) if zone in ZONES else len(ZONES)
