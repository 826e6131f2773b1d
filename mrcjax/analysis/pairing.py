"""Which questions of two groups of runs are the same question."""

import logging
import re

import pandas as pd

from mrcjax.analysis.groups import RunGroup
from mrcjax.errors import InputError

_log = logging.getLogger(__name__)
#: A hash, a UUID or a long name. Unrelated files share `7`, `q7` and `question-7`, but not these.
_DISTINCTIVE = re.compile(r"[1-9][0-9A-Za-z]{9}|^\D{10,}$")
_MOST_STEMS = 3


def same_questions(one: RunGroup, other: RunGroup, trust_ids: bool) -> pd.Index:
    """The shared ids that stand for the same question in both, or for its translation."""
    ids = one.ids.intersection(other.ids)
    both = f"{one.name} and {other.name}"
    if ids.empty:
        raise InputError(f"{both} share no question id, so they cannot be paired.")
    if trust_ids or _are_names(ids):
        return ids
    first, second = (
        side.examples(["id", "question", "passage", "answers"]).set_index("id").loc[ids]
        for side in (one, other)
    )
    question, passage = (
        first[text].str.casefold() == second[text].str.casefold()
        for text in ("question", "passage")
    )
    answer = first["answers"].map(set).combine(second["answers"].map(set), _overlap)
    # One file may be the other with its questions reworded, or with its passages added to.
    if (question & passage | (question | passage) & answer).all():
        return ids
    same = ids[question & passage]
    stray = ids.difference(same, sort=False)[0]
    cause = (
        f"ids such as {stray!r} only number the rows, and stand for other questions in each: "
        f"{first['question'][stray]!r} and {second['question'][stray]!r}, with their passages. "
        "If one file translates the other, pass trust_ids=True."
    )
    if same.empty:
        raise InputError(f"{both} cannot be paired: {cause}")
    _log.warning("%d of %d shared ids are left out: %s", len(ids) - len(same), len(ids), cause)
    return same


def _are_names(ids: pd.Index) -> bool:
    """Ids that number rows differ in little but their digits."""
    has_many_stems = ids.str.replace(r"\d+", "", regex=True).nunique() > _MOST_STEMS
    return has_many_stems or sum(bool(_DISTINCTIVE.search(each)) for each in ids) > len(ids) / 2


def _overlap(one: set[str], other: set[str]) -> bool:
    return not one.isdisjoint(other)
