"""An example that lacks a condition's span is not counted for that condition."""

import numpy as np
import pandas as pd
import pytest

from mrcjax.analysis import compare, interactions, results, slices
from tests.analysis.synthetic import made_up_examples, write_synthetic

SPAN = {"name": "span", "zone": {"rows": ["question"], "cols": ["distractor"]}}
FIGURES = ["n", "em", "em_delta", "em_delta_low", "em_delta_high", "em_p", "f1", "f1_delta"]


def answers(conditions, seed=0):
    """The last condition counts on the first 60 examples alone."""
    em = (np.random.default_rng(seed).random((conditions, 120)) < 0.7) * 1.0
    em[-1, 60:] = np.nan
    return em


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize("seeds", [1, 2])
def test_its_figures_are_those_of_a_run_on_the_other_examples_alone(tmp_path, seeds, estimated):
    probability = np.ones((2, 120))
    probability[1, :60] = np.arange(60) % 2 / 2 if estimated else 1
    for seed in range(seeds):
        for count in (60, 120):
            given = {"em": answers(2, seed)[:, :count], "probability": probability[:, :count]}
            write_synthetic(tmp_path / f"{count}/{seed}", [SPAN], count, seed=seed, **given)
    found, expected = (results(tmp_path / count)[FIGURES] for count in ("120", "60"))
    pd.testing.assert_series_equal(found.iloc[1], expected.iloc[1])
    assert found["n"].tolist() == [120, 60]


def test_a_condition_that_no_example_counts_for_has_no_figure_and_is_no_test(tmp_path):
    em = answers(2)
    em[1] = np.nan
    row = results(write_synthetic(tmp_path, [SPAN], em=em)).iloc[1]
    assert (row["n"], row["seeds"], row["em_significant"]) == (0, 0, False)
    assert row[FIGURES[1:]].isna().all()


def test_slices_comparisons_and_interactions_count_the_same_examples(tmp_path):
    em = answers(4)
    em[2, 60:] = np.nan
    sweep = ["p2", SPAN, {"parts": ["p2", {"zone": SPAN["zone"]}]}]
    run = write_synthetic(tmp_path / "one", sweep, em=em)
    other = write_synthetic(tmp_path / "other", sweep, em=em * 0, model="other")
    sliced = slices(run, lambda example: example.year < 1980).query("condition == 'span'")
    assert sliced["n"].tolist() == [0, 60]
    row = compare(other, run).iloc[2]
    assert row["n"] == 60 and row["em_difference"] == pytest.approx(
        100 * (em[2] - em[0])[:60].mean()
    )
    row = interactions(run).iloc[0]
    expected = 100 * (em[3] - em[2] - em[1] + em[0])[:60].mean()
    assert row["n"] == 60 and row["em_interaction"] == pytest.approx(expected)


@pytest.mark.parametrize(("fingerprint", "groups"), [("a", 1), ("b", 2)])
def test_conditions_are_pooled_only_if_their_spans_lie_alike(tmp_path, fingerprint, groups):
    for seed, each in enumerate(["a", fingerprint]):
        write_synthetic(tmp_path / str(seed), [SPAN], 8, seed=seed, spans={"distractor": each})
    assert results(tmp_path)["group"].nunique() == groups


@pytest.mark.parametrize(("dataset", "rows"), [("made-up", 1), ("translated", 2)])
def test_other_ranges_are_compared_only_if_they_belong_to_other_data(tmp_path, dataset, rows):
    examples = made_up_examples(8)
    one = write_synthetic(tmp_path / "a", [SPAN], examples, spans={"distractor": "a"})
    other = write_synthetic(
        tmp_path / "b", [SPAN], examples, spans={"distractor": "b"}, dataset=dataset
    )
    assert len(compare(one, other)) == rows
