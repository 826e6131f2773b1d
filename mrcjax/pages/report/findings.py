"""The findings in plain sentences. Each rests on an interval; without one, nothing is said."""

import itertools
from collections.abc import Iterator, Sequence

from mrcjax.pages.actions import HIDING, action_of_parts
from mrcjax.pages.report.against_controls import control_findings
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.layout import CUMULATIVE, Spread
from mrcjax.pages.report.no_answer import no_answer_findings
from mrcjax.pages.report.phrases import (
    SMALL,
    UNIONS,
    explained,
    is_small,
    losses_of,
    marked,
    rows_in,
    runners_up,
    single_zones_first,
    size_of,
)
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.report.under_operations import operation_findings
from mrcjax.pages.wording import (
    MEASURES,
    Measure,
    counted,
    listed,
    numbered,
)
from mrcjax.zones.zones import ZONES

#: By kind of spread, what is changed and where.
_FAMILIES = {
    "each_head": ("one head's attention", ""),
    "grid": ("a zone", " in one head"),
    "heads": ("a zone", " in one head index across layers"),
    "ranks": ("one ranked score per head", ""),
}


def findings(analysed: Analysed) -> list[str]:
    """In EM, or in the first metric that shows anything."""
    split, tested = list(no_answer_findings(analysed)), analysed.tested
    if not tested:
        return split
    metric = next((each for each in MEASURES if marked(tested, each)), None)
    checks = [
        *operation_findings(analysed, metric or MEASURES[0]),
        *control_findings(analysed, metric or MEASURES[0]),
    ]
    if metric is None:
        size = counted(analysed.rows[0]["n"], "question")
        size = f"the {size} taken together" if split else size
        chance = f"On {size}, no condition's effect stands out from chance."
        return [chance, *split, *_small(analysed), *checks]
    sentences = []
    if metric is not MEASURES[0]:
        opening = "Over all questions, no" if split else "No"
        sentences.append(f"{opening} change in EM is clear, but {metric.name} shows some.")
    sentences += [*_whole(analysed, metric), *_layers(analysed, metric)]
    sentences += [*_cumulative(analysed, metric), *_small(analysed)]
    sentences += [*_heads(analysed, metric), *_others(analysed, metric), *_gains(tested, metric)]
    return [*split, *sentences, *checks, *_joint(analysed, metric)]


def ablation_findings(ablation: Ablation) -> list[str]:
    metric = MEASURES[0]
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
    if small := [row["condition"] for row in rows if is_small(row)]:
        sentences.append(
            f"Training without {listed(small, 'or')} moves EM by less than {SMALL:.0f} points."
        )
    return [*sentences, *_gains(rows, metric, trained=True)]


def _whole(analysed: Analysed, metric: Measure) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("whole")):
        for top_k in sorted({top_k for _, top_k in spread.rows}):
            rows = [analysed.rows[row] for place, row in spread.rows.items() if place[1] == top_k]
            if losses := single_zones_first(losses_of(rows, metric)):
                zone = losses[0]["zone"]
                what = zone if at else explained(zone, analysed.causal)
                what = f"just the {top_k} highest scores of {zone}" if top_k else what
                cost = f"in every layer costs {size_of(losses[0], metric)}."
                yield f"{spread.action.doing(what)} {cost}{runners_up(losses, metric, 'zone')}"


def _layers(analysed: Analysed, metric: Measure) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("layers", "windows")):
        losses = single_zones_first(losses_of(rows_in(analysed, [spread]), metric))
        if not losses:
            continue
        worst, scope = losses[0], f" ({spread.scope})" * bool(spread.scope)
        (part,) = worst["parts"]
        is_explained = at or analysed.layout.of_kind("whole")
        zone = part.zone.name if is_explained else explained(part.zone.name, analysed.causal)
        has_union = any(ZONES.get(str(name)) in UNIONS for name, _ in spread.rows)
        single = " for a single zone" * (has_union and part.zone not in UNIONS)
        step = "Layer by layer" if spread.width == 1 else f"With {spread.width} layers at a time"
        sentence = (
            f"{step}{scope}, the largest loss{single} is from {spread.action.of(zone)} in "
            f"{numbered('layer', part.indices(0))}: {size_of(worst, metric)}."
        )
        layers: dict[str, list[int]] = {}
        for (part,) in (row["parts"] for row in losses):
            layers.setdefault(part.zone.name, []).append(part.indices(0)[0])
        if len(losses) > 1:
            needs = [f"{zone} in {numbered('layer', each)}" for zone, each in layers.items()]
            clear = "The loss is clear" if spread.width == 1 else "Windows with a clear loss start"
            sentence += f" {clear} for {'; '.join(needs)}."
        yield sentence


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


def _small(analysed: Analysed) -> Iterator[str]:
    """An interval that lies close around zero is a finding too."""
    for spread in analysed.layout.of_kind("layers"):
        rows = rows_in(analysed, [spread])
        zones = dict.fromkeys(row["zone"] for row in rows)
        small = [zone for zone in zones if all(is_small(r) for r in rows if r["zone"] == zone)]
        every_layer = len(rows) == len(zones) * analysed.group.header.model.layers
        if small and every_layer and not spread.scope:
            doing = spread.action.doing(listed(small, "or"))
            yield f"{doing} in any one layer moves EM by less than {SMALL:.0f} points."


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
            worst = single_zones_first(losses)[0]
            largest = "largest" if worst is losses[0] else "largest for a single zone"
            yield (
                f"{doing} brings a clear loss in {len(losses)} of {counted(len(rows), 'case')}. "
                f"The {largest} is “{worst['condition']}”: {size_of(worst, metric)}."
            )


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
