"""What each table holds: the zone paper's three, joint effects, and all other conditions."""

import dataclasses
from collections.abc import Iterator, Sequence

from mrcjax.pages.report import published
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import zone_order
from mrcjax.pages.report.tabular import Column, Entry, Table, TableLine
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.wording import ALL_IS_OURS, MEASURES, Measure, counted

_READING = "Brackets hold 95% intervals, and bold marks significance after correction."
_QUESTIONS = "questions"
_BIDAF_NOTE = (
    "BiDAF's published figures are for models trained without context-to-query attention (p2q) "
    "or query-to-context attention (q2p)."
)


def tables(analysed: Sequence[Analysed], ablations: Sequence[Ablation]) -> list[Table]:
    found = [_trained(ablations)]
    for build in (_zones, _correlations, _others, _joint):
        found += [dataclasses.replace(build(analysed, each), metric=each.key) for each in MEASURES]
    return [_with_caveats(table, analysed) for table in found if table.lines]


def _with_caveats(table: Table, analysed: Sequence[Analysed]) -> Table:
    """A saved table travels without the page, so it carries its own warnings."""
    shown = [each for each in analysed if each.title in table.sections]
    notes = list(table.notes)
    if any(line.mark for line in table.lines):
        notes.append(f"† {ALL_IS_OURS}")
    if any(column.name == _QUESTIONS for column in table.columns):
        notes.append("Each change is from the baseline on that condition's own questions.")
    compared = any(column.published for column in table.columns)
    if compared and any(each.group.paper == published.BIDAF for each in shown):
        notes.append(_BIDAF_NOTE)
    for each in shown:
        size, whole = each.rows[0]["n"], each.group.header.data.examples
        if compared and each.group.paper and size < whole:
            notes.append(f"Ours for {each.title} are on {size:,} of {counted(whole, 'question')}.")
        if table.kind != "trained" and _shows_estimates(table, each):
            notes.append(f"Changes for {each.title} are estimates.")
        if each.finished < 1:
            notes.append(f"The run of {each.title} is unfinished.")
    return dataclasses.replace(table, notes=notes)


def _shows_estimates(table: Table, analysed: Analysed) -> bool:
    entries = (each for line in table.sections[analysed.title] for each in line.entries.values())
    cells = {each.cell for each in entries if each and each.cell}
    return any(row["estimated"] for row in analysed.rows if not cells or row["cell"] in cells)


def _questions(
    heading: str, analysed: Analysed, row: ResultRow | None
) -> dict[Column, Entry | None]:
    return {Column(heading, _QUESTIONS): Entry(row["n"], 0) if row and analysed.is_uneven else None}


def _change(row: ResultRow, metric: Measure, noun: str = "delta") -> Entry:
    value, low, high = (row[f"{metric.key}_{noun}{end}"] for end in ("", "_low", "_high"))
    significant = row[f"{metric.key}_significant"]
    return Entry(value, metric.digits, (low, high), significant, cell=row.get("cell"))


def _scores(
    heading: str,
    metric: Measure,
    row: ResultRow | None,
    change: ResultRow | None,
    paper: float | None,
) -> dict[Column, Entry | None]:
    return {
        Column(heading, metric.name): Entry(row[metric.key], metric.digits) if row else None,
        Column(heading, "change"): _change(change, metric) if change else None,
        Column(heading, "published", True): None if paper is None else Entry(paper, metric.digits),
    }


