"""What the findings share: picking out clear effects, and putting a size into words."""

from collections.abc import Sequence

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import Spread
from mrcjax.pages.wording import QUESTION_KINDS, Measure, listed, number, zone_meanings
from mrcjax.zones.zones import ZONES

_MOST_NAMED = 3
#: An effect whose whole interval lies within this many points of zero counts as small.
SMALL = 2.0
UNIONS = (ZONES["all"], ZONES["head"])


def marked(rows: Sequence[ResultRow], metric: Measure, noun: str = "delta") -> list[ResultRow]:
    """The significant ones, from the largest loss to the largest gain."""
    found = [row for row in rows if row[f"{metric.key}_significant"]]
    return sorted(found, key=lambda row: row[f"{metric.key}_{noun}"])


def losses_of(rows: Sequence[ResultRow], metric: Measure) -> list[ResultRow]:
    """The largest first."""
    return [row for row in marked(rows, metric) if row[f"{metric.key}_delta"] < 0]


def size_of(row: ResultRow, metric: Measure, noun: str = "delta") -> str:
    """Without its sign, so only for an interval that lies on one side of zero."""
    value, *ends = (abs(row[f"{metric.key}_{noun}{end}"]) for end in ("", "_low", "_high"))
    low, high = (number(end, metric.digits) for end in sorted(ends))
    amount = f"{number(value, metric.digits)} {metric.unit} of {metric.name}"
    return f"{amount} (95% interval {low} to {high})"


def runners_up(losses: Sequence[ResultRow], metric: Measure, name: str = "condition") -> str:
    named = [
        f"{row[name]} ({number(-row[f'{metric.key}_delta'], metric.digits)})"
        for row in losses[1 : 1 + _MOST_NAMED]
    ]
    return f" Next {'come' if len(named) > 1 else 'comes'} {listed(named)}." if named else ""


def some_of(names: Sequence[str]) -> str:
    """`“a”, “b”, “c” and 4 more`."""
    rest = [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return listed([*(f"“{name}”" for name in names[:_MOST_NAMED]), *rest])


def is_small(row: ResultRow) -> bool:
    """Not where it is the mean of clear changes on answerable and unanswerable questions."""
    is_split = any(row.get(f"em_{kind}_significant") for kind in QUESTION_KINDS)
    return -SMALL < row["em_delta_low"] <= row["em_delta_high"] < SMALL and not is_split


def explained(zone: str, causal: bool = False) -> str:
    meaning = zone_meanings(causal).get(zone)
    return f"{zone} ({meaning})" if meaning else zone


def rows_in(analysed: Analysed, spreads: Sequence[Spread]) -> list[ResultRow]:
    return [analysed.rows[row] for spread in spreads for row in spread.rows.values()]


def single_zones_first(losses: list[ResultRow]) -> list[ResultRow]:
    """Hiding everything costs most, which is no news."""
    return [row for row in losses if row["parts"][0].zone not in UNIONS] or losses
