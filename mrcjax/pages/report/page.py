"""One offline HTML page from run folders."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from mrcjax.analysis.groups import Runs, find_runs, group_runs, renamed
from mrcjax.analysis.question_types import LANGUAGES
from mrcjax.analysis.slices import SliceBy
from mrcjax.errors import printable
from mrcjax.files.paths import PathLike, as_path, write_whole
from mrcjax.pages import wording
from mrcjax.pages.report.analysed import Analysed, analyse, metrics_of
from mrcjax.pages.report.differences import Difference, differences
from mrcjax.pages.report.export import report_figures, save_figures, save_tables
from mrcjax.pages.report.findings import ablation_findings, difference_findings, findings
from mrcjax.pages.report.heatmaps import KINDS, HeatMap, caption_of, heat_maps, notes_of
from mrcjax.pages.report.key import keys
from mrcjax.pages.report.notices import notices
from mrcjax.pages.report.phrases import caveats
from mrcjax.pages.report.plots import Plot, plots
from mrcjax.pages.report.script_data import script_data
from mrcjax.pages.report.sliced import FEWEST_OF_A_SLICE, named_ways, spread_by_slice
from mrcjax.pages.report.tables import tables
from mrcjax.pages.report.trained import Ablation, ablations
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.pages.tables import Table
from mrcjax.pages.templates import figures_path, page_path, template
from mrcjax.pages.wording import counted, kind_of, listed
from mrcjax.settings.values import checks_arguments
from mrcjax.store.metrics import Metric

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Report:
    analysed: list[Analysed]
    ablations: list[Ablation]
    compared: list[Difference]
    tables: list[Table]
    maps: list[HeatMap]
    plots: list[Plot]
    notices: list[tuple[str, str]]

    @classmethod
    def of(
        cls,
        runs: Runs,
        by: SliceBy | Sequence[SliceBy] | None = None,
        threshold: float | None = None,
        names: Sequence[str] | str | None = None,
    ) -> "Report":
        groups = group_runs(runs, threshold)
        analysed = analyse(renamed(groups, runs, names) if names else groups, named_ways(by))
        trained, compared = ablations(analysed), list(differences(analysed))
        return cls(
            analysed=analysed,
            ablations=trained,
            compared=compared,
            tables=tables(analysed, trained),
            maps=heat_maps(analysed, compared),
            plots=plots(analysed),
            notices=list(notices(analysed, compared, threshold)),
        )

    @property
    def metrics(self) -> list[Metric]:
        """The metrics between which the page switches."""
        return [each for each in metrics_of(self.analysed) if not kind_of(each)]

    @property
    def lead(self) -> Metric:
        """The page opens on the first metric that suits one of its groups, and that all have."""
        swept = [each for each in self.analysed if each.has_sweep] or self.analysed
        shared = (each.lead for each in swept if all(other.own(each.lead) for other in swept))
        return next(shared, self.metrics[0])


@checks_arguments
def write_report(
    runs: Runs,
    out: PathLike,
    *,
    figures: PathLike | None = None,
    paper: bool = False,
    by: SliceBy | Sequence[SliceBy] | None = None,
    threshold: float | None = None,
    title: str | None = None,
    names: Sequence[str] | str | None = None,
) -> None:
    """Writes the page to the file `out`.

    The folder `figures`, if given, gets the heat maps and plots as PDF and PNG and the tables as
    CSV and LaTeX. With `paper` they are laid out and numbered as in the zone paper. No file is
    replaced but those of an earlier report.

    `by` adds heat maps for slices of the data: a name or a function as for `analysis.slices`, or
    several. `threshold` scores the stored answers anew, as if it had been `decoding.threshold`.
    `title` is the page's, and `names` has one for each of `runs`, for the page and the files alike.

    >>> write_report("runs/first", "report.html", by=["title", "length"])
    """
    page, folder = page_path(out, "report"), None
    given = [runs] if isinstance(runs, str | os.PathLike) else [*runs]
    if figures is not None:
        found = find_runs(given)
        metrics = {metric for run in found for metric in run.header.readout.metrics}
        folder = figures_path(figures, paper, found, metrics)
    report = Report.of(given, by, threshold, names)
    for notice in report.notices:
        _log.info("%s %s", *notice)
    write_whole(page, render(report, title))
    if folder:
        save_tables(folder, report.analysed, report.tables, paper)
        save_figures(folder, report_figures(report.analysed, report.maps, report.plots, paper))
        for plot in (plot for plot in report.plots if not plot.charts):
            _log.info("No figure of attention for %s. %s", plot.owner.title, " ".join(plot.notes))


def write_summary(run: PathLike) -> pd.DataFrame:
    """Writes `results.csv` and `report.html` into a run's folder, and returns the results."""
    folder, report = as_path(run), Report.of(run)
    results = report.analysed[0].results
    write_whole(folder / "results.csv", to_csv(results))
    write_whole(folder / "report.html", render(report))
    return results


def render(report: Report, title: str | None = None) -> str:
    analysed = report.analysed
    in_ablation = {each.title for ablation in report.ablations for each in ablation.members}

    def by_metric(tell: Callable[[Any, Metric], list[str]], subject: Any) -> dict[str, list[str]]:
        return {metric.name: tell(subject, metric) for metric in report.metrics}

    shared = {"wording": wording, "kinds": KINDS, "caveats": caveats, "notes_of": notes_of}
    page = template("report", lead=report.lead.name, **shared)
    return page.render(
        report=report,
        title=printable(title) if title else _title(analysed),
        summaries=[
            (each, by_metric(findings, each))
            for each in analysed
            if each.has_sweep or each.title not in in_ablation
        ],
        trained=[(e, by_metric(ablation_findings, e)) for e in report.ablations if e.differences],
        compared={each.title: by_metric(difference_findings, each) for each in report.compared},
        untyped=list(_without_types(report)),
        keys=keys(analysed),
        captions={each.kind: caption_of(each.kind, report.maps) for each in report.maps},
        is_split=len(metrics_of(analysed)) > len(report.metrics),
        data=script_data(analysed, report.compared, report.tables, report.maps, report.plots),
    )


def _without_types(report: Report) -> Iterator[str]:
    """Says why a group has no map of question types."""
    typed = {each.owner for each in report.maps if each.kind == "question_types"}
    for each in (each for each in report.analysed if each.has_sweep and each not in typed):
        cause = f"fewer than two types have {FEWEST_OF_A_SLICE} questions"
        if each.group.language not in LANGUAGES:
            cause = f"the question words of its language ({each.group.language}) are not known"
        elif not spread_by_slice(each.layout):
            cause = "it has no sweep of layers or of whole zones"
        yield f"{each.title} is left out: {cause}."


def _title(analysed: Sequence[Analysed]) -> str:
    if len(analysed) == 1 or all(each.group.given_name for each in analysed):
        return listed([each.title for each in analysed])
    models, datasets = (
        {each.group.labels[key] for each in analysed} for key in ("model", "dataset")
    )
    if len(models) == len(datasets) == 1:
        return f"{counted(len(analysed), 'group')} of {printable(analysed[0].group.subject)}"
    return f"{counted(len(models), 'model')} on {counted(len(datasets), 'dataset')}"