def _trained(ablations: Sequence[Ablation]) -> Table:
    lines = []
    for ablation in ablations:
        for each in ablation.members:
            mask, baseline = str(each.group.header.labels.mask), each.rows[0]
            entries: dict[Column, Entry | None] = {Column("", "seeds"): Entry(baseline["seeds"], 0)}
            for metric in MEASURES[:2]:
                paper = published.trained_score(each.group.paper, metric.key, mask)
                change = ablation.differences.get(each.title)
                ours = dataclasses.replace(metric, name="ours")
                entries |= _scores(metric.name, ours, baseline, change, paper)
            lines.append(TableLine(ablation.title, ablation.label(each), entries))
    caption = f"Each model is trained and tested with a zone hidden in all layers. {_READING}"
    alone = [
        f"{each.title} has no change: no one model like it was trained with nothing hidden."
        for ablation in ablations
        for each in ablation.members
        if each.group.is_masked and each.title not in ablation.differences
    ]
    return Table("trained", "Zones hidden in training", caption, "hidden", lines, alone)


def _zones(analysed: Sequence[Analysed], metric: Measure) -> Table:
    top_ks = sorted({top_k for each in analysed for _, top_k in each.layout.whole})
    lines = [line for each in analysed for line in _zone_lines(each, metric, top_ks)]
    caption = f"A zone is hidden in all layers and heads of a trained model. {_READING}"
    return Table("zones", "Zones hidden at decoding", caption, "hidden", lines)


def _zone_lines(analysed: Analysed, metric: Measure, top_ks: Sequence[int]) -> Iterator[TableLine]:
    whole = analysed.layout.whole
    paper = None if analysed.group.is_masked else analysed.group.paper
    zones = sorted(dict.fromkeys(str(zone) for zone, _ in whole), key=zone_order)
    for zone in ["none", *zones] if zones else []:
        entries: dict[Column, Entry | None] = {}
        for top_k in top_ks:
            place = 0 if zone == "none" else whole.get((zone, top_k))
            row = None if place is None else analysed.rows[place]
            theirs = published.score(paper, metric.key, zone, top_k or None) if row else None
            heading = f"its top {top_k} scores" if top_k else "the whole zone"
            entries |= _questions(heading, analysed, row)
            entries |= _scores(heading, metric, row, row if place else None, theirs)
        label = {"none": "nothing", "head": "whole map"}.get(zone, zone)
        yield TableLine(analysed.title, label, entries, "†" * (zone == "all"))


def _correlations(analysed: Sequence[Analysed], metric: Measure) -> Table:
    lines = []
    for each in analysed:
        for part, row in each.correlations[metric.key].items():
            is_whole = part.layers is None and part.heads is None
            comparable = metric.key == "em" and is_whole and not each.group.is_masked
            paper = published.CORRELATIONS.get(each.group.paper if comparable else None, {})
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
        f"Pearson's correlation between k and {metric.name} with a zone's k-th highest score "
        "hidden, as mean ± deviation over seeds. Above zero, higher scores matter more. "
        f"A seed counts only if its {metric.name} varies with k."
    )
    return Table("correlations", "Rank and importance", caption, "zone", lines)


def _others(analysed: Sequence[Analysed], metric: Measure) -> Table:
    lines = []
    for each in analysed:
        for place in [0, *each.layout.others] if each.layout.others else []:
            row = each.rows[place]
            entries = _questions("", each, row)
            entries |= _scores("", metric, row, row if place else None, None)
            lines.append(TableLine(each.title, row["condition"], entries))
    caption = f"Conditions that belong to no heat map. {_READING}"
    return Table("conditions", "Other conditions", caption, "condition", lines)


def _joint(analysed: Sequence[Analysed], metric: Measure) -> Table:
    lines = [
        TableLine(
            each.title,
            row["condition"],
            {
                Column("", "together"): Entry(row[f"{metric.key}_joint"], metric.digits),
                Column("", "sum of parts"): Entry(row[f"{metric.key}_sum"], metric.digits),
                Column("", "difference"): _change(row, metric, "interaction"),
            },
        )
        for each in analysed
        for row in each.interactions.to_dict("records")
    ]
    caption = (
        f"The change in {metric.name} with several zones hidden together, against the sum of their "
        "own changes. Below zero, they cover for each other; above, their losses overlap. "
        + _READING
    )
    return Table("joint", "Joint effects", caption, "condition", lines)
