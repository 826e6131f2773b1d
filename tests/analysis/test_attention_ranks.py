import numpy as np
import pytest
from scipy import stats

from mrcjax.analysis import attention_correlations, results
from mrcjax.analysis.intervals import mean_share
from mrcjax.errors import InputError
from tests.analysis.synthetic import as_format_1, write_synthetic


def shares(conditions, examples=120):
    found = (
        np.random.default_rng(0).random((conditions, examples)) ** np.arange(conditions)[:, None]
    )
    found[0] = np.nan
    return {"attention": found}


def test_attention_is_a_mean_with_the_t_interval_of_the_passages_means(tmp_path):
    columns = shares(6)
    table = results(write_synthetic(tmp_path, "zones", columns=columns))
    means = columns["attention"][2].reshape(-1, 4).mean(1)
    expected = means.mean(), *stats.ttest_1samp(means, 0).confidence_interval()
    found = table[["attention", "attention_low", "attention_high"]]
    np.testing.assert_allclose(found.iloc[2], expected, rtol=1e-5)
    assert found.iloc[0].isna().all() and table["attention_n"].tolist() == [0] + [120] * 5


def test_drawn_pairs_are_weighted_so_that_the_interval_holds_the_true_share():
    rng = np.random.default_rng(0)
    values = (rng.random((1, 400, 100)).repeat(4, -1) + rng.random((1, 400, 400))) / 2
    chance = 0.1 + values / 2
    drawn = rng.random(values.shape) < chance
    mean, low, high = mean_share(
        np.where(drawn, values, np.nan), chance * drawn, np.arange(400) // 4
    )
    assert mean.mean() == pytest.approx(0.5, abs=0.005)
    assert 0.92 < np.mean((low < 0.5) & (high > 0.5)) < 0.98


def test_the_correlation_is_spearmans_for_each_operation_without_controls(tmp_path):
    options = {"op": "hide,scale_scores", "factor": 2, "controls": True}
    run = write_synthetic(tmp_path, "heads", options=options, columns=shares(41))
    table, found = results(run), attention_correlations(run, "em")
    assert found[["op", "conditions"]].to_numpy().tolist() == [["hide", 10], ["scale_scores", 10]]
    for rows, correlation in zip((table[1:11], table[11:21]), found["correlation"], strict=True):
        expected = stats.spearmanr(rows["attention"], -rows["em_delta"].round(6)).statistic
        assert correlation == pytest.approx(expected)


def test_a_run_of_format_1_has_no_attention_and_says_so(tmp_path):
    run = as_format_1(write_synthetic(tmp_path, "zones", columns=shares(6)))
    assert results(run)["attention"].isna().all()
    with pytest.raises(InputError, match="format 1"):
        attention_correlations(run)
