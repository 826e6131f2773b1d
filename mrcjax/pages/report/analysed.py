"""All that the report shows of one group of runs, so that its answers need not stay in memory."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from mrcjax.analysis.contrasts import group_interactions
from mrcjax.analysis.groups import RunGroup, Runs, Sample, group_runs
from mrcjax.analysis.question_types import LANGUAGES
from mrcjax.analysis.ranks import group_correlations
from mrcjax.analysis.results import group_results
from mrcjax.analysis.slices import Subsets, sliced_results, type_subsets
from mrcjax.errors import printable
from mrcjax.pages.report import published
from mrcjax.pages.report.flips import Flips, find_flips
from mrcjax.pages.report.layout import Layout, lay_out
from mrcjax.store.run import METRICS
from mrcjax.zones.conditions import Condition, Part

#: A question type with fewer questions gets no heat map.
FEWEST_OF_A_TYPE = 5

#: A row of the results, with `cell`, its name in the page, and its condition's `parts`.
ResultRow = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Analysed:
    group: RunGroup
    layout: Layout
    results: pd.DataFrame
    #: One per condition, over all questions and over those of each type.
    rows: list[ResultRow]
    rows_by_type: dict[str, list[ResultRow]]
    flips: dict[str, Flips]
    interactions: pd.DataFrame
    correlations: dict[str, dict[Part, dict[str, Any]]]
    #: The baseline's figures alone, for comparing groups.
    baseline: Sample
    #: The share of the scheduled pairs that are done.
    finished: float

    @property
    def title(self) -> str:
        return printable(self.group.name)

    @property
    def has_sweep(self) -> bool:
        return len(self.rows) > 1

    @property
    def estimated(self) -> bool:
        return bool(self.results["estimated"].any())

    @property
    def is_uneven(self) -> bool:
        """Whether its conditions rest on different questions, as in pooled or unfinished runs."""
        return self.results["n"].nunique() > 1


def analyse(runs: Runs) -> list[Analysed]:
    """The groups that follow a paper come first."""
    papers = {paper: place for place, paper in enumerate(published.TRAINED)}
    found = sorted(group_runs(runs), key=lambda each: papers.get(each.paper, len(papers)))
    return [_analyse(index, group) for index, group in enumerate(found)]


def _analyse(index: int, group: RunGroup) -> Analysed:
    sample, layout = group.sample(), lay_out(group)
    results = group_results(group, sample)
    rows = _rows(results, group.conditions, f"{index}")
    flips = {row["cell"]: find_flips(sample, place) for place, row in enumerate(rows) if place}

    subsets, by_type = _type_subsets(group, layout), {}
    sliced = sliced_results(group, sample, subsets).groupby("slice", sort=False) if subsets else ()
    for name, table in sliced:
        by_type[name] = typed = _rows(table, group.conditions, f"{index}.{name}")
        for place in rows_shown_by_type(layout).values():
            flips[typed[place]["cell"]] = find_flips(sample, place, subsets[name])

    return Analysed(
        group,
        layout,
        results,
        rows,
        by_type,
        flips,
        group_interactions(group, sample),
        {metric: group_correlations(group, sample, metric) for metric in METRICS},
        sample.of_conditions([0]),
        _finished(group, sample),
    )


def _rows(table: pd.DataFrame, conditions: list[Condition], prefix: str) -> list[ResultRow]:
    rows = enumerate(table.to_dict("records"))
    return [{**row, "cell": f"{prefix}.{at}", "parts": conditions[at].parts} for at, row in rows]


def rows_shown_by_type(layout: Layout) -> dict[tuple[str | int, int], int]:
    """Zone × layer, or without such a sweep the zones hidden whole."""
    whole = {place: row for place, row in layout.whole.items() if not place[1]}
    return next((spread.rows for spread in layout.of_kind("layers")), whole)


def _type_subsets(group: RunGroup, layout: Layout) -> Subsets:
    if group.language not in LANGUAGES or not rows_shown_by_type(layout):
        return {}
    subsets = type_subsets(group)
    large = sum(len(chosen) >= FEWEST_OF_A_TYPE for chosen in subsets.values())
    return subsets if large > 1 else {}


def _finished(group: RunGroup, sample: Sample) -> float:
    done = ~np.isnan(sample.probability)
    scheduled = np.zeros(done.shape[:2])
    for run, seed, rows in group.placed_runs():
        scheduled[seed, rows] = np.maximum(scheduled[seed, rows], run.size)
    return min(done.sum() / scheduled.sum(), 1.0)
