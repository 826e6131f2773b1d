"""A table, drawn for the terminal."""

from collections.abc import Sequence

import rich.table
from rich import box
from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from mrcjax.errors import printable
from mrcjax.pages.tables import Entry, Table, TableLine

_MOST_RANKED = 8
_LOSS, _GAIN = (33, 102, 172), (178, 24, 43)


def to_rich(table: Table) -> Group:
    """There is room for intervals only if each line has just one, or in a curve's few columns."""
    lines = table.lines[:_MOST_RANKED] if table.is_ranked else table.lines
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    drawn.add_column(table.heading, overflow="fold")
    cells: list[list[Text | Padding]] = [[Text(printable(line.label)) for line in lines]]
    has_room = table.kind in ("curve", "shares") or all(
        len(line.changes) < 2 for line in table.lines
    )
    scale, heading = _scale(table), ""
    for column in table.columns:
        entries = [line.entries.get(column) for line in lines]
        names = [column.name] if column.heading == heading else [column.heading, column.name]
        heading = column.heading
        has_words = any(each and each.word[:1].isalpha() for each in entries)
        header = Text("\n".join(map(printable, names)).strip())
        drawn.add_column(header, justify="left" if has_words else "right", overflow="fold")
        cells.append([_cell(each, scale) if each else Text() for each in entries])
        if has_room and any(each and each.interval for each in entries):
            drawn.add_column("95% interval", justify="right", overflow="fold")
            cells.append([Text(each.range if each else "") for each in entries])
    for row in zip(*cells, strict=True):
        drawn.add_row(*row)
    title = f"{table.title} ({table.metric.label})" if table.metric else table.title
    return Group(Text(printable(title), "bold"), drawn, Text(_foot(table, lines), "dim"))


def _foot(table: Table, shown: Sequence[TableLine]) -> str:
    sentences = []
    if changes := [each for line in table.lines for each in line.changes]:
        is_clear = any(each.significant for each in changes)
        sentences.append(f"{'*' if is_clear else 'Nothing here is'} significant after correction.")
    if len(shown) < len(table.lines):
        sentences.append(f"These are the first {len(shown)} of {len(table.lines):,} rows.")
    foot = " ".join([*sentences, *table.notes])
    return foot and f"{foot}\n"


def _scale(table: Table) -> float | None:
    """Gives the change that gets a heat map's full colour. Small changes never get it."""
    if table.kind != "heat_map" or not table.metric:
        return None
    sizes = [abs(each.value) for line in table.lines for each in line.changes]
    return max([*sizes, 5.0 if table.metric.is_share else 0.05])


def _cell(entry: Entry, scale: float | None) -> Padding:
    style = "none"
    if scale and entry.interval:
        strength, full = abs(entry.value) / scale, _LOSS if entry.value < 0 else _GAIN
        colour = ",".join(str(round(255 + (part - 255) * strength)) for part in full)
        style = f"{'white' if strength > 0.6 else 'black'} on rgb({colour})"
    text = printable(entry.text) + ("*" if entry.significant else "")
    # A change without a star keeps room for one, so that the digits line up.
    room = int(bool(entry.interval or entry.signed) and not entry.significant)
    return Padding(Text(text), (0, room, 0, 0), style=style)
