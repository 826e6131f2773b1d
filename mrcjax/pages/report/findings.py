"""The findings in plain sentences. Each rests on an interval; without one, nothing is said."""

import itertools
import math
from collections.abc import Iterator, Sequence

from mrcjax.pages.actions import HIDING, action_of_parts
from mrcjax.pages.report.against_controls import control_findings
from mrcjax.pages.report.analysed import Analysed, ResultRow
from mrcjax.pages.report.differences import Difference
from mrcjax.pages.report.head_curve import curve_findings
from mrcjax.pages.report.layout import CUMULATIVE, Spread
from mrcjax.pages.report.no_answer import no_answer_findings
from mrcjax.pages.report.open_questions import (
    answers_nothing,
    idle_zones,
    nothing_clear,
    overstated,
    what_would_settle,
)
from mrcjax.pages.report.patch_shares import share_findings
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
    within_room,
)
from mrcjax.pages.report.trained import Ablation
from mrcjax.pages.report.under_operations import operation_findings
from mrcjax.pages.wording import counted, listed, number, numbered
from mrcjax.store.metrics import GOLD_LOGPROB, Metric
from mrcjax.zones.zones import ZONES

MOST_FINDINGS = 5
#: Losses as a share of the baseline's score: a failure, a slight one, and the most it may be.
_FAILING, _SLIGHT, _SLIGHT_AT_MOST = 1 / 2, 1 / 20, 1 / 4
#: By target, the words for a failure, for the least loss, and for a slight one.
_OUTCOMES = {
    "gold": ("the model fails", "it suffers least", "it hardly suffers"),
    "own": ("little of the answer survives", "more of it survives", "nearly all of it survives"),
}
#: By kind of spread, what is changed and where.
_FAMILIES = {
    "each_head": ("one head's attention", ""),
    "grid": ("a zone", " in one head"),
    "heads": ("a zone", " in one head index across layers"),
    "ranks": ("one ranked score per head", ""),
}


def findings(analysed: Analysed, metric: Metric) -> list[str]:
    """Says what matters, then what was not found, and last what would settle it.

    Each kind of finding has its first sentence before any has a second.
    """
    if not analysed.rows[0]["n"]:
        return ["No question is finished yet."]
    metric = analysed.own(metric) or analysed.lead
    if not analysed.tested:
        return [*answers_nothing(analysed, metric), *no_answer_findings(analysed, metric)]
    if math.isnan(analysed.rows[0][metric.name]):
        cause = ": no window holds a gold answer" if metric == GOLD_LOGPROB else ""
        return [f"No question has a figure for {metric.label}{cause}."]
    of_heads = [_heads] if analysed.searches_heads else []
    tellers = dict.fromkeys(
        [
            answers_nothing,
            nothing_clear,
            share_findings,
            curve_findings,
            *of_heads,
            whole_zone_findings,
            no_answer_findings,
            _layers,
            _cumulative,
            _heads,
            _others,
            _gains_at_decoding,
            control_findings,
            operation_findings,
            _joint,
            overstated,
            idle_zones,
            what_would_settle,
        ]
    )
    told = [
        (turn, place, sentence)
        for place, tell in enumerate(tellers)
        for turn, sentence in enumerate(tell(analysed, metric))
    ]
    chosen = sorted(told)[:MOST_FINDINGS]
    return [sentence for *_, sentence in sorted(chosen, key=lambda each: each[1])]


