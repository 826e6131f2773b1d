import numpy as np
import pandas as pd
import pytest

from mrcjax.analysis import contrast, controls, interactions, results
from mrcjax.errors import InputError
from tests.analysis.simulation import World, beats_its_control
from tests.analysis.synthetic import usual_rate, write_synthetic

CONTROLS = {"controls": True}


def harmless_controls(condition):
    return 0 if condition.control else usual_rate(condition)


def test_a_contrast_with_the_baseline_is_the_conditions_own_delta(tmp_path):
    run = write_synthetic(tmp_path, "zones")
    found, row = contrast(run, "baseline", "p2q").iloc[0], results(run).iloc[3]
    for metric in ("em", "f1", "gold_logprob"):
        for end in ("", "_low", "_high"):
            assert found[f"{metric}_difference{end}"] == pytest.approx(row[f"{metric}_delta{end}"])
        assert found[f"{metric}_p"] == pytest.approx(row[f"{metric}_p"])


def test_a_contrast_is_second_minus_first_on_the_questions_of_both(tmp_path):
    em = np.ones((3, 40))
    em[1, :12], em[2, 8:24], em[2, :8] = 0, 0, np.nan
    row = contrast(write_synthetic(tmp_path, ["q2", "p2"], 40, em=em), "q2", "p2").iloc[0]
    figures = row[["n", "em_first_delta", "em_second_delta", "em_difference"]]
    assert figures.tolist() == [32, -12.5, -50, -37.5]


@pytest.mark.parametrize(("second", "fault"), [("p2qq", "Did you mean 'p2q'"), ("p2", "twice")])
def test_a_contrast_needs_two_known_names(tmp_path, second, fault):
    with pytest.raises(InputError, match=fault):
        contrast(write_synthetic(tmp_path, "zones", 8), "p2", second)


def test_a_condition_is_set_against_its_control(tmp_path):
    sweep = [{"zone": zone, "heads": [0]} for zone in ("p2q", "q2p")]
    run = write_synthetic(tmp_path, sweep, 200, options=CONTROLS, rate=harmless_controls)
    table = controls(run)
    assert table.iloc[0, :4].tolist() == ["p2q head 0", "p2q head 0 (random heads)", "heads", 200]
    assert table["f1_significant"].tolist() == [True, False]
    np.testing.assert_allclose(table["f1_difference"], results(run)["f1_delta"][1:3])
    np.testing.assert_allclose(table["f1_delta"], table["f1_difference"])


def test_runs_without_controls_are_told_how_to_get_them(tmp_path):
    with pytest.raises(InputError, match="--controls"):
        controls(write_synthetic(tmp_path, "zones", 8))


def test_controls_do_not_enlarge_the_family_of_the_other_tests(tmp_path):
    em = np.ones((3, 200))
    em[1, :20:4] = 0
    row = results(
        write_synthetic(tmp_path, [{"zone": "p2", "heads": [0]}], 200, em=em, options=CONTROLS)
    ).iloc[1]
    assert 0.025 < row["em_p"] < 0.05 and row["em_significant"]


def test_a_control_is_no_part_of_an_interaction(tmp_path):
    parts = [{"zone": zone, "heads": [0]} for zone in ("p2q", "p2")]
    sweep = [*parts, {"parts": parts}]
    run = write_synthetic(tmp_path, sweep, options=CONTROLS, rate=harmless_controls)
    expected = pd.Series([results(run)["em_delta"][1:3].sum()], name="em_sum")
    pd.testing.assert_series_equal(interactions(run)["em_sum"], expected)


@pytest.mark.parametrize("metric", ["em", "f1", "gold_logprob"])
def test_with_no_true_difference_a_condition_seldom_beats_its_control(metric):
    beats, _ = beats_its_control(World(200, 0.15, metric=metric), 1000)
    assert 0 < beats <= 0.05
