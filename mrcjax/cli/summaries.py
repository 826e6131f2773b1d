"""A sweep's results, drawn for the terminal."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from mrcjax.analysis.groups import group_runs
from mrcjax.analysis.results import group_results
from mrcjax.errors import printable
from mrcjax.files import PathLike
from mrcjax.pages.report.layout import Layout, lay_out, zone_order
from mrcjax.pages.wording import counted

_MOST_LISTED = 8
_LOSS, _GAIN = (33, 102, 172), (178, 24, 43)
#: A change of fewer points than this never gets the full colour.
_LEAST_SCALE = 5.0

#: By column and then by layer or head: a row of the results, and a word to show before it.
_HeatCells = dict[str, dict[int, tuple[pd.Series, str]]]


def new_table(title: str, *columns: str, text_columns: int = 1) -> Table:
    drawn = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for at, column in enumerate(columns):
        drawn.add_column(column, justify="left" if at < text_columns else "right")
    drawn.min_width = len(title)
    return drawn


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def summarize(run: PathLike) -> Iterator[Any]:
    (group,) = group_runs(run)
    sample = group.sample()
    results = group_results(group, sample)
    baseline, finished = results.iloc[0], results.iloc[1:].dropna(subset="f1_delta")
    if baseline.n:
        size = counted(int(baseline.n), "question")
        yield f"Baseline: EM {baseline.em:.2f}, F1 {baseline.f1:.2f} on {size}.\n"
    if np.isnan(sample.probability).any():
        yield "The run is unfinished: each figure rests on the questions finished for it.\n"
    if finished.estimated.any():
        yield "All changes are estimates, from a sample of pairs. --budget 1 makes them exact.\n"
    if len(finished):
        yield from _heat_maps(lay_out(group), finished)
        yield _ranking(finished)


def _heat_maps(layout: Layout, finished: pd.DataFrame) -> Iterator[Table]:
    for kind, axis in (("layers", "layer"), ("heads", "head")):
        for spread in layout.of_kind(kind):
            cells: _HeatCells = {}
            for zone, index in sorted(spread.rows, key=lambda place: zone_order(place[0])):
                if (row := spread.rows[zone, index]) in finished.index:
                    cells.setdefault(str(zone), {})[index] = finished.loc[row], ""
            title = f"F1 change with a zone hidden in one {axis}"
            yield from _heat_map(title + f" ({spread.detail})" * bool(spread.detail), axis, cells)
    cells = {}
    for spread in layout.of_kind("grid") + layout.of_kind("each_head"):
        places = {row: place for place, row in spread.rows.items()}
        for row in finished.f1_delta.filter(places).sort_values(kind="stable").index:
            head, layer = places[row]
            column = cells.setdefault(spread.detail or "switched off", {})
            needed = f"h{head}" if finished.f1_delta[row] < 0 else ""
            column.setdefault(layer, (finished.loc[row], needed))
    yield from _heat_map("Each layer's most needed head, and its F1 change", "layer", cells)


def _heat_map(title: str, axis: str, cells: _HeatCells) -> Iterator[Table]:
    """None, if no cell is finished."""
    if sizes := [abs(row.f1_delta) for column in cells.values() for row, _ in column.values()]:
        drawn, scale = new_table(title, axis, *cells), max(*sizes, _LEAST_SCALE)
        for index in sorted({index for column in cells.values() for index in column}):
            shown = (_cell(*each[index], scale) if index in each else "" for each in cells.values())
            drawn.add_row(str(index), *shown)
        yield drawn


def _cell(row: pd.Series, word: str, scale: float) -> Text:
    strength = abs(row.f1_delta) / scale
    full = _LOSS if row.f1_delta < 0 else _GAIN
    colour = ",".join(str(round(255 + (part - 255) * strength)) for part in full)
    style = f"{'white' if strength > 0.6 else 'black'} on rgb({colour})"
    return Text(f"{word}{_signed(row.f1_delta):>6}{'*' if row.f1_significant else ' '}", style)


def _ranking(others: pd.DataFrame) -> Table:
    columns = "condition", "EM", "F1", "F1 change", "95% interval"
    drawn = new_table("The largest changes", *columns)
    largest = others.sort_values("f1_delta", key=abs, ascending=False, kind="stable")
    for _, row in largest.head(_MOST_LISTED).iterrows():
        change = _signed(row.f1_delta) + ("*" if row.f1_significant else " ")
        interval = f"{_signed(row.f1_delta_low)} to {_signed(row.f1_delta_high)}"
        name = Text(printable(row.condition))
        drawn.add_row(name, f"{row.em:.1f}", f"{row.f1:.1f}", change, interval)
    verdict = "* significant" if others.f1_significant.any() else "No change in F1 is significant"
    drawn.caption = f"{verdict} after correcting for {counted(len(others), 'test')}"
    drawn.caption_justify = "left"
    return drawn


def _signed(value: float) -> str:
    return f"{value:+.1f}" if round(value, 1) else "0.0"


def summarize_check(found: dict[str, Any]) -> Iterator[Any]:
    tests = new_table(
        "Against the definition", "test", "result", "error", "tolerance", text_columns=2
    )
    for name, each in found["tests"].items():
        result = "passed" if each["ok"] else "FAILED"
        tests.add_row(name, result, f"{each['error']:g}", f"{each['tolerance']:g}")
    title = "{kind}: {precision}, {layers} layers of width {width}"
    speeds = new_table(
        title.format(**found["devices"], **found["timed"]), "on each device", "TFLOP/s", "share"
    )
    for name, each in found["speeds"].items():
        speeds.add_row(name, f"{each['tflops']:.3g}", f"{each['share']:.0%}")
    yield from (
        tests,
        speeds,
        f"Attention is {'fused' if found['fused_attention'] else 'not fused'}.\n",
    )
