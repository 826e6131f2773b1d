"""Results for parts of the data: question types, lengths, or any field."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from mrcjax.analysis.groups import RunGroup, Runs, Sample, group_runs
from mrcjax.analysis.question_types import question_types
from mrcjax.analysis.results import corrected_together, group_results
from mrcjax.errors import InputError, unknown
from mrcjax.values import Positive, checks_arguments

Subsets = Mapping[Any, Int[np.ndarray, " chosen"]]

_LENGTHS = {
    "length": "passage",
    "passage_length": "passage",
    "question_length": "question",
    "answer_length": "answers",
}
#: A numeric field with more values than this is cut into ranges.
_MOST_NUMBERS = 12
_MOST_SLICES = 1000


@checks_arguments
def slices(
    runs: Runs, by: str = "question_type", *, bins: Positive[int] = 4, substring: bool = False
) -> pd.DataFrame:
    """`results` for each part of the data, named in the column `slice`.

    `by` is `question_type`, `length` (the passage's, in characters), `question_length`,
    `answer_length`, or a field of the data. Lengths and many-valued numbers are cut into `bins`
    ranges of about equal size. `substring` picks the paper's rule for question types.
    Significance is corrected over all slices of a group of runs together.
    """
    tables = []
    for group in group_runs(runs):
        typed = by == "question_type"
        subsets = type_subsets(group, substring) if typed else _field_subsets(group, by, bins)
        tables.append(sliced_results(group, group.sample(), subsets))
    return pd.concat(tables, ignore_index=True)


def sliced_results(group: RunGroup, sample: Sample, subsets: Subsets) -> pd.DataFrame:
    tables = [group_results(group, sample.of_examples(chosen)) for chosen in subsets.values()]
    for table, name in zip(tables, subsets, strict=True):
        table.insert(0, "slice", name)
    return corrected_together(pd.concat(tables, ignore_index=True))


def type_subsets(group: RunGroup, substring: bool = False) -> Subsets:
    """The examples of each type that occurs, and as `other` those with no question word."""
    questions = group.examples(["id", "question"])["question"]
    types = question_types(questions, group.language, substring=substring)
    types["other"] = ~types.any(axis=1)
    return {name: np.flatnonzero(types[name]) for name in types if types[name].any()}


def _field_subsets(group: RunGroup, by: str, bins: int) -> Subsets:
    examples = group.examples()
    if by in examples and by != "answers":
        values = examples[by]
    elif by in _LENGTHS:
        values = examples[_LENGTHS[by]].map(_length)
    else:
        fields = [name for name in examples if name != "answers"]
        raise unknown("thing to slice by", by, ["question_type", *_LENGTHS, *fields])
    numeric = pd.api.types.is_numeric_dtype(values)
    if numeric and values.nunique() > (_MOST_NUMBERS if by in examples else bins):
        subsets = _ranges(values, bins)
    elif values.nunique() > _MOST_SLICES:
        raise InputError(f"{by!r} has {values.nunique()} values: too many to slice by.")
    else:
        subsets = dict(values.groupby(values).indices)
    if values.isna().any():
        subsets["(missing)"] = np.flatnonzero(values.isna())
    return subsets


def _length(value: Any) -> int:
    """Of a text, or of the first of some answers."""
    return len(value if isinstance(value, str) else next(iter(value), ""))


def _ranges(values: pd.Series, bins: int) -> dict[Any, Int[np.ndarray, " chosen"]]:
    cuts = values.quantile(np.arange(1, bins) / bins, interpolation="lower").to_numpy()
    places = np.where(values.isna(), -1, np.searchsorted(cuts, values))
    parts = [np.flatnonzero(places == place) for place in np.unique(places[places >= 0])]
    return {f"{values[part].min():.10g}–{values[part].max():.10g}": part for part in parts}
