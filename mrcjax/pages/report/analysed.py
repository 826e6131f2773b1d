"""All that the report shows of one group of runs, so that its answers need not stay in memory."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mrcjax.analysis.contrasts import group_interactions
from mrcjax.analysis.groups import RunGroup
from mrcjax.analysis.head_curve import CurvePoint, group_curves
from mrcjax.analysis.paired import group_controls
from mrcjax.analysis.ranks import group_correlations
from mrcjax.analysis.results import group_results
from mrcjax.analysis.samples import Sample
from mrcjax.analysis.slices import SliceBy
from mrcjax.errors import printable
from mrcjax.pages.report import published
from mrcjax.pages.report.flips import Flips, find_flips
from mrcjax.pages.report.layout import Layout, lay_out
from mrcjax.pages.report.sliced import Slicing, rows_by_slice, slicings
from mrcjax.pages.wording import QUESTION_KINDS, kind_of, listed, on_kind
from mrcjax.store.metrics import F1, Metric, ReadoutFacts
from mrcjax.zones.conditions import Part

#: A row of the results, with `cell`, its name in the page, and its condition's `parts`.
ResultRow = dict[str, Any]
#: So many conditions on single heads are a search among them, which `confirm` should follow.
_MANY_HEADS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Analysed:
    group: RunGroup
    layout: Layout
    results: pd.DataFrame
    #: The metric that suits the run, in which the page opens and the terminal reports.
    lead: Metric
    #: One per condition.
    rows: list[ResultRow]
    slicings: list[Slicing]
    #: Those that the page draws, by slicing, slice and condition.
    sliced_rows: dict[tuple[Slicing, Any, int], ResultRow]
    flips: dict[str, Flips]
    interactions: pd.DataFrame
    controls: pd.DataFrame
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

    @functools.cached_property
    def tested(self) -> list[ResultRow]:
        """The conditions, without the baseline, the counterfactual and random controls."""
        pairs = zip(self.rows, self.group.conditions, strict=True)
        return [row for row, condition in pairs if condition.is_tested]

    @property
    def counterfactual(self) -> ResultRow | None:
        """The row of the condition `counterfactual`, which a run has if it patches."""
        return next((row for row in self.rows[1:] if not row["parts"]), None)

    @functools.cached_property
    def curves(self) -> list[list[CurvePoint]]:
        return group_curves(self.group)

    @property
    def readout(self) -> ReadoutFacts:
        return self.group.readout

    @property
    def is_like_the_papers(self) -> bool:
        return _is_like_the_papers(self.group)

    @property
    def searches_heads(self) -> bool:
        return _searches_heads(self.results)

    @property
    def is_lenient(self) -> bool:
        """Whether its EM and F1 are those of `contains`, and so not the usual ones."""
        return self.group.header.data.metric == "contains" and self.own(F1) is not None

    @property
    def paper(self) -> str | None:
        return _paper(self.group)

    @functools.cached_property
    def kinds(self) -> list[str]:
        """Where "no answer" competes or may be right, the `QUESTION_KINDS` that it has."""
        return [kind for kind in QUESTION_KINDS if self.rows[0].get(f"n_{kind}")]

    @functools.cached_property
    def metrics(self) -> list[Metric]:
        """The readout's metrics, and then its shares on each kind of question if it has both."""
        kinds = self.kinds if len(self.kinds) > 1 else []
        split = [on_kind(each, kind) for kind in kinds for each in self.shares]
        return [*self.readout.metrics, *split]

    @property
    def shares(self) -> list[Metric]:
        return [each for each in self.readout.metrics if each.is_share]

    def own(self, metric: Metric) -> Metric | None:
        """Finds its own metric of that name, whose label may be another."""
        return next((each for each in self.metrics if each.name == metric.name), None)

    @property
    def estimated(self) -> bool:
        return bool(self.results["estimated"].any())

    @property
    def span_counts(self) -> dict[tuple[str, ...], int]:
        """By the spans that some conditions need, their questions, if those are not all."""
        counts: dict[tuple[str, ...], int] = {}
        for row, condition in zip(self.rows, self.group.conditions, strict=True):
            counts[condition.spans] = max(counts.get(condition.spans, 0), row["n"])
        whole = self.counterfactual["n"] if self.counterfactual else counts[()]
        return {spans: count for spans, count in counts.items() if count < whole}

    @functools.cached_property
    def is_uneven(self) -> bool:
        """Whether its conditions rest on different questions, as with spans or pooled runs."""
        return self.results["n"].nunique() > 1


