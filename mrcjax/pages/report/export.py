"""The folder of figures (PDF, PNG) and tables (CSV, LaTeX) that goes with a report."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from etils import epath

from mrcjax.files.paths import write_whole
from mrcjax.pages.latex import to_latex
from mrcjax.pages.report import published
from mrcjax.pages.report.against_controls import controls_table
from mrcjax.pages.report.analysed import Analysed, metrics_of
from mrcjax.pages.report.heatmaps import HeatMap, Panel
from mrcjax.pages.report.phrases import caveats
from mrcjax.pages.report.plots import Plot
from mrcjax.pages.report.ranking import ranking_table
from mrcjax.pages.spreadsheet import to_csv, to_frame
from mrcjax.pages.tables import Table, largest_first
from mrcjax.pages.wording import counted, slug
from mrcjax.settings.identity import digest
from mrcjax.store.metrics import Metric

_MOST_RANKED = 10
_PAPER_NAMES = {
    "trained": "table1",
    "zones": "table2",
    "correlations": "table3",
    "heads": "figure4",
    "question_types": "figure5",
}


def save_tables(
    folder: epath.Path, analysed: Sequence[Analysed], tables: Sequence[Table], paper: bool
) -> None:
    write_whole(folder / "results.csv", to_csv(pd.concat([each.results for each in analysed])))
    for kind in ("question_types", "slices"):
        sliced = [
            table.assign(**({"by": slicing.by} if kind == "slices" else {}))
            for each in analysed
            for slicing in each.slicings
            if slicing.kind == kind
            for table in slicing.tables.values()
        ]
        if sliced:
            write_whole(folder / f"{kind}.csv", to_csv(pd.concat(sliced)))
    for table in tables:
        # Only shares are split by kind of question: on the page, the other views repeat F1.
        if table.kind == "no_answer" and table.metric and not table.metric.is_share:
            continue
        name = dataclasses.replace(table, kind=_name(table.kind, paper)).name
        write_whole(folder / f"{name}.csv", to_csv(to_frame(table)))
        write_whole(folder / f"{name}.tex", to_latex(table))


class Drawable(NamedTuple):
    #: Its files' name, up to the metric.
    name: str
    metric: Metric
    draw: Callable[[], Any]


def save_figures(folder: epath.Path, figures: Iterable[Drawable]) -> None:
    from mrcjax.pages.report.figures.style import saved_forms

    for each in figures:
        for suffix, content in saved_forms(each.draw()).items():
            write_whole(folder / f"{each.name}_{each.metric.name}.{suffix}", content)


def report_figures(
    analysed: Sequence[Analysed], maps: Sequence[HeatMap], plots: Sequence[Plot], paper: bool
) -> Iterator[Drawable]:
    """The main one comes first."""
    # Imported here: Matplotlib takes half a second, and a sweep's own report needs none of it.
    from mrcjax.pages.report.figures.heatmaps import draw
    from mrcjax.pages.report.figures.plots import draw_plot

    for name, panels in named_figures(maps, paper):
        notes = next((each.notes for each in maps if each.panels is panels), [])
        for metric in metrics_of([panel.owner for panel in panels]):
            if having := [e for e in panels if e.has(metric)]:
                yield Drawable(name, metric, functools.partial(draw, having, metric, paper, notes))
    for kind, table_of in (("ranking", ranking_table), ("controls", _controls_table)):
        known = [
            each for each in analysed if any(e.changes for e in table_of(each, each.lead).lines)
        ]
        for name, each in zip(_names([(kind, e.title) for e in known]), known, strict=True):
            for metric in each.readout.metrics:
                yield Drawable(name, metric, functools.partial(_largest, table_of, each, metric))
    drawn = [plot for plot in plots if plot.charts]
    for name, plot in zip(_names([(e.kind, e.owner.title) for e in drawn]), drawn, strict=True):
        for metric in plot.owner.metrics:
            yield Drawable(name, metric, functools.partial(draw_plot, plot, metric, paper))


def _controls_table(analysed: Analysed, metric: Metric) -> Table:
    return controls_table([analysed], metric)


def _largest(
    table_of: Callable[[Analysed, Metric], Table], analysed: Analysed, metric: Metric
) -> Any:
    from mrcjax.pages.report.figures.ranking import draw_intervals
    from mrcjax.pages.report.figures.style import styled

    table = table_of(analysed, metric)
    known = [line for line in largest_first(table.lines) if line.changes]
    lines = known[:_MOST_RANKED]
    cut = f"These are the {len(lines)} largest of {len(known):,}. " if lines != known else ""
    notes = [
        f"{cut}Bars are 95% intervals. Filled: significant after correction.",
        f"The run has {counted(analysed.rows[0]['n'], 'question')}.",
        *table.notes,
        *caveats([analysed]),
    ]
    labels, entries = [line.label for line in lines], [line.changes[0] for line in lines]
    against = " minus the random control's" if table.kind == "controls" else ""
    with styled([analysed.title, *labels, *notes]):
        axis = f"change in {metric.label}{against}, in {metric.unit}"
        return draw_intervals(labels, entries, axis, analysed.title, notes)


def _name(kind: str, paper: bool) -> str:
    return _PAPER_NAMES.get(kind, kind) if paper else kind


def named_figures(maps: Sequence[HeatMap], paper: bool) -> Iterator[tuple[str, list[Panel]]]:
    ways = _slugs({each.by for each in maps})
    stems = [f"slices_{ways[e.by]}" if e.kind == "slices" else _name(e.kind, paper) for e in maps]
    owners = [each.owner.title if each.owner else "" for each in maps]
    # A group that is compared with several others has a figure for each.
    counts = collections.Counter(zip(stems, owners, strict=True))
    titles = [
        each.title if counts[stem, owner] > 1 else owner
        for each, stem, owner in zip(maps, stems, owners, strict=True)
    ]
    names = _names(list(zip(stems, titles, strict=True)))
    for name, each in zip(names, maps, strict=True):
        if paper and each.kind == "layers":
            yield from _layer_figures(each.panels)
        else:
            yield name, each.panels


def _names(figures: Sequence[tuple[str, str]]) -> list[str]:
    """Where several groups have a figure of one name, each adds its title."""
    counts = collections.Counter(name for name, _ in figures)
    slugs = _slugs({title for _, title in figures})
    return [f"{e}_{slugs[title]}" if title and counts[e] > 1 else e for e, title in figures]


def _slugs(titles: set[str]) -> dict[str, str]:
    """Titles may differ only in their case, their signs or their ends, which a slug drops."""
    counts = collections.Counter(map(slug, titles))
    longer = {title: f"{slug(title[-70:])}-{digest(title)[:6]}" for title in titles}
    return {title: slug(title) if counts[slug(title)] == 1 else longer[title] for title in titles}


def _layer_figures(panels: list[Panel]) -> Iterator[tuple[str, list[Panel]]]:
    """The paper shows zone × layer for its own runs, across datasets, and across models."""
    own = [panel for panel in panels if panel.owner.paper in published.DECODED]
    figures = {
        "figure3": own,
        "figure6": _varying(panels, "dataset", within="model"),
        "figure7": _varying(panels, "model", within="dataset"),
    }
    placed = {id(panel) for chosen in figures.values() for panel in chosen}
    if not own:
        figures["figure3"] = panels
    elif len(placed) < len(panels):
        figures["layers"] = panels
    yield from ((name, chosen) for name, chosen in figures.items() if chosen)


def _varying(panels: list[Panel], label: str, within: str) -> list[Panel]:
    alike = collections.defaultdict(list)
    for panel in panels:
        alike[panel.owner.group.labels[within]].append(panel)
    varied = (m for m in alike.values() if len({each.owner.group.labels[label] for each in m}) > 1)
    return [panel for members in varied for panel in members]
