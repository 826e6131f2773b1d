"""The findings in plain sentences. Each rests on an interval; without one, nothing is said."""

from collections.abc import Iterator, Sequence

from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import Spread
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.wording import MEASURES, ZONE_MEANINGS, Measure, counted, listed, number, numbered
from mrcjax.zones.zones import ZONES

#: An effect whose whole interval lies within this many points of zero counts as small.
_SMALL = 2.0
_MOST_NAMED = 3
_UNIONS = (ZONES["all"], ZONES["head"])


def findings(analysed: Analysed) -> list[str]:
    """In EM, or in the first metric that shows anything."""
    tested = analysed.rows[1:]
    metric = next((each for each in MEASURES if _marked(tested, each)), None)
    if metric is None:
        size = counted(analysed.rows[0]["n"], "question")
        return [f"On {size}, no condition's effect stands out from chance.", *_small(analysed)]
    sentences = []
    if metric is not MEASURES[0]:
        sentences.append(f"No change in EM is clear, but {metric.name} shows some.")
    sentences += [*_whole(analysed, metric), *_layers(analysed, metric), *_small(analysed)]
    sentences += [*_heads(analysed, metric), *_others(analysed, metric), *_gains(tested, metric)]
    return sentences + list(_joint(analysed, metric))


def ablation_findings(ablation: Ablation) -> list[str]:
    metric = MEASURES[0]
    rows = [
        {**ablation.differences[each.title], "condition": ablation.label(each)}
        for each in ablation.members
        if each.title in ablation.differences
    ]
    sentences = []
    if losses := _losses(rows, metric):
        first = losses[0]
        opening = f"Training without {_explained(first['condition'])} costs {_size(first, metric)}."
        sentences.append(opening + _runners_up(losses, metric))
    if small := [row["condition"] for row in rows if _is_small(row)]:
        sentences.append(
            f"Training without {listed(small, 'or')} moves EM by less than {_SMALL:.0f} points."
        )
    return [*sentences, *_gains(rows, metric, "Training without")]


def _marked(rows: Sequence[ResultRow], metric: Measure) -> list[ResultRow]:
    marked = [row for row in rows if row[f"{metric.key}_significant"]]
    return sorted(marked, key=lambda row: row[f"{metric.key}_delta"])


def _losses(rows: Sequence[ResultRow], metric: Measure) -> list[ResultRow]:
    """The largest first."""
    return [row for row in _marked(rows, metric) if row[f"{metric.key}_delta"] < 0]


def _is_small(row: ResultRow) -> bool:
    return -_SMALL < row["em_delta_low"] <= row["em_delta_high"] < _SMALL


def _size(row: ResultRow, metric: Measure, noun: str = "delta") -> str:
    value, *ends = (abs(row[f"{metric.key}_{noun}{end}"]) for end in ("", "_low", "_high"))
    low, high = (number(end, metric.digits) for end in sorted(ends))
    amount = f"{number(value, metric.digits)} {metric.unit} of {metric.name}"
    return f"{amount} (95% interval {low} to {high})"


def _explained(zone: str) -> str:
    return f"{zone} ({ZONE_MEANINGS[zone]})" if zone in ZONE_MEANINGS else zone


def _runners_up(losses: Sequence[ResultRow], metric: Measure, name: str = "condition") -> str:
    named = [
        f"{row[name]} ({number(-row[f'{metric.key}_delta'], metric.digits)})"
        for row in losses[1 : 1 + _MOST_NAMED]
    ]
    return f" Next {'come' if len(named) > 1 else 'comes'} {listed(named)}." if named else ""


def _rows(analysed: Analysed, spreads: Sequence[Spread]) -> list[ResultRow]:
    return [analysed.rows[row] for spread in spreads for row in spread.rows.values()]


def _single_zones_first(losses: list[ResultRow]) -> list[ResultRow]:
    """Hiding everything costs most, which is no news."""
    return [row for row in losses if row["parts"][0].zone not in _UNIONS] or losses


