"""A sweep's results, drawn for the terminal."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from mrcjax.pages.wording import counted

_MOST_LISTED = 8
_LOSS, _GAIN = (33, 102, 172), (178, 24, 43)
#: A change of fewer points than this never gets the full colour.
_LEAST_SCALE = 5.0


def table(title: str, *columns: str, text_columns: int = 1) -> Table:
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


def summarize(results: pd.DataFrame) -> Iterator[Any]:
    baseline, others = results.iloc[0], results.iloc[1:]
    yield f"Baseline: EM {baseline.em:.2f}, F1 {baseline.f1:.2f} on {baseline.n} questions.\n"
    if others.estimated.any():
        yield "All changes are estimates, from a sample of pairs. --budget 1 makes them exact.\n"
    plain = others[others.top_k.isna() & others.kth.isna() & (others.zone != "custom")]
    one_layer, one_head = plain.layers.str.isdigit(), plain.heads.str.isdigit()
    maps = (
        (plain[one_layer & ~one_head], "layers", "F1 change with a zone hidden in one layer"),
        (plain[one_layer & one_head], "layers", "F1 change of the layer's most needed head"),
        (plain[~one_layer & one_head], "heads", "F1 change with a zone hidden in one head"),
    )
    for rows, axis, title in maps:
        if len(rows) > 1:
            yield _heat_map(rows, axis, title)
    if len(others):
        yield _ranking(others)


def _heat_map(rows: pd.DataFrame, axis: str, title: str) -> Table:
    zones = list(rows.zone.unique())
    worst = rows.sort_values("f1_delta").drop_duplicates([axis, "zone"]).set_index([axis, "zone"])
    scale = max(worst.f1_delta.abs().max(), _LEAST_SCALE)
    drawn = table(title, axis.removesuffix("s"), *zones)
    for index in sorted(rows[axis].unique(), key=int):
        found = [worst.loc[index, zone] if (index, zone) in worst.index else None for zone in zones]
        drawn.add_row(index, *("" if row is None else _cell(row, scale) for row in found))
    return drawn


def _cell(row: pd.Series, scale: float) -> Text:
    strength = abs(row.f1_delta) / scale
    full = _LOSS if row.f1_delta < 0 else _GAIN
    colour = ",".join(str(round(255 + (part - 255) * strength)) for part in full)
    style = f"{'white' if strength > 0.6 else 'black'} on rgb({colour})"
    return Text(f"{_signed(row.f1_delta):>6}{'*' if row.f1_significant else ' '}", style)


def _ranking(others: pd.DataFrame) -> Table:
    columns = "condition", "EM", "F1", "F1 change", "95% interval"
    drawn = table("The largest changes", *columns)
    largest = others.sort_values("f1_delta", key=abs, ascending=False, kind="stable")
    for _, row in largest.head(_MOST_LISTED).iterrows():
        change = _signed(row.f1_delta) + ("*" if row.f1_significant else " ")
        interval = f"{_signed(row.f1_delta_low)} to {_signed(row.f1_delta_high)}"
        drawn.add_row(Text(row.condition), f"{row.em:.1f}", f"{row.f1:.1f}", change, interval)
    verdict = "* significant" if others.f1_significant.any() else "No change in F1 is significant"
    drawn.caption = f"{verdict} after correcting for {counted(len(others), 'test')}"
    drawn.caption_justify = "left"
    return drawn


def _signed(value: float) -> str:
    return f"{value:+.1f}" if round(value, 1) else "0.0"
