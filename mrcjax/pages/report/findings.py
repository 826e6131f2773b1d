"""The findings in plain sentences. Each rests on an interval; without one, nothing is said."""

import itertools
import math
from collections.abc import Iterator, Sequence

from mrcjax.pages.actions import HIDING, action_of_parts
from mrcjax.pages.report.against_controls import control_findings
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.differences import Difference
from mrcjax.pages.report.layout import CUMULATIVE, Spread
from mrcjax.pages.report.no_answer import no_answer_findings
from mrcjax.pages.report.open_questions import idle_zones, nothing_clear, what_would_settle
from mrcjax.pages.report.phrases import (
    UNIONS,
    explained,
    is_small,
    losses_of,
    marked,
    rows_in,
    runners_up,
    single_zones_first,
    size_of,
    small_amount,
)
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.report.under_operations import operation_findings
from mrcjax.pages.wording import (
    MEASURES,
    Measure,
    counted,
    listed,
    number,
    numbered,
)
from mrcjax.zones.zones import ZONES

#: Losses as a share of the baseline's score: a failure, a slight one, and the most it may be.
_FAILING, _SLIGHT, _SLIGHT_AT_MOST = 1 / 2, 1 / 20, 1 / 4
#: By kind of spread, what is changed and where.
_FAMILIES = {
    "each_head": ("one head's attention", ""),
    "grid": ("a zone", " in one head"),
    "heads": ("a zone", " in one head index across layers"),
    "ranks": ("one ranked score per head", ""),
}


def findings(analysed: Analysed, metric: Measure = MEASURES[0]) -> list[str]:
    """What matters, then what was not found, and last what would settle it."""
    if not analysed.rows[0]["n"]:
        return ["No question is finished yet."]
    split, tested = list(no_answer_findings(analysed, metric)), analysed.tested
    if not tested:
        return split
    if math.isnan(analysed.rows[0][metric.key]):
        return [f"No question has a {metric.name}: no window holds a gold answer."]
    tellers = whole_zone_findings, _layers, _cumulative, _heads, _others
    found = [e for tell in tellers for e in tell(analysed, metric)] + [*_gains(tested, metric)]
    return [
        *([] if marked(tested, metric) else [nothing_clear(analysed, metric)]),
        *(*split, *found, *idle_zones(analysed, metric)),
        *(*operation_findings(analysed, metric), *control_findings(analysed, metric)),
        *(*_joint(analysed, metric), *what_would_settle(analysed, metric)),
    ]


def difference_findings(difference: Difference, metric: Measure = MEASURES[0]) -> list[str]:
    """In terms of changes, since the lower of two need not be a loss."""
    delta, baseline = f"{metric.key}_delta", difference.baseline
    if math.isnan(baseline[delta]):
        return [f"The runs share no question whose {metric.name} is known."]
    sentences = [f"No difference between the baselines' {metric.name} is clear."]
    if marked([baseline], metric):
        side, second = "higher" if baseline[delta] > 0 else "lower", difference.second.title
        sentences = [f"At the baseline, {second} is {side} by {size_of(baseline, metric)}."]
    rows = [row for row in difference.rows.values() if not math.isnan(row[delta])]
    shared = counted(len(rows), "shared condition")
    if not (clear := marked(rows, metric)):
        return sentences + [f"The two changes differ clearly under none of {shared}."] * bool(rows)
    most = max(clear, key=lambda row: abs(row[delta]))
    ends = [
        f"{number(row[metric.key] - row[delta], metric.digits)} to "
        f"{number(row[metric.key], metric.digits)} in {side.title}"
        for side in (difference.second, difference.first)
        for row in side.rows
        if row["condition"] == most["condition"]
    ]
    return [
        *sentences,
        f"The two changes differ clearly under {len(clear):,} of {shared}, most of all under "
        f"“{most['condition']}”: by {size_of(most, metric)}. On each run's own questions, it goes "
        f"from {' and from '.join(ends)}.",
    ]