def difference_findings(difference: Difference, metric: Metric) -> list[str]:
    """Speaks of changes, since the lower of two need not be a loss."""
    shared_metric = difference.first.own(metric) and difference.second.own(metric)
    metric = shared_metric or difference.second.readout.headline
    delta, baseline = f"{metric.name}_delta", difference.baseline
    if math.isnan(baseline[delta]):
        return [f"The runs share no question whose {metric.label} is known."]
    own = [
        number(e.rows[0][metric.name], metric.digits) for e in (difference.second, difference.first)
    ]
    low, high = (number(end, metric.digits, True) for end in within_room(baseline, metric)[1:])
    sentences = [
        f"The baselines' {metric.label} is {own[0]} against {own[1]}. On the "
        f"{counted(baseline['clusters'], 'cluster')} of questions that they share, that difference "
        f"is not significant after correction (95% interval {low} to {high})."
    ]
    if marked([baseline], metric):
        side, second = "higher" if baseline[delta] > 0 else "lower", difference.second.title
        sentences = [f"At the baseline, {second} is {side} by {size_of(baseline, metric)}."]
    rows = [row for row in difference.rows.values() if not math.isnan(row[delta])]
    shared = counted(len(rows), "shared condition")
    if not (clear := marked(rows, metric)):
        if rows:
            sentences.append(f"The two changes differ clearly under none of {shared}.")
        return sentences
    most = max(clear, key=lambda row: abs(row[delta]))
    ends = [
        f"{number(row[metric.name] - row[delta], metric.digits)} to "
        f"{number(row[metric.name], metric.digits)} in {side.title}"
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


def ablation_findings(ablation: Ablation, metric: Metric) -> list[str]:
    metric = ablation.members[0].own(metric) or ablation.members[0].lead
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
            f"Training without {listed(small, 'or')} moves {metric.label} by less than "
            f"{small_amount(metric)}."
        )
    return [*sentences, *_gains(rows, metric, trained=True)]


def whole_zone_findings(analysed: Analysed, metric: Metric) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("whole")):
        for top_k in sorted({top_k for _, top_k in spread.rows}):
            rows = [analysed.rows[row] for place, row in spread.rows.items() if place[1] == top_k]
            if losses := single_zones_first(losses_of(rows, metric)):
                zone = losses[0]["zone"]
                what = zone if at else explained(zone)
                what = f"just the {top_k} highest scores of {zone}" if top_k else what
                cost = f"in every layer costs {size_of(losses[0], metric)}."
                outcome = _most_and_least(analysed, spread, rows, losses[0], metric)
                after = "".join(f" {e}" for e in outcome) if metric.is_share and not top_k else ""
                after = after or runners_up(losses, metric, "zone")
                yield f"{spread.action.doing(what)} {cost}{after}"


def _most_and_least(
    analysed: Analysed, spread: Spread, rows: list[ResultRow], worst: ResultRow, metric: Metric
) -> Iterator[str]:
    """Speaks in the score's own terms. Each word rests on the far end of its interval."""
    key, baseline = metric.name, analysed.rows[0][metric.name]
    verb = "Without" if spread.action == HIDING else "After a change to"
    fails, suffers_least, hardly_suffers = _OUTCOMES[analysed.readout.target]
    mildest = max(single_zones_first(rows), key=lambda row: row[f"{key}_delta"])

    def fall(row: ResultRow) -> str:
        before = row[key] - row[f"{key}_delta"]
        return f"{number(before, 1)} to {number(before + within_room(row, metric)[0], 1)}"

    if worst[f"{key}_delta_high"] < -baseline * _FAILING:
        sentence = f"{verb} {worst['zone']} {fails}: {metric.label} goes from {fall(worst)}."
        if mildest[f"{key}_delta_low"] > worst[f"{key}_delta_high"]:
            is_slight = mildest[f"{key}_delta"] > -baseline * _SLIGHT
            is_slight &= mildest[f"{key}_delta_low"] > -baseline * _SLIGHT_AT_MOST
            how = hardly_suffers if is_slight else suffers_least
            sentence += f" {verb} {mildest['zone']} {how}: from {fall(mildest)}."
        yield sentence


def _layers(analysed: Analysed, metric: Metric) -> Iterator[str]:
    for at, spread in enumerate(analysed.layout.of_kind("layers", "windows")):
        losses = single_zones_first(losses_of(rows_in(analysed, [spread]), metric))
        if not losses:
            continue
        worst = losses[0]
        (part,) = worst["parts"]
        is_explained = at or analysed.layout.of_kind("whole")
        zone = _named(part.zone.name) if is_explained else explained(part.zone.name)
        has_union = any(ZONES.get(str(name)) in UNIONS for name, _ in spread.rows)
        single = " for a single zone" if has_union and part.zone not in UNIONS else ""
        step = "Layer by layer" if spread.width == 1 else f"With {spread.width} layers at a time"
        what = f"{spread.action.of(zone)} in {numbered('layer', part.indices(0))}"
        what = what if worst["condition"] == part.name else f"“{worst['condition']}”"
        sentence = (
            f"{step}{spread.aside}, the largest clear loss{single} is from {what}: "
            f"{size_of(worst, metric)}."
        )
        if len(losses) > 1:
            clear = "The loss is clear" if spread.width == 1 else "Windows with a clear loss start"
            sentence += f" {clear} for {_by_zone(losses)}."
        yield sentence


