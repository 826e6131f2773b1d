"""A group's results on parts of its questions: by question type, and as the user asks."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from mrcjax.analysis.groups import RunGroup
from mrcjax.analysis.question_types import LANGUAGES
from mrcjax.analysis.samples import Sample
from mrcjax.analysis.slices import SliceBy, Subsets, sliced_results, subsets_by
from mrcjax.errors import printable
from mrcjax.pages.report.layout import Layout, Spread
from mrcjax.settings.values import parse_list
from mrcjax.store.metrics import Metric

QUESTION_TYPE = "question_type"
#: A slice with fewer questions gets no heat map.
FEWEST_OF_A_SLICE = 5
#: The page draws the largest slices, and where no sweep makes a map, the largest changes.
MOST_SLICES_DRAWN, _MOST_CONDITIONS_DRAWN = 16, 16


@dataclasses.dataclass(frozen=True, eq=False)
class Slicing:
    #: The name that was sliced by, or the function's.
    by: str
    #: Whether the user asked for it. Question types are shown unasked.
    is_asked: bool
    subsets: Subsets
    #: By a slice's label, its results.
    tables: dict[Any, pd.DataFrame]

    @property
    def kind(self) -> str:
        return "question_types" if self.by == QUESTION_TYPE else "slices"

    @property
    def drawn(self) -> list[Any]:
        """The labels of the slices that get a heat map."""
        sizes = {label: table["n"].iloc[0] for label, table in self.tables.items()}
        largest = sorted(sizes, key=lambda label: -sizes[label])[:MOST_SLICES_DRAWN]
        return [e for e, size in sizes.items() if e in largest and size >= FEWEST_OF_A_SLICE]


def named_ways(by: SliceBy | Sequence[SliceBy] | None) -> dict[str, SliceBy]:
    """Gives each way to slice by its name. Functions of one name are numbered."""
    if isinstance(by, str):
        by = parse_list(by)
    ways: dict[str, SliceBy] = {}
    for way in dict.fromkeys([by] if callable(by) else by or ()):
        name = way if isinstance(way, str) else getattr(way, "__name__", "<lambda>")
        name = "function" if name == "<lambda>" else printable(name)
        ways[f"{name} {len(ways) + 1}" if name in ways else name] = way
    return ways


def slicings(
    group: RunGroup, sample: Sample, layout: Layout, ways: Mapping[str, SliceBy]
) -> Iterator[Slicing]:
    found = {name: subsets_by(group, way) for name, way in ways.items()}
    if QUESTION_TYPE not in ways and group.language in LANGUAGES and spread_by_slice(layout):
        types = subsets_by(group, QUESTION_TYPE)
        if sum(len(chosen) >= FEWEST_OF_A_SLICE for chosen in types.values()) > 1:
            found[QUESTION_TYPE] = types
    for name, subsets in found.items():
        table, size = sliced_results(group, sample, subsets), len(group.conditions)
        tables = {label: table[at * size : (at + 1) * size] for at, label in enumerate(subsets)}
        yield Slicing(name, name in ways, subsets, tables)


def spread_by_slice(layout: Layout) -> Spread | None:
    """Finds zone × layer, or without such a sweep the zones changed whole."""
    wholes = [
        dataclasses.replace(each, rows={at: row for at, row in each.rows.items() if not at[1]})
        for each in layout.of_kind("whole")
    ]
    return next((each for each in layout.of_kind("layers", "windows") + wholes if each.rows), None)


def rows_by_slice(
    layout: Layout, results: pd.DataFrame, metric: Metric
) -> tuple[list[int], list[int]]:
    """Gives the rows of `spread_by_slice`, and of the conditions listed beside or instead."""
    spread = spread_by_slice(layout)
    is_tested = results["control_of"].isna() & (results["op"] != "")
    listed = results.iloc[layout.others] if spread else results[is_tested]
    largest = listed[f"{metric.name}_delta"].abs().nlargest(_MOST_CONDITIONS_DRAWN)
    return list(spread.rows.values()) if spread else [], sorted(largest.index)
