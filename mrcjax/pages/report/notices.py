"""What a reader must know before trusting the figures, for the page and the terminal alike."""

import math
from collections.abc import Iterator, Sequence

from mrcjax.analysis.groups import RunGroup
from mrcjax.analysis.pooling import disputed_names
from mrcjax.errors import printable
from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.report.differences import MOST_IN_ALL_PAIRS, Difference
from mrcjax.pages.report.phrases import some_of
from mrcjax.pages.wording import counted, listed


def notices(
    analysed: Sequence[Analysed],
    compared: Sequence[Difference] = (),
    threshold: float | None = None,
) -> Iterator[tuple[str, str]]:
    """Gives each notice's first words and its text. `threshold` is that of a scoring anew."""

    def which(chosen: Sequence[Analysed]) -> str:
        titles = "; ".join(each.title for each in chosen)
        return "" if len(chosen) == len(analysed) else f" This concerns {titles}."

    for note in dict.fromkeys(note for each in analysed for note in each.group.notes):
        noted = [each for each in analysed if note in each.group.notes]
        yield "Note.", printable(note) + which(noted)
    if threshold is not None:
        yield (
            "Scored anew.",
            f"“No answer” has the threshold {threshold:g} here, whatever the runs had.",
        )
    if estimated := [each for each in analysed if each.estimated]:
        budget = min(each.group.budget for each in estimated)
        yield (
            "These figures are estimates.",
            f"Only a sample of the question × condition pairs was decoded (budget {budget:g}). "
            "The intervals allow for that, and baselines are exact. "
            f"--budget 1 makes all figures exact.{which(estimated)}",
        )
    if unfinished := [each for each in analysed if each.finished < 1]:
        done = math.floor(100 * min(each.finished for each in unfinished))
        yield (
            "Unfinished.",
            f"Only {done}% of the work is done, and each figure rests on the questions finished "
            f"for it. Run the same command again to go on.{which(unfinished)}",
        )
    for each in analysed:
        for spans, count in each.span_counts.items():
            named, size = some_of(spans), counted(each.rows[0]["n"], "question")
            yield (
                "Fewer questions." if count else "Not measured.",
                printable(f"Conditions on {named} rest on {count:,} of {size}: ")
                + f"one that lacks a condition's span is not counted for it.{which([each])}",
            )
        if cramped := _without_room(each):
            yield (
                "Not measured.",
                printable(f"The random control for {some_of(cramped)} has no figures: ")
                + f"no question has as many tokens outside the span as in it.{which([each])}",
            )
    if compared and sum(each.has_sweep for each in analysed) > MOST_IN_ALL_PAIRS:
        yield (
            "Note.",
            "Each run is compared with only the first one like it. Name fewer for all pairs.",
        )
    for difference in (each for each in compared if each.variants):
        pairs = counted(difference.baseline["n"], "pair")
        yield (
            "Variants.",
            f"In {difference.title}, {difference.variants:,} of {pairs} set a variant against "
            "its original.",
        )
    for labels in {str(each.group.labels): each.group.labels for each in analysed}.values():
        if len(groups := [each.group for each in analysed if each.group.labels == labels]) > 1:
            names = "; ".join(group.name for group in groups)
            yield "Not pooled.", printable(f"These differ in {_difference(groups)}: {names}.")


def _without_room(analysed: Analysed) -> list[str]:
    """Finds the conditions that count some questions, while their controls count none."""
    counts = {row["condition"]: row["n"] for row in analysed.rows}
    empty = [row["control_of"] for row in analysed.rows if not row["n"]]
    return [name for name in empty if counts.get(name) and analysed.finished == 1]


def _difference(groups: Sequence[RunGroup]) -> str:
    keys = {key for group in groups for key in group.traits}
    first = groups[0].traits
    differing = sorted(k for k in keys if any(e.traits.get(k) != first.get(k) for e in groups))
    if len({any(key.startswith("training.") for key in each.traits) for each in groups}) > 1:
        differing = [key for key in differing if not key.startswith("training.")]
        differing.append("whether their training is on record")
    if disputed := disputed_names([run for group in groups for run in group.runs]):
        differing.append(f"what {listed([f'“{name}”' for name in disputed])} changed")
    return listed(differing or ["the weights of one seed"])
