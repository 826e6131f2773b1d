"""What the findings share: picking out clear effects, and putting a size into words."""

from collections.abc import Sequence

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import Spread
from mrcjax.pages.wording import CONTAINS, QUESTION_KINDS, Measure, listed, number, zone_meanings
from mrcjax.zones.zones import ZONES

_MOST_NAMED = 3
#: By unit: an effect whose whole interval lies so near zero counts as small.
_SMALL = {"points": 2.0, "nats": 0.05}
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


def is_small(row: ResultRow, metric: Measure) -> bool:
    """Not where it is the mean of clear changes on answerable and unanswerable questions."""
    is_split = any(row.get(f"{metric.key}_{kind}_significant") for kind in QUESTION_KINDS)
    low, high = (row[f"{metric.key}_delta_{end}"] for end in ("low", "high"))
    return -_SMALL[metric.unit] < low <= high < _SMALL[metric.unit] and not is_split


def small_amount(metric: Measure) -> str:
    return f"{_SMALL[metric.unit]:g} {metric.unit}"


def caveats(owners: Sequence[Analysed]) -> list[str]:
    """A saved figure travels without the page, so it carries its own warnings."""
    notes = []
    if any(each.estimated for each in owners):
        notes.append("Estimates: only a sample of the question × condition pairs was decoded.")
    if any(each.finished < 1 for each in owners):
        notes.append("From an unfinished run.")
    if any(each.span_counts for each in owners):
        notes.append("A question that lacks a condition's span is not counted for it.")
    return notes + [CONTAINS] * any(each.is_lenient for each in owners)


def explained(zone: str, causal: bool = False) -> str:
    meaning = zone_meanings(causal).get(zone)
    return f"{zone} ({meaning})" if meaning else zone


def rows_in(analysed: Analysed, spreads: Sequence[Spread]) -> list[ResultRow]:
    return [analysed.rows[row] for spread in spreads for row in spread.rows.values()]


def single_zones_first(losses: list[ResultRow]) -> list[ResultRow]:
    """Hiding everything costs most, which is no news."""
    return [row for row in losses if row["parts"][0].zone not in UNIONS] or losses
