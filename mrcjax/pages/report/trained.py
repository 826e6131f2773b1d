"""Models trained with a zone hidden, each set against the same model trained with none."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from mrcjax.analysis.contrasts import differences
from mrcjax.analysis.results import corrected_together
from mrcjax.pages.report import published
from mrcjax.pages.report.analysed import Analysed, ResultRow


@dataclasses.dataclass(frozen=True)
class Ablation:
    """One model and dataset under several train-time masks."""

    title: str
    #: The one trained with nothing hidden comes first, where there is one.
    members: list[Analysed]
    #: By a member's title, its difference from that one.
    differences: dict[str, ResultRow]


def ablations(analysed: Sequence[Analysed]) -> list[Ablation]:
    groups: dict[tuple[str, str], list[Analysed]] = {}
    for each in analysed:
        labels = each.group.labels
        groups.setdefault((labels["model"], labels["dataset"]), []).append(each)
    return [
        _ablation(sorted(members, key=_paper_order))
        for members in groups.values()
        if any(each.group.labels["mask"] != "none" for each in members)
    ]


def _paper_order(member: Analysed) -> int:
    masks, mask = list(published.TRAINED["squad"]), member.group.labels["mask"]
    return masks.index(mask) if mask in masks else len(masks)


def _ablation(members: list[Analysed]) -> Ablation:
    plain = members[0]
    title = plain.title.partition(", trained without")[0]
    masked = [
        each
        for each in members
        if plain.group.labels["mask"] == "none" != each.group.labels["mask"]
        and not plain.ids.intersection(each.ids).empty
    ]
    if not masked:
        return Ablation(title, members, {})
    found = [differences([plain.baseline, each.baseline], [plain.ids, each.ids]) for each in masked]
    table = corrected_together(pd.concat(found))
    rows = table.rename(columns=lambda name: name.replace("_difference", "_delta"))
    titles = [each.title for each in masked]
    return Ablation(title, members, dict(zip(titles, rows.to_dict("records"), strict=True)))