def _by_zone(rows: Sequence[ResultRow]) -> str:
    """Gives, for example, `p2 in layers 0–2; q2 in layer 4`."""
    layers: dict[str, list[int]] = {}
    for (part,) in (row["parts"] for row in rows):
        layers.setdefault(part.zone.name, []).append(part.indices(0)[0])
    return "; ".join(f"{_named(e)} in {numbered('layer', set(own))}" for e, own in layers.items())


def _named(zone: str) -> str:
    """Within a sentence, `all` would not be read as a name."""
    return "all zones together" if zone == "all" else zone


def _cumulative(analysed: Analysed, metric: Metric) -> Iterator[str]:
    """Says where a zone's loss sets in, coming from either end."""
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
            yield (
                f"{spread.action.doing('a zone')} in ever more layers from the {end}"
                f"{spread.aside}, the loss becomes clear and stays so for {'; '.join(onsets)}."
            )


def _heads(analysed: Analysed, metric: Metric) -> Iterator[str]:
    families: dict[str, list[Spread]] = {}
    for spread in (each for kind in _FAMILIES for each in analysed.layout.of_kind(kind)):
        what, where = _FAMILIES[spread.kind]
        doing = spread.action.doing(what) + where
        if spread.kind == "each_head" and spread.action == HIDING:
            doing = "Switching one head off"
        if spread.width > 1:
            doing += f", {spread.width} layers at a time,"
        families.setdefault(doing, []).append(spread)
    for doing, spreads in families.items():
        rows = rows_in(analysed, spreads)
        if losses := losses_of(rows, metric):
            worst, *_ = single = single_zones_first(losses)
            largest = "largest of them" + ("" if worst is losses[0] else " for a single zone")
            yield (
                f"{doing} brings a clear loss in {len(losses)} of {counted(len(rows), 'case')}. "
                f"The {largest} is “{worst['condition']}”: {size_of(worst, metric)}."
                + runners_up(single, metric)
            )


def _others(analysed: Analysed, metric: Metric) -> Iterator[str]:
    if losses := losses_of([analysed.rows[row] for row in analysed.layout.others], metric):
        opening = f"“{losses[0]['condition']}” costs {size_of(losses[0], metric)}."
        yield opening + runners_up(losses, metric)


def _gains_at_decoding(analysed: Analysed, metric: Metric) -> Iterator[str]:
    return _gains(analysed.tested, metric)


def _gains(rows: Sequence[ResultRow], metric: Metric, trained: bool = False) -> Iterator[str]:
    if gains := [row for row in marked(rows, metric) if row[f"{metric.name}_delta"] > 0]:
        most = f", the most of {len(gains)} clear gains" if len(gains) > 1 else ""
        best, name = gains[-1], f"“{gains[-1]['condition']}”"
        if trained:
            name = f"Training without {name}"
        # Any other operation is part of the name.
        elif action_of_parts(best["parts"]) == HIDING:
            name = HIDING.doing(name)
        yield f"{name} helps, by {size_of(best, metric)}{most}."


def _joint(analysed: Analysed, metric: Metric) -> Iterator[str]:
    key = f"{metric.name}_interaction"
    rows = analysed.interactions.to_dict("records")
    # Above zero says little: an answer that one part breaks cannot be broken again by the next.
    if clear := [row for row in rows if row[f"{metric.name}_significant"] and row[key] < 0]:
        row = min(clear, key=lambda row: row[key])
        yield (
            f"The parts of “{row['condition']}” cover for each other: together, they cost "
            f"{size_of(row, metric, 'interaction')} more than the sum of their own losses."
        )