def metrics_of(analysed: Sequence[Analysed]) -> list[Metric]:
    """Gives one metric for each name, with all the groups' labels, as in "EM or accuracy"."""
    namesakes: dict[str, list[Metric]] = {}
    for metric in dict.fromkeys(metric for each in analysed for metric in each.metrics):
        namesakes.setdefault(metric.name, []).append(metric)
    merged = [
        dataclasses.replace(alike[0], label=listed([each.label for each in alike], "or"))
        for alike in namesakes.values()
    ]
    return sorted(merged, key=lambda metric: (bool(kind_of(metric)), not metric.is_share))


def analyse(groups: Sequence[RunGroup], ways: Mapping[str, SliceBy]) -> list[Analysed]:
    """The groups that follow a paper come first. `ways` to slice are given by their names."""
    papers = {paper: place for place, paper in enumerate(published.TRAINED)}
    found = sorted(groups, key=lambda each: papers.get(_paper(each), len(papers)))
    return [_analyse(index, group, ways) for index, group in enumerate(found)]


def _is_like_the_papers(group: RunGroup) -> bool:
    """The published figures are all of spans, scored against gold answers."""
    return (group.readout.name, group.readout.target) == ("span", "gold")


def _paper(group: RunGroup) -> str | None:
    return group.paper if _is_like_the_papers(group) else None


def _searches_heads(results: pd.DataFrame) -> bool:
    tested = results[results["control_of"].isna() & (results["op"] != "")]
    return bool((tested["heads"] != "all").sum() >= _MANY_HEADS)


def _lead(group: RunGroup, layout: Layout, results: pd.DataFrame) -> Metric:
    """One head seldom changes an answer, so only the finest metric ranks heads, and patches."""
    readout, is_grid = group.readout, layout.of_kind("grid", "each_head")
    # An answer that is never right cannot get worse.
    is_floored = readout.headline.is_share and results[readout.headline.name].iloc[0] == 0
    if _paper(group) and not (is_grid or is_floored):
        return readout.metrics[0]  # The papers' tables and figures are in EM.
    is_of_heads = is_grid or layout.of_kind("heads") or _searches_heads(results)
    is_known = not math.isnan(results[readout.finest.name].iloc[0])
    is_fine = is_floored or is_of_heads or any(each.patches for each in group.conditions)
    return readout.finest if is_fine and is_known else readout.headline


def _analyse(index: int, group: RunGroup, ways: Mapping[str, SliceBy]) -> Analysed:
    sample, layout = group.sample(), lay_out(group)
    results = group_results(group, sample)
    lead = _lead(group, layout, results)

    def named(row: ResultRow, place: int, prefix: str) -> ResultRow:
        return {**row, "cell": f"{prefix}.{place}", "parts": group.conditions[place].parts}

    rows = [named(row, at, f"{index}") for at, row in enumerate(results.to_dict("records"))]
    flips = {
        row["cell"]: find_flips(sample, group.readout, place)
        for place, row in enumerate(rows)
        if place
    }

    sliced, sliced_rows = list(slicings(group, sample, layout, ways)), {}
    mapped, largest = rows_by_slice(layout, results, lead)
    for number, slicing in enumerate(sliced):
        places = mapped + largest if slicing.is_asked else mapped
        for at, label in enumerate(slicing.drawn):
            is_type = slicing.kind == "question_types"
            prefix = f"{index}.{label}" if is_type else f"{index}.{number}-{at}"
            among = str(label) if is_type else f"{slicing.by}: {label}"
            chosen = slicing.tables[label].iloc[places].assign(among=among).to_dict("records")
            for place, row in zip(places, chosen, strict=True):
                sliced_rows[slicing, label, place] = row = named(row, place, prefix)
                flips[row["cell"]] = find_flips(
                    sample, group.readout, place, slicing.subsets[label]
                )

    return Analysed(
        group=group,
        layout=layout,
        results=results,
        lead=lead,
        rows=rows,
        slicings=sliced,
        sliced_rows=sliced_rows,
        flips=flips,
        interactions=group_interactions(group, sample),
        controls=group_controls(group, sample),
        correlations={e.name: group_correlations(group, sample, e) for e in sample.metrics},
        baseline=sample.of_conditions([0]),
        finished=_finished(group, sample),
    )


def _finished(group: RunGroup, sample: Sample) -> float:
    done = ~np.isnan(sample.probability)
    scheduled = np.zeros(done.shape[:2])
    for run, seed, rows in group.placed_runs():
        scheduled[seed, rows] = np.maximum(scheduled[seed, rows], run.size)
    return min(done.sum() / scheduled.sum(), 1.0)