def ablation_findings(ablation: Ablation, metric: Measure = MEASURES[0]) -> list[str]:
    rows = [
        {**ablation.differences[each.title], "condition": ablation.label(each)}
        for each in ablation.members
        if each.title in ablation.differences
    ]
    sentences = []
    if losses := losses_of(rows, metric):
        first = losses[0]
        opening = (
            f"Training without {explained(first['condition'])} costs {size_of(first, metric)}."
        )
        sentences.append(opening + runners_up(losses, metric))
    if small := [row["condition"] for row in rows if is_small(row, metric)]:
        sentences.append(
            f"Training without {listed(small, 'or')} moves {metric.name} by less than "
            f"{small_amount(metric)}."
        )
    return [*sentences, *_gains(rows, metric, trained=True)]


def whole_zone_findings(analysed: Analysed, metric: Measure) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("whole")):
        for top_k in sorted({top_k for _, top_k in spread.rows}):
            rows = [analysed.rows[row] for place, row in spread.rows.items() if place[1] == top_k]
            if losses := single_zones_first(losses_of(rows, metric)):
                zone = losses[0]["zone"]
                what = zone if at else explained(zone, analysed.causal)
                what = f"just the {top_k} highest scores of {zone}" if top_k else what
                cost = f"in every layer costs {size_of(losses[0], metric)}."
                yield f"{spread.action.doing(what)} {cost}{runners_up(losses, metric, 'zone')}"
                if not top_k and metric.unit == "points":
                    yield from _most_and_least(analysed, spread, rows, losses[0], metric)


def _most_and_least(
    analysed: Analysed, spread: Spread, rows: list[ResultRow], worst: ResultRow, metric: Measure
) -> Iterator[str]:
    """In the score's own terms. Each word rests on the far end of its interval."""
    key, baseline = metric.key, analysed.rows[0][metric.key]
    verb = "Without" if spread.action == HIDING else "After a change to"
    mildest = max(single_zones_first(rows), key=lambda row: row[f"{key}_delta"])

    def fall(row: ResultRow) -> str:
        return f"{number(row[key] - row[f'{key}_delta'], 1)} to {number(row[key], 1)}"

    if worst[f"{key}_delta_high"] < -baseline * _FAILING:
        sentence = f"{verb} {worst['zone']} the model fails: {metric.name} goes from {fall(worst)}."
        if mildest[f"{key}_delta_low"] > worst[f"{key}_delta_high"]:
            is_slight = mildest[f"{key}_delta"] > -baseline * _SLIGHT
            is_slight &= mildest[f"{key}_delta_low"] > -baseline * _SLIGHT_AT_MOST
            how = "hardly suffers" if is_slight else "suffers least"
            sentence += f" {verb} {mildest['zone']} it {how}: from {fall(mildest)}."
        yield sentence


def _layers(analysed: Analysed, metric: Measure) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("layers", "windows")):
        losses = single_zones_first(losses_of(rows_in(analysed, [spread]), metric))
        if not losses:
            continue
        worst, scope = losses[0], f" ({spread.scope})" * bool(spread.scope)
        (part,) = worst["parts"]
        is_explained = at or analysed.layout.of_kind("whole")
        zone = (
            _named(part.zone.name) if is_explained else explained(part.zone.name, analysed.causal)
        )
        has_union = any(ZONES.get(str(name)) in UNIONS for name, _ in spread.rows)
        single = " for a single zone" * (has_union and part.zone not in UNIONS)
        step = "Layer by layer" if spread.width == 1 else f"With {spread.width} layers at a time"
        sentence = (
            f"{step}{scope}, the largest loss{single} is from {spread.action.of(zone)} in "
            f"{numbered('layer', part.indices(0))}: {size_of(worst, metric)}."
        )
        if len(losses) > 1:
            clear = "The loss is clear" if spread.width == 1 else "Windows with a clear loss start"
            sentence += f" {clear} for {_by_zone(losses)}."
        yield sentence


def _by_zone(rows: Sequence[ResultRow], with_counts: bool = False) -> str:
    """`p2 in layers 0–2; q2 in layer 4`."""
    layers: dict[str, list[int]] = {}
    for (part,) in (row["parts"] for row in rows):
        layers.setdefault(part.zone.name, []).append(part.indices(0)[0])
    heads = {zone: f"{counted(len(e), 'head')} of " * with_counts for zone, e in layers.items()}
    places = (f"{_named(z)} in {heads[z]}{numbered('layer', {*e})}" for z, e in layers.items())
    return "; ".join(places)


