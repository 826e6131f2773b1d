"""CSV that a spreadsheet opens without running any of it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mrcjax.pages.tables import Column, Entry, Table

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: pd.DataFrame) -> str:
    """Text that would be read as a formula gets an apostrophe in front. Numbers are left alone."""
    safe = table.rename(columns=_without_formula)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_without_formula)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.9g")


def to_frame(table: Table) -> pd.DataFrame:
    """Puts one unrounded number in each field. Users' programs know a group as `setting`."""
    columns = table.columns
    rows = [
        {"setting": line.section, table.heading: line.label}
        | {name: value for each in columns for name, value in _fields(each, line.entries.get(each))}
        for line in table.lines
    ]
    frame = pd.DataFrame(rows).dropna(axis=1, how="all")
    if any(line.mark for line in table.lines):
        notes = {note[0]: note[1:].strip() for note in table.notes}
        frame["note"] = [notes.get(line.mark) for line in table.lines]
    return frame


def _fields(column: Column, entry: Entry | None) -> Iterator[tuple[str, Any]]:
    name = f"{column.heading} {column.name}".strip()
    low, high = (entry and entry.interval) or (None, None)
    yield name, entry and (entry.word or entry.value)
    yield f"{name} low", low
    yield f"{name} high", high
    yield f"{name} significant", entry.significant if entry and entry.is_change else None
    yield f"{name} deviation", entry and entry.deviation


def _without_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