def _whole(analysed: Analysed, metric: Measure) -> Iterator[str]:
    whole = analysed.layout.whole
    for top_k in sorted({top_k for _, top_k in whole}):
        rows = [analysed.rows[row] for place, row in whole.items() if place[1] == top_k]
        if losses := _single_zones_first(_losses(rows, metric)):
            zone = losses[0]["zone"]
            what = f"just the {top_k} highest scores of {zone}" if top_k else _explained(zone)
            opening = f"Hiding {what} in every layer costs {_size(losses[0], metric)}."
            yield opening + _runners_up(losses, metric, "zone")


def _layers(analysed: Analysed, metric: Measure) -> Iterator[str]:
    for spread in analysed.layout.of_kind("layers"):
        losses = _single_zones_first(_losses(_rows(analysed, [spread]), metric))
        if not losses:
            continue
        worst, detail = losses[0], f" ({spread.detail})" * bool(spread.detail)
        (part,) = worst["parts"]
        zone = part.zone.name if analysed.layout.whole else _explained(part.zone.name)
        single = "" if part.zone in _UNIONS else " for a single zone"
        yield (
            f"Layer by layer{detail}, the largest loss{single} is from hiding {zone} in layer "
            f"{part.layers[0]}: {_size(worst, metric)}."
        )
        layers: dict[str, list[int]] = {}
        for (part,) in (row["parts"] for row in losses):
            layers.setdefault(part.zone.name, []).extend(part.layers)
        if len(losses) > 1:
            needs = [f"{zone} in {numbered('layer', each)}" for zone, each in layers.items()]
            yield f"The loss is clear for {'; '.join(needs)}."


def _small(analysed: Analysed) -> Iterator[str]:
    """An interval that lies close around zero is a finding too."""
    for spread in analysed.layout.of_kind("layers"):
        rows = _rows(analysed, [spread])
        zones = dict.fromkeys(row["zone"] for row in rows)
        small = [zone for zone in zones if all(_is_small(r) for r in rows if r["zone"] == zone)]
        every_layer = len(rows) == len(zones) * analysed.group.header.model.layers
        if small and every_layer and not spread.detail:
            either = listed(small, "or")
            yield f"Hiding {either} in any one layer moves EM by less than {_SMALL:.0f} points."


def _heads(analysed: Analysed, metric: Measure) -> Iterator[str]:
    families = {
        "Switching one head off": analysed.layout.of_kind("each_head"),
        "Hiding a zone in one head": analysed.layout.of_kind("grid"),
        "Hiding a zone in one head index across layers": analysed.layout.of_kind("heads"),
        "Hiding one ranked score per head": analysed.layout.of_kind("ranks"),
    }
    for what, spreads in families.items():
        rows = _rows(analysed, spreads)
        if losses := _losses(rows, metric):
            worst = _single_zones_first(losses)[0]
            largest = "largest" if worst is losses[0] else "largest for a single zone"
            yield (
                f"{what} brings a clear loss in {len(losses)} of {counted(len(rows), 'case')}. "
                f"The {largest} is “{worst['condition']}”: {_size(worst, metric)}."
            )


def _others(analysed: Analysed, metric: Measure) -> Iterator[str]:
    if losses := _losses([analysed.rows[row] for row in analysed.layout.others], metric):
        opening = f"“{losses[0]['condition']}” costs {_size(losses[0], metric)}."
        yield opening + _runners_up(losses, metric)


def _gains(rows: Sequence[ResultRow], metric: Measure, verb: str = "Hiding") -> Iterator[str]:
    if gains := [row for row in _marked(rows, metric) if row[f"{metric.key}_delta"] > 0]:
        most = f", the most of {len(gains)} clear gains" * (len(gains) > 1)
        yield f"{verb} “{gains[-1]['condition']}” helps, by {_size(gains[-1], metric)}{most}."


def _joint(analysed: Analysed, metric: Measure) -> Iterator[str]:
    key = f"{metric.key}_interaction"
    rows = analysed.interactions.to_dict("records")
    # Above zero says little: an answer that one part breaks cannot be broken again by the next.
    if marked := [row for row in rows if row[f"{metric.key}_significant"] and row[key] < 0]:
        row = min(marked, key=lambda row: row[key])
        yield (
            f"The parts of “{row['condition']}” cover for each other: hidden together, they cost "
            f"{_size(row, metric, 'interaction')} more than the sum of their own losses."
        )
