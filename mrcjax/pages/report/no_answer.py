"""What the report says where questions may be unanswerable: each kind apart, and abstentions."""

import math
from collections.abc import Iterator, Sequence

from mrcjax.analysis.abstention import abstention_notes
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.phrases import losses_of, marked, size_of, within_room
from mrcjax.pages.tables import (
    Column,
    Entries,
    Entry,
    Table,
    TableLine,
    change_entry,
    largest_first,
)
from mrcjax.pages.wording import QUESTION_KINDS, counted, number, on_kind
from mrcjax.store.metrics import F1, Metric

_BEST_THRESHOLD = (
    "The best threshold is the one with the highest F1 on these very questions, so that F1 is "
    "a little too high. A loss that it undoes lay in when the model abstains, not in its spans."
)


def no_answer_findings(analysed: Analysed, metric: Metric) -> Iterator[str]:
    if not analysed.kinds:
        return
    yield _baseline(analysed, metric := _split_by_kind(metric))
    yield from abstention_notes(analysed.results)
    if len(analysed.kinds) < len(QUESTION_KINDS):
        return
    for kind, other in (QUESTION_KINDS, QUESTION_KINDS[::-1]):
        if losses := losses_of(analysed.tested, on_kind(metric, kind)):
            row = losses[0]
            yield (
                f"The largest clear loss on {kind} questions is from “{row['condition']}”: "
                f"{size_of(row, on_kind(metric, kind, named=False))}. "
                f"{_beside(row, metric, other)} "
                f"The model then abstains on {_percent(row)}{_best(row)}."
            )


def _split_by_kind(metric: Metric) -> Metric:
    """Only shares are split by kind of question, so any other metric's view shows F1."""
    return metric if metric.is_share else F1


def _baseline(analysed: Analysed, metric: Metric) -> str:
    row = analysed.rows[0]
    scores = " and ".join(
        f"{number(row[f'{metric.name}_{kind}'], 1)} on "
        f"{counted(row[f'n_{kind}'], f'{kind} question')}"
        for kind in analysed.kinds
    )
    abstains = f"The model abstains on {_percent(row)}{_best(row)}."
    return f"At the baseline, {metric.label} is {scores}. {abstains}"


def _beside(row: ResultRow, metric: Metric, kind: str) -> str:
    metric = on_kind(metric, kind, named=False)
    if not marked([row], metric):
        return f"No change on {kind} ones is clear."
    verb = "lose" if row[f"{metric.name}_delta"] < 0 else "gain"
    return f"{kind.capitalize()} ones {verb} {number(abs(within_room(row, metric)[0]), 1)}."


def _percent(row: ResultRow) -> str:
    return f"{'about ' if row['estimated'] else ''}{number(row['abstained'], 1)}% of all"


def _best(row: ResultRow) -> str:
    if math.isnan(row["best_f1"]):
        return ""
    if number(row["best_f1"], 1) == number(row["f1"], 1):
        return ", and no threshold gives a higher F1"
    best = f"({number(row['best_threshold'], 2)}) F1 would be {number(row['best_f1'], 1)}"
    return f", and at the best threshold {best} in place of {number(row['f1'], 1)}"


def split_entries(
    heading: str, analysed: Analysed, row: ResultRow | None, metric: Metric
) -> Entries:
    """Gives a change on each kind of question, to stand beside the change on all."""
    metrics = {kind: on_kind(metric, kind) for kind in analysed.kinds}
    return {
        Column(heading, f"{kind} change"): change_entry(row, each) if row else None
        for kind, each in metrics.items()
        if analysed.own(each)
    }


def no_answer_table(analysed: Sequence[Analysed], metric: Metric) -> Table:
    shown = _split_by_kind(metric)
    split = [each for each in analysed if each.kinds]
    lines = []
    for each in split:
        lines.append(_line(each, each.rows[0], shown))
        lines += largest_first(_line(each, row, shown) for row in each.tested)
    caption = (
        f"{shown.label} on the two kinds of question, the largest change first. A condition that "
        "makes the model abstain more costs the one kind and helps the other, which their mean "
        "hides."
    )
    has_best = any(each.results["best_f1"].notna().any() for each in split)
    notes = [_BEST_THRESHOLD] if has_best else []
    title = "Answerable and unanswerable questions"
    return Table("no_answer", title, caption, "condition", lines, notes, shown, is_ranked=True)


def _line(analysed: Analysed, row: ResultRow, metric: Metric) -> TableLine:
    def plain(key: str, digits: int) -> Entry | None:
        return None if math.isnan(row[key]) else Entry(row[key], digits)

    entries: Entries = {}
    for kind in analysed.kinds:
        split, is_baseline = on_kind(metric, kind), row is analysed.rows[0]
        entries[Column(kind, "questions")] = plain(f"n_{kind}", 0) if analysed.is_uneven else None
        entries[Column(kind, metric.label)] = plain(split.name, 1)
        entries[Column(kind, "change")] = None if is_baseline else change_entry(row, split)
    entries |= {
        Column("all questions", "% abstained"): plain("abstained", 1),
        Column("all questions", "F1"): plain("f1", 1),
        Column("all questions", "best F1"): plain("best_f1", 1),
        Column("all questions", "at threshold"): plain("best_threshold", 2),
    }
    return TableLine(analysed.title, row["condition"], entries)
