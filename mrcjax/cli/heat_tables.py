"""A sweep's heat maps, as tables that fit a terminal: layers run down, and grids are summed up."""

import collections
import math
from collections.abc import Iterator

from mrcjax.pages.actions import HIDING
from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.report.layout import Position, Spread, zone_order
from mrcjax.pages.tables import Column, Entries, Entry, Table, TableLine, change_entry

#: By the kind of a spread of zones: where each is changed, and what its rows are called.
_ZONE_MAPS = {
    "layers": ("in one layer", "layer"),
    "windows": ("in {} neighbouring layers", "layers"),
    "up_to": ("in all layers up to one", "up to"),
    "onwards": ("from one layer on", "from"),
    "heads": ("in one head", "head"),
}


def heat_tables(analysed: Analysed) -> Iterator[Table]:
    """Each table holds one operation and one width of window."""
    for kind, (where, axis) in _ZONE_MAPS.items():
        for spread in analysed.layout.of_kind(kind):
            rows: dict[int, Entries] = collections.defaultdict(dict)
            for (zone, index), change in _changes(analysed, spread).items():
                rows[index][Column("", str(zone))] = change
            title = f"Change with a zone {spread.action.done} {where.format(spread.width)}"
            yield _table(analysed, spread, title + spread.aside, axis, rows)
    alike = collections.defaultdict(list)
    for spread in analysed.layout.of_kind("grid", "each_head"):
        alike[spread.action, spread.width].append(spread)
    for spreads in alike.values():
        yield _most_needed_heads(analysed, spreads)


def _most_needed_heads(analysed: Analysed, spreads: list[Spread]) -> Table:
    rows: dict[int, Entries] = collections.defaultdict(dict)
    for spread in spreads:
        name = spread.scope or ("switched off" if spread.action == HIDING else "whole head")
        changes = _changes(analysed, spread)
        for (head, layer), change in sorted(changes.items(), key=lambda item: item[1].value):
            is_loss = round(change.value, change.digits) < 0
            rows[layer].setdefault(
                Column(name, "head"), Entry.of_word(f"h{head}" if is_loss else "none")
            )
            rows[layer].setdefault(Column(name, "change"), change if is_loss else None)
    noun, axis = ("layer", "layer") if spread.width == 1 else ("window", "layers")
    title = f"Each {noun}'s most needed head, {spread.action.done}"
    return _table(analysed, spread, title, axis, rows)


def _changes(analysed: Analysed, spread: Spread) -> dict[Position, Entry]:
    """Leaves out the places that are not finished."""
    places = sorted(spread.rows, key=lambda place: zone_order(place[0]))
    changes = {e: change_entry(analysed.rows[spread.rows[e]], analysed.lead) for e in places}
    return {place: change for place, change in changes.items() if not math.isnan(change.value)}


def _table(
    analysed: Analysed, spread: Spread, title: str, axis: str, rows: dict[int, Entries]
) -> Table:
    lines = [TableLine(analysed.title, spread.label(index), rows[index]) for index in sorted(rows)]
    return Table("heat_map", title, "", axis, lines, metric=analysed.lead)
