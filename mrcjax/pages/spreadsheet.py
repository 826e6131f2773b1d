"""CSV that a spreadsheet opens without running any of it."""

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: pd.DataFrame) -> str:
    """Text that would be read as a formula gets an apostrophe in front. Numbers are left alone."""
    safe = table.rename(columns=_without_formula)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_without_formula)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.9g")


def _without_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