def _named(zone: str) -> str:
    """Within a sentence, `all` would not be read as a name."""
    return "all zones together" if zone == "all" else zone


def _cumulative(analysed: Analysed, metric: Measure) -> Iterator[str]:
    """Where a zone's loss sets in, coming from either end."""
    for spread in analysed.layout.of_kind(*CUMULATIVE):
        lines: dict[str | int, list[ResultRow]] = {}
        for place in sorted(spread.rows, key=lambda at: at[1], reverse=spread.kind == "onwards"):
            lines.setdefault(place[0], []).append(analysed.rows[spread.rows[place]])
        onsets = []
        for zone, line in lines.items():
            clear = list(itertools.takewhile(lambda row: losses_of([row], metric), reversed(line)))
            if clear:
                layers = clear[-1]["parts"][0].indices(0)
                onsets.append(
                    f"{zone} with {numbered('layer', layers) if layers else 'all layers'}"
                )
        if onsets:
            end = "first layer up" if spread.kind == "up_to" else "last layer down"
            scope = f" ({spread.scope})" * bool(spread.scope)
            yield (
                f"{spread.action.doing('a zone')} in ever more layers from the {end}{scope}, "
                f"the loss becomes clear and stays so for {'; '.join(onsets)}."
            )


def _heads(analysed: Analysed, metric: Measure) -> Iterator[str]:
    families: dict[str, list[Spread]] = {}
    for spread in (each for kind in _FAMILIES for each in analysed.layout.of_kind(kind)):
        what, where = _FAMILIES[spread.kind]
        doing = spread.action.doing(what) + where
        if spread.kind == "each_head" and spread.action == HIDING:
            doing = "Switching one head off"
        doing += f", {spread.width} layers at a time," * (spread.width > 1)
        families.setdefault(doing, []).append(spread)
    for doing, spreads in families.items():
        rows = rows_in(analysed, spreads)
        if losses := losses_of(rows, metric):
            worst, *_ = single = single_zones_first(losses)
            largest = "largest" if worst is losses[0] else "largest for a single zone"
            yield (
                f"{doing} brings a clear loss in {len(losses)} of {counted(len(rows), 'case')}. "
                f"The {largest} is “{worst['condition']}”: {size_of(worst, metric)}."
                + runners_up(single, metric)
            )
            if spreads[0].kind == "grid" and len(losses) > 1:
                yield f"Those clear losses are from {_by_zone(losses, with_counts=True)}."


def _others(analysed: Analysed, metric: Measure) -> Iterator[str]:
    if losses := losses_of([analysed.rows[row] for row in analysed.layout.others], metric):
        opening = f"“{losses[0]['condition']}” costs {size_of(losses[0], metric)}."
        yield opening + runners_up(losses, metric)


def _gains(rows: Sequence[ResultRow], metric: Measure, trained: bool = False) -> Iterator[str]:
    if gains := [row for row in marked(rows, metric) if row[f"{metric.key}_delta"] > 0]:
        most = f", the most of {len(gains)} clear gains" * (len(gains) > 1)
        best, name = gains[-1], f"“{gains[-1]['condition']}”"
        if trained:
            name = f"Training without {name}"
        # Any other operation is part of the name.
        elif action_of_parts(best["parts"]) == HIDING:
            name = HIDING.doing(name)
        yield f"{name} helps, by {size_of(best, metric)}{most}."


def _joint(analysed: Analysed, metric: Measure) -> Iterator[str]:
    key = f"{metric.key}_interaction"
    rows = analysed.interactions.to_dict("records")
    # Above zero says little: an answer that one part breaks cannot be broken again by the next.
    if clear := [row for row in rows if row[f"{metric.key}_significant"] and row[key] < 0]:
        row = min(clear, key=lambda row: row[key])
        yield (
            f"The parts of “{row['condition']}” cover for each other: together, they cost "
            f"{size_of(row, metric, 'interaction')} more than the sum of their own losses."
        )
