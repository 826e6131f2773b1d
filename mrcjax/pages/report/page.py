"""One offline HTML page from run folders."""

import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from mrcjax.analysis.groups import RunGroup, Runs, find_runs
from mrcjax.analysis.pooling import disputed_names
from mrcjax.errors import printable
from mrcjax.files import PathLike, as_path, write_whole
from mrcjax.pages import wording
from mrcjax.pages.report.analysed import Analysed, ResultRow, analyse
from mrcjax.pages.report.export import save_figures, save_tables
from mrcjax.pages.report.findings import ablation_findings, findings
from mrcjax.pages.report.flips import listings
from mrcjax.pages.report.heatmaps import COLOURS, KINDS, HeatMap, heat_maps, scale_limit
from mrcjax.pages.report.tables import tables
from mrcjax.pages.report.tabular import Table
from mrcjax.pages.report.trained import Ablation, ablations
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.pages.templates import figures_path, page_path, template
from mrcjax.pages.wording import MEASURES, counted, listed
from mrcjax.values import checks_arguments

_log = logging.getLogger(__name__)
#: For the questions of all groups together. It keeps the page under 10 MB.
_LISTING_BYTES = 6_000_000


@dataclasses.dataclass(frozen=True)
class Report:
    analysed: list[Analysed]
    ablations: list[Ablation]
    tables: list[Table]
    maps: list[HeatMap]

    @classmethod
    def of(cls, runs: Runs) -> "Report":
        analysed = analyse(runs)
        trained = ablations(analysed)
        return cls(analysed, trained, tables(analysed, trained), heat_maps(analysed))


@checks_arguments
def write_report(
    runs: Runs, out: PathLike, *, figures: PathLike | None = None, paper: bool = False
) -> None:
    """Writes the page to the file `out`.

    The folder `figures`, if given, gets the heat maps as PDF and PNG and the tables as CSV and
    LaTeX. With `paper` they are laid out and numbered as in the zone paper. No file is replaced
    but those of an earlier report.
    """
    page, found = page_path(out, "report"), find_runs(runs)
    folder = None if figures is None else figures_path(figures, paper, found)
    report = Report.of(found)
    for notice in _notices(report.analysed):
        _log.info("%s %s", *notice)
    write_whole(page, render(report))
    if folder:
        save_tables(folder, report.analysed, report.tables, paper)
        save_figures(folder, report.maps, paper)


def write_summary(run: PathLike) -> pd.DataFrame:
    """Writes `results.csv` and `report.html` into a run's folder, and returns the results."""
    folder, report = as_path(run), Report.of(run)
    results = report.analysed[0].results
    write_whole(folder / "results.csv", to_csv(results))
    write_whole(folder / "report.html", render(report))
    return results


def render(report: Report) -> str:
    analysed = report.analysed
    in_ablation = {each.title for ablation in report.ablations for each in ablation.members}
    zones = {row["zone"] for each in analysed for row in each.rows}
    zones |= {each.group.header.labels.mask for each in analysed}
    return template("report", wording=wording, kinds=KINDS).render(
        report=report,
        title=analysed[0].title if len(analysed) == 1 else _study_title(analysed),
        notices=list(_notices(analysed)),
        summaries=[
            (each, findings(each) if each.has_sweep else [])
            for each in analysed
            if each.has_sweep or each.title not in in_ablation
        ],
        trained=[(each, ablation_findings(each)) for each in report.ablations if each.differences],
        zones={zone: meaning for zone, meaning in wording.ZONE_MEANINGS.items() if zone in zones},
        data=_script_data(report),
    )


def _study_title(analysed: Sequence[Analysed]) -> str:
    models, datasets = (
        {each.group.labels[key] for each in analysed} for key in ("model", "dataset")
    )
    if len(models) == len(datasets) == 1:
        return f"{counted(len(analysed), 'group')} of {printable(analysed[0].group.subject)}"
    return f"{counted(len(models), 'model')} on {counted(len(datasets), 'dataset')}"


def _notices(analysed: Sequence[Analysed]) -> Iterator[tuple[str, str]]:
    def which(chosen: Sequence[Analysed]) -> str:
        titles = "; ".join(each.title for each in chosen)
        return "" if len(chosen) == len(analysed) else f" This concerns {titles}."

    if estimated := [each for each in analysed if each.estimated]:
        budget = min(each.group.budget for each in estimated)
        yield (
            "These figures are estimates.",
            f"Only a sample of the question × condition pairs was decoded (budget {budget:g}). "
            f"The intervals allow for that, and baselines are exact.{which(estimated)}",
        )
    if unfinished := [each for each in analysed if each.finished < 1]:
        done = math.floor(100 * min(each.finished for each in unfinished))
        yield (
            "Unfinished.",
            f"Only {done}% of the work is done, and each figure rests on the questions finished "
            f"for it. Run the same command again to go on.{which(unfinished)}",
        )
    for labels in {str(each.group.labels): each.group.labels for each in analysed}.values():
        if len(groups := [each.group for each in analysed if each.group.labels == labels]) > 1:
            names = "; ".join(group.name for group in groups)
            yield "Not pooled.", printable(f"These differ in {_difference(groups)}: {names}.")


def _difference(groups: Sequence[RunGroup]) -> str:
    keys = {key for group in groups for key in group.traits}
    first = groups[0].traits
    differing = sorted(k for k in keys if any(e.traits.get(k) != first.get(k) for e in groups))
    if len({any(key.startswith("training.") for key in each.traits) for each in groups}) > 1:
        differing = [key for key in differing if not key.startswith("training.")]
        differing.append("whether their training is on record")
    if disputed := disputed_names([run for group in groups for run in group.runs]):
        differing.append(f"what {listed([f'“{name}”' for name in disputed])} hid")
    return listed(differing or ["the weights of one seed"])


def _script_data(report: Report) -> dict[str, Any]:
    share = _LISTING_BYTES // max(sum(each.has_sweep for each in report.analysed), 1)
    # A small question type's noise should not set the scale for all.
    scaled = [
        panel for each in report.maps if each.kind != "question_types" for panel in each.panels
    ]
    scaled = scaled or [panel for each in report.maps for panel in each.panels]
    return {
        "colours": COLOURS,
        "metrics": [dataclasses.asdict(metric) for metric in MEASURES],
        "sharedLimits": [scale_limit(scaled, metric) for metric in MEASURES],
        "ownLimits": [[scale_limit(each.panels, m) for m in MEASURES] for each in report.maps],
        "groups": [_group_data(each, share) for each in report.analysed],
    }


def _group_data(analysed: Analysed, most_bytes: int) -> dict[str, Any]:
    group = analysed.group
    typed = [row for rows in analysed.rows_by_type.values() for row in rows]
    shown = [row for row in analysed.rows + typed if row["cell"] in analysed.flips]
    return {
        "title": analysed.title,
        "language": group.language,
        "seeds": group.seeds,
        "cells": {row["cell"]: _cell_data(row) for row in shown},
        **(listings(group, analysed.flips, most_bytes) if shown else {}),
    }


def _cell_data(row: ResultRow) -> list[Any]:
    def rounded(value: float) -> float | None:
        return float(f"{value:.6g}") if math.isfinite(value) else None

    figures = [
        [rounded(row[metric.key + end]) for end in ("", "_delta", "_delta_low", "_delta_high")]
        + [int(row[f"{metric.key}_significant"])]
        for metric in MEASURES
    ]
    return [row["condition"], row.get("slice"), row["n"], int(row["estimated"]), figures]
