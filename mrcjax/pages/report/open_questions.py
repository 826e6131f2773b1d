"""The findings on what was not found, and on what would settle it."""

import math
from collections.abc import Iterator

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import Spread
from mrcjax.pages.report.phrases import is_small, marked, rows_in, small_amount, within_room
from mrcjax.pages.wording import counted, listed, number, rounded_up
from mrcjax.store.metrics import Metric

#: A change of so many half-intervals is found four times in five, among some tens of tests.
_HALF_INTERVALS = 2.0


def nothing_clear(analysed: Analysed, metric: Metric) -> Iterator[str]:
    if marked(analysed.tested, metric):
        return
    size = counted(analysed.rows[0]["n"], "question")
    size = f"the {size} taken together" if analysed.kinds else size
    counts = {each.label: len(marked(analysed.tested, each)) for each in analysed.readout.metrics}
    others = [f"{count:,} in {name}" for name, count in counts.items() if count]
    hint = f" Other metrics show some: {listed(others)}." if others else ""
    yield f"On {size}, no change in {metric.label} stands out from chance.{hint}"


def idle_zones(analysed: Analysed, metric: Metric) -> Iterator[str]:
    """An interval that lies close around zero is a finding too. A wide one is none."""
    for spread in analysed.layout.of_kind("whole", "layers"):
        by_zone: dict[str, list[ResultRow]] = {}
        for (zone, top_k), place in spread.rows.items():
            if spread.kind == "layers" or not top_k:
                by_zone.setdefault(str(zone), []).append(analysed.rows[place])
        where = _where(analysed, spread)
        by_zone = {zone: rows for zone, rows in by_zone.items() if not marked(rows, metric)}
        small = [z for z, rows in by_zone.items() if all(is_small(e, metric) for e in rows)]
        if small:
            doing = spread.action.doing(listed(small, "or"))
            yield f"{doing} {where} moves {metric.label} by less than {small_amount(metric)}."
        unclear = {zone: rows for zone, rows in by_zone.items() if zone not in small}
        lows = [within_room(row, metric)[1] for rows in unclear.values() for row in rows]
        if lows and round(min(lows), metric.digits) < 0:
            most = f"{number(-min(lows), metric.digits)} {metric.unit}"
            yield (
                f"No change is clear from {spread.action.of(listed([*unclear], 'or'))} {where}, "
                f"but a loss of up to {most} is not ruled out."
            )


def _where(analysed: Analysed, spread: Spread) -> str:
    if spread.kind == "whole":
        return "in every layer"
    zones = {zone for zone, _ in spread.rows}
    has_all = len(rows_in(analysed, [spread])) == len(zones) * analysed.group.header.model.layers
    where = "in any one layer" if has_all else "in any one of the layers swept"
    return where + spread.aside


def what_would_settle(analysed: Analysed, metric: Metric) -> Iterator[str]:
    delta, low, high = (f"{metric.name}_delta{end}" for end in ("", "_low", "_high"))
    unclear = [
        row
        for row in analysed.tested
        if not row[f"{metric.name}_significant"] and row[delta] and not math.isnan(row[delta])
    ]
    row = max(unclear, key=lambda each: abs(each[delta]), default=None)
    if row and math.isfinite(row[high] - row[low]) and not is_small(row, metric):
        times = max((_HALF_INTERVALS * (row[high] - row[low]) / 2 / row[delta]) ** 2, 2)
        size, first, last = (number(each, metric.digits, True) for each in within_room(row, metric))
        budget = ", or fewer at a larger budget" if row["estimated"] else ""
        remedy = f"about {rounded_up(times * row['n'])} questions would show it{budget}"
        if row["seeds"] > 1:
            remedy = "it takes more questions to show it, or more seeds if those disagree"
        yield (
            f"The largest change that may be chance is from “{row['condition']}”: {size} "
            f"{metric.unit} (95% interval {first} to {last}, before correction). If it is that "
            f"large, {remedy}."
        )


def overstated(analysed: Analysed, metric: Metric) -> Iterator[str]:
    if analysed.searches_heads:
        yield (
            "The largest of many changes are overstated by chance. “mrcjax confirm” tests them on "
            "other passages."
        )


def answers_nothing(analysed: Analysed, metric: Metric) -> Iterator[str]:
    headline, baseline = analysed.readout.headline, analysed.rows[0]
    if headline.is_share and round(baseline[headline.name], 1) == 0:
        yield (
            f"The model answers nothing rightly: its {headline.label} is 0.0 with nothing changed, "
            "so no condition can lower it. Check the model, the prompt and the data first."
        )
