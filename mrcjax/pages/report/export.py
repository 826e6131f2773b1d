"""The folder of figures (PDF, PNG) and tables (CSV, LaTeX) that goes with a report."""

import collections
from collections.abc import Iterator, Sequence

import pandas as pd
from etils import epath

from mrcjax.files import write_whole
from mrcjax.identity import digest
from mrcjax.pages.report import published
from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.report.heatmaps import HeatMap, Panel
from mrcjax.pages.report.tabular import Table, to_frame, to_latex
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.pages.wording import MEASURES, slug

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
    typed = [row for each in analysed for rows in each.rows_by_type.values() for row in rows]
    if typed:
        sliced = pd.DataFrame(typed).drop(columns=["cell", "parts"])
        write_whole(folder / "question_types.csv", to_csv(sliced))
    for table in tables:
        name = "_".join(filter(None, [_name(table.kind, paper), table.metric]))
        write_whole(folder / f"{name}.csv", to_csv(to_frame(table)))
        write_whole(folder / f"{name}.tex", to_latex(table))


def save_figures(folder: epath.Path, maps: Sequence[HeatMap], paper: bool) -> None:
    # Imported here: Matplotlib takes half a second, and a sweep's own report needs none of it.
    from mrcjax.pages.report.figures import figure_files

    for name, panels in named_figures(maps, paper):
        for metric in MEASURES:
            for suffix, content in figure_files(panels, metric, paper).items():
                write_whole(folder / f"{name}_{metric.key}.{suffix}", content)


def _name(kind: str, paper: bool) -> str:
    return _PAPER_NAMES.get(kind, kind) if paper else kind


def named_figures(maps: Sequence[HeatMap], paper: bool) -> Iterator[tuple[str, list[Panel]]]:
    kinds = collections.Counter(each.kind for each in maps)
    slugs = _slugs({each.owner.title for each in maps if each.owner})
    for each in maps:
        name = _name(each.kind, paper)
        if paper and each.kind == "layers":
            yield from _layer_figures(each.panels)
        elif each.owner and kinds[each.kind] > 1:
            yield f"{name}_{slugs[each.owner.title]}", each.panels
        else:
            yield name, each.panels


def _slugs(titles: set[str]) -> dict[str, str]:
    """Titles may differ only in their case, their signs or their ends, which a slug drops."""
    counts = collections.Counter(map(slug, titles))
    longer = {title: f"{slug(title[-70:])}-{digest(title)[:6]}" for title in titles}
    return {title: slug(title) if counts[slug(title)] == 1 else longer[title] for title in titles}


def _layer_figures(panels: list[Panel]) -> Iterator[tuple[str, list[Panel]]]:
    """The paper shows zone × layer for its own runs, across datasets, and across models."""
    own = [panel for panel in panels if panel.owner.group.paper in published.DECODED]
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
