"""Each patch's share of the counterfactual's effect: a table, and what it shows."""

import math
from collections.abc import Iterator, Sequence

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.phrases import marked, size_of
from mrcjax.pages.tables import Column, Entries, Entry, Table, TableLine, change_entry
from mrcjax.pages.wording import number
from mrcjax.store.metrics import Metric


def _patches(analysed: Analysed) -> list[ResultRow]:
    """Gives those with a bounded share, the largest first."""
    rows = (row for row in analysed.tested if math.isfinite(row["share_low"]))
    return sorted(rows, key=lambda row: -abs(row["share"]))


def share_findings(analysed: Analysed, metric: Metric) -> Iterator[str]:
    if not (whole := analysed.counterfactual) or not whole["n"]:
        return
    what = "Going back to the example" if analysed.readout.reverse else "The counterfactual"
    if not marked([whole], metric):
        yield f"{what} has no clear effect on {metric.label}, so a patch has little to carry."
        return
    verb = "costs" if whole[f"{metric.name}_delta"] < 0 else "gains"
    sentence = f"{what} {verb} {size_of(whole, metric)}."
    is_followed = metric == analysed.readout.finest
    if is_followed and (rows := [row for row in _patches(analysed) if row["share"] > 0]):
        share, low, high = (number(100 * rows[0][f"share{e}"], 0) for e in ("", "_low", "_high"))
        sentence += (
            f" The largest share of that is carried by “{rows[0]['condition']}”: {share}% "
            f"({low} to {high})."
        )
    yield sentence


def shares_table(analysed: Sequence[Analysed], metric: Metric) -> Table:
    lines = []
    for each in (each for each in analysed if each.counterfactual):
        assert each.counterfactual
        for row in [each.counterfactual, *_patches(each)] if metric == each.readout.finest else ():
            entries: Entries = {Column("", "change"): change_entry(row, metric)}
            if row["parts"]:
                interval = 100 * row["share_low"], 100 * row["share_high"]
                entries[Column("", "share in %")] = Entry(
                    100 * row["share"], 1, interval, is_level=True
                )
            lines.append(TableLine(each.title, row["condition"], entries))
    caption = (
        f"Each patch's change in {metric.label}, and its share of the change from the whole "
        "counterfactual. A patch is left out if that change may be zero on its questions."
    )
    title = "Shares of the counterfactual's effect"
    return Table("shares", title, caption, "condition", lines, metric=metric, is_ranked=True)
