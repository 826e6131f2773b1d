"""What the findings share: picking out clear effects, and putting a size into words."""

import math
from collections.abc import Sequence

import numpy as np

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import Spread
from mrcjax.pages.wording import CONTAINS, QUESTION_KINDS, ZONE_MEANINGS, listed, number
from mrcjax.store.metrics import GOLD_LOGPROB, Metric
from mrcjax.zones.zones import ZONES

_MOST_NAMED = 3
UNIONS = (ZONES["all"], ZONES["head"])


def marked(rows: Sequence[ResultRow], metric: Metric, noun: str = "delta") -> list[ResultRow]:
    """Picks the significant rows, from the largest loss to the largest gain."""
    found = [row for row in rows if row[f"{metric.name}_significant"]]
    return sorted(found, key=lambda row: row[f"{metric.name}_{noun}"])


def losses_of(rows: Sequence[ResultRow], metric: Metric) -> list[ResultRow]:
    """Picks the significant losses, the largest first."""
    return [row for row in marked(rows, metric) if row[f"{metric.name}_delta"] < 0]


def within_room(row: ResultRow, metric: Metric, noun: str = "delta") -> list[float]:
    """Gives a change and its interval, cut to what the baseline leaves room for.

    An interval speaks of all such questions, and an estimate may overshoot, so both can pass that.
    """
    figures = [row[f"{metric.name}_{noun}{end}"] for end in ("", "_low", "_high")]
    if noun != "delta" or "minus" in row or metric.name not in row:
        # Two scores differ by 100 at most, and so do two changes from one baseline.
        is_bounded = metric.is_share and (noun == "difference" or row.get("is_baseline"))
        return [float(np.clip(each, -100, 100)) for each in figures] if is_bounded else figures
    baseline = row[metric.name] - figures[0]
    least, most = (0, 100) if metric.is_share else (-math.inf, math.inf)
    most = 0 if metric.name == GOLD_LOGPROB.name else most
    return [float(np.clip(each, least - baseline, most - baseline)) for each in figures]


def size_of(row: ResultRow, metric: Metric, noun: str = "delta") -> str:
    """Drops the sign, so the interval must lie on one side of zero."""
    value, *ends = map(abs, within_room(row, metric, noun))
    low, high = (number(end, metric.digits) for end in sorted(ends))
    amount = f"{number(value, metric.digits)} {metric.unit} of {metric.label}"
    return f"{amount} (95% interval {low} to {high})"


def runners_up(losses: Sequence[ResultRow], metric: Metric, name: str = "condition") -> str:
    named = [
        f"{row[name]} ({number(-within_room(row, metric)[0], metric.digits)})"
        for row in losses[1 : 1 + _MOST_NAMED]
    ]
    opening = "The next clear losses are" if len(named) > 1 else "The next clear loss is"
    return f" {opening} from {listed(named)}." if named else ""


def some_of(names: Sequence[str], quoted: bool = True) -> str:
    """Gives, for example, `“a”, “b”, “c” and 4 more`."""
    words = [f"“{name}”" if quoted else name for name in names[:_MOST_NAMED]]
    if len(names) > _MOST_NAMED:
        words.append(f"{len(names) - _MOST_NAMED:,} more")
    return listed(words)


def is_small(row: ResultRow, metric: Metric) -> bool:
    """The mean of clear changes on answerable and unanswerable questions is never small."""
    is_split = any(row.get(f"{metric.name}_{kind}_significant") for kind in QUESTION_KINDS)
    low, high = (row[f"{metric.name}_delta_{end}"] for end in ("low", "high"))
    return -_small(metric) < low <= high < _small(metric) and not is_split


def small_amount(metric: Metric) -> str:
    return f"{_small(metric):g} {metric.unit}"


def _small(metric: Metric) -> float:
    """An effect whose whole interval lies so near zero counts as small."""
    return 2.0 if metric.is_share else 0.05


def caveats(owners: Sequence[Analysed]) -> list[str]:
    """A saved figure travels without the page, so it carries its own warnings."""
    notes = []
    if any(each.estimated for each in owners):
        notes.append("Estimates: only a sample of the question × condition pairs was decoded.")
    if any(each.finished < 1 for each in owners):
        notes.append("From an unfinished run.")
    if any(each.span_counts for each in owners):
        notes.append("A question that lacks a condition's span is not counted for it.")
    if any(each.is_lenient for each in owners):
        notes.append(CONTAINS)
    return notes


def explained(zone: str) -> str:
    meaning = ZONE_MEANINGS.get(zone)
    return f"{zone} ({meaning})" if meaning else zone


def rows_in(analysed: Analysed, spreads: Sequence[Spread]) -> list[ResultRow]:
    return [analysed.rows[row] for spread in spreads for row in spread.rows.values()]


def single_zones_first(losses: list[ResultRow]) -> list[ResultRow]:
    """Hiding everything costs most, which is no news."""
    return [row for row in losses if row["parts"][0].zone not in UNIONS] or losses
