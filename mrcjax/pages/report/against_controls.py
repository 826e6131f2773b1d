"""Conditions against their random controls: a table, and what it shows."""

from collections.abc import Iterator, Sequence

from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.report.phrases import marked, size_of, some_of
from mrcjax.pages.tables import (
    Column,
    Entries,
    Entry,
    Table,
    TableLine,
    change_entry,
    largest_first,
)
from mrcjax.pages.wording import counted
from mrcjax.store.metrics import Metric

_DRAWN = {"heads": "as many random heads in the same layers", "tokens": "as many random tokens"}


def control_findings(analysed: Analysed, metric: Metric) -> Iterator[str]:
    for draws, drawn in _DRAWN.items():
        rows = [e for e in analysed.controls.to_dict("records") if e["draws"] == draws and e["n"]]
        if not rows:
            continue
        clear = marked(rows, metric, "difference")
        below = [row for row in clear if row[f"{metric.name}_difference"] < 0]
        above = [row for row in reversed(clear) if row[f"{metric.name}_difference"] > 0]
        tested, sentences = counted(len(rows), "condition"), []
        for found, side in ((below, "worse"), (above, "better")):
            if found:
                name, size = f"“{found[0]['condition']}”", size_of(found[0], metric, "difference")
                which = "does clearly {}:" if len(found) == 1 else "do clearly {}, most of all"
                sentences.append(
                    f"{len(found)} of {tested} {which.format(side)} {name}, by {size}."
                )
        sentences = sentences or [f"no difference in {metric.label} is clear ({tested} tested)."]
        unclear = {row["condition"] for row in rows} - {row["condition"] for row in clear}
        changes = (row["condition"] for row in marked(analysed.tested, metric))
        if unconfirmed := [name for name in changes if name in unclear]:
            sentences.append(
                f"The change from {some_of(unconfirmed)} is clear against the baseline, but cannot "
                f"be told from that of random {draws}."
            )
        yield f"Against {drawn}, {' '.join(sentences)}"


def controls_table(analysed: Sequence[Analysed], metric: Metric) -> Table:
    lines = [line for each in analysed for line in largest_first(_lines(each, metric))]
    caption = (
        f"The change in {metric.label} from a condition, and from the same operation on as many "
        "heads of the same layers or as many neighbouring tokens outside the span, drawn anew for "
        "each question. Both are on the same questions. A difference below zero means that the "
        "condition costs more than chance; the largest come first."
    )
    title = "Random controls"
    empty = [
        row["condition"] for e in analysed for row in e.controls.to_dict("records") if not row["n"]
    ]
    notes = [f"No question counts for both {some_of(empty)} and its control."] if empty else []
    return Table("controls", title, caption, "condition", lines, notes, metric, is_ranked=True)


def _lines(analysed: Analysed, metric: Metric) -> Iterator[TableLine]:
    cells = {row["condition"]: row["cell"] for row in analysed.rows}
    for row in analysed.controls.to_dict("records"):
        own, drawn = (
            Entry(
                row[f"{metric.name}_{noun}"],
                metric.digits,
                cell=cells[row[side]],
                metric=metric.name,
                signed=True,
            )
            for noun, side in (("delta", "condition"), ("control_delta", "control"))
        )
        entries: Entries = {
            Column("", "random"): Entry.of_word(row["draws"]),
            Column("", "questions"): Entry(row["n"], 0) if analysed.is_uneven else None,
            Column("", "its own"): own,
            Column("", "the control's"): drawn,
            Column("", "difference"): change_entry(row, metric, "difference"),
        }
        yield TableLine(analysed.title, row["condition"], entries)
