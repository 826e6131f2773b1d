"""All of a report's tables with their warnings, and what the smaller ones hold."""

import dataclasses
from collections.abc import Sequence

from mrcjax.pages.report import published
from mrcjax.pages.report.against_controls import controls_table
from mrcjax.pages.report.analysed import Analysed, metrics_of
from mrcjax.pages.report.head_curve import curve_table
from mrcjax.pages.report.no_answer import no_answer_table, split_entries
from mrcjax.pages.report.patch_shares import shares_table
from mrcjax.pages.report.shared_columns import QUESTIONS, count_entries, score_entries
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.report.under_operations import operations_table
from mrcjax.pages.report.zone_table import zone_table
from mrcjax.pages.tables import Column, Entries, Entry, Table, TableLine, change_entry
from mrcjax.pages.wording import ALL_IS_OURS, CONTAINS, baseline_metrics, counted, kind_of
from mrcjax.store.metrics import EM, Metric

_BIDAF_NOTE = (
    "BiDAF's published figures are for models trained without context-to-query attention (p2q) "
    "or query-to-context attention (q2p)."
)


def tables(analysed: Sequence[Analysed], ablations: Sequence[Ablation]) -> list[Table]:
    found = [_trained(ablations), _slices(analysed)]
    builders = zone_table, no_answer_table, operations_table, controls_table, _correlations, _others
    for build in (curve_table, shares_table, *builders, _joint):
        for metric in metrics_of(analysed):
            if not kind_of(metric):
                table = build([each for each in analysed if each.own(metric)], metric)
                found.append(dataclasses.replace(table, metric=metric))
    return [with_caveats(table, analysed) for table in found if table.lines]


def with_caveats(table: Table, analysed: Sequence[Analysed]) -> Table:
    """A saved table travels without the page, so it carries its own warnings."""
    shown = [each for each in analysed if each.title in table.sections]
    notes = list(table.notes)
    if any(line.mark for line in table.lines):
        notes.append(f"† {ALL_IS_OURS}")
    if any(column.name == QUESTIONS for column in table.columns):
        notes.append("Each change is from the baseline on that condition's own questions.")
        if any(condition.spans for each in shown for condition in each.group.conditions):
            notes.append("A question that lacks a condition's span is not counted for it.")
    compared = any(column.published for column in table.columns)
    if compared and any(each.paper == published.BIDAF for each in shown):
        notes.append(_BIDAF_NOTE)
    for each in shown:
        size, whole = each.rows[0]["n"], each.group.header.data.examples
        if compared and each.paper and size < whole:
            notes.append(f"Ours for {each.title} are on {size:,} of {counted(whole, 'question')}.")
        if table.kind not in ("trained", "baselines") and _shows_estimates(table, each):
            notes.append(f"Changes for {each.title} are estimates.")
        if each.is_lenient:
            notes.append(f"{each.title}: {CONTAINS}")
        if each.finished < 1:
            notes.append(f"The run of {each.title} is unfinished.")
    sizes = {each.title: each.rows[0]["n"] for each in shown}
    return dataclasses.replace(table, notes=notes, sizes=sizes)


def _shows_estimates(table: Table, analysed: Analysed) -> bool:
    entries = (each for line in table.sections[analysed.title] for each in line.entries.values())
    cells = {each.cell for each in entries if each and each.cell}
    return any(row["estimated"] for row in analysed.rows if not cells or row["cell"] in cells)


def _trained(ablations: Sequence[Ablation]) -> Table:
    lines = []
    for ablation in ablations:
        for each in ablation.members:
            mask, baseline = str(each.group.header.labels.mask), each.rows[0]
            entries: Entries = {Column("", "seeds"): Entry(baseline["seeds"], 0)}
            for metric in each.shares or each.readout.metrics:
                paper = published.trained_score(each.paper, metric.name, mask)
                change = ablation.differences.get(each.title)
                ours = dataclasses.replace(metric, label="ours")
                entries |= score_entries(metric.label, ours, baseline, change, paper)
            lines.append(TableLine(ablation.title, ablation.label(each), entries))
    caption = "Each model is trained and tested with a zone hidden in all layers."
    alone = [
        f"{each.title} has no change: no one model like it was trained with nothing hidden."
        for ablation in ablations
        for each in ablation.members
        if each.group.is_masked and each.title not in ablation.differences
    ]
    return Table("trained", "Zones hidden in training", caption, "hidden", lines, alone)


def _correlations(analysed: Sequence[Analysed], metric: Metric) -> Table:
    lines = []
    for each in analysed:
        for part, row in each.correlations[metric.name].items():
            is_whole = part.layers is None and part.heads is None
            comparable = metric.name == EM.name and is_whole and not each.group.is_masked
            paper = published.CORRELATIONS.get(each.paper if comparable else None, {})
            theirs = paper.get(part.zone.name)
            entries = {
                Column("", "seeds"): Entry(row["seeds"], 0),
                Column("", "correlation"): Entry(row["correlation"], 3, deviation=row["deviation"]),
                Column("", "published", True): (
                    Entry(theirs[0], 3, deviation=theirs[1]) if theirs else None
                ),
            }
            lines.append(TableLine(each.title, part.name, entries))
    caption = (
        f"Pearson's correlation between k and {metric.label} with a zone's k-th highest score "
        "hidden, as mean ± deviation over seeds. Above zero, higher scores matter more. "
        f"A seed counts only if its {metric.label} varies with k."
    )
    return Table("correlations", "Rank and importance", caption, "zone", lines)


def _others(analysed: Sequence[Analysed], metric: Metric) -> Table:
    lines = []
    for each in analysed:
        for place in [0, *each.layout.others] if each.layout.others else []:
            row = each.rows[place]
            entries = count_entries("", each, row)
            entries |= score_entries("", metric, row, row if place else None, None)
            entries |= split_entries("", each, row if place else None, metric)
            lines.append(TableLine(each.title, row["condition"], entries))
    caption = "Conditions that belong to no heat map."
    return Table("conditions", "Other conditions", caption, "condition", lines)


def _slices(analysed: Sequence[Analysed]) -> Table:
    lines = []
    for each in analysed:
        for slicing in (slicing for slicing in each.slicings if slicing.is_asked):
            for label, table in slicing.tables.items():
                baseline = table.iloc[0]
                entries: Entries = {Column("", "size"): Entry(baseline["n"], 0)}
                for metric in baseline_metrics(each.readout):
                    entries[Column("", metric.label)] = Entry(baseline[metric.name], metric.digits)
                lines.append(TableLine(each.title, f"{slicing.by}: {label}", entries))
    caption = "Each slice's number of questions, and its scores with nothing changed."
    return Table("baselines", "The baseline by slice", caption, "slice", lines, is_ranked=True)


def _joint(analysed: Sequence[Analysed], metric: Metric) -> Table:
    lines = [
        TableLine(
            each.title,
            row["condition"],
            {
                Column("", "together"): Entry(row[f"{metric.name}_joint"], metric.digits),
                Column("", "sum of parts"): Entry(row[f"{metric.name}_sum"], metric.digits),
                Column("", "difference"): change_entry(row, metric, "interaction"),
            },
        )
        for each in analysed
        for row in each.interactions.to_dict("records")
    ]
    caption = (
        f"The change in {metric.label} from several zones together, against the sum of their "
        "own changes. Below zero, they cover for each other; above, their losses overlap."
    )
    return Table("joint", "Joint effects", caption, "condition", lines)
