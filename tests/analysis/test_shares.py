import numpy as np
import pandas as pd
import pytest

from mrcjax import analysis
from mrcjax.analysis.results import corrected_together
from tests.analysis import synthetic

PATCHES = [{"name": str(at), "zone": "p2q", "op": "patch"} for at in range(400)]


def shares(folder, effect, changes):
    logprobs = -20 + np.vstack([np.zeros_like(effect), effect, changes])
    patches, columns = PATCHES[: len(changes)], {"gold_logprob": logprobs}
    run = synthetic.write_synthetic(folder, patches, len(effect), columns=columns, pieces=1)
    return analysis.results(run)[2:]


def test_a_shares_interval_covers_the_true_one_with_clustered_questions(tmp_path):
    rng = np.random.default_rng(0)
    effect = -3 + rng.normal(0, 2, 30).repeat(4) + rng.normal(size=120)
    noise = rng.normal(size=(400, 30)).repeat(4, 1) + rng.normal(size=(400, 120))
    table = shares(tmp_path, effect, 0.3 * effect + noise)
    covered = ((table.share_low <= 0.3) & (table.share_high >= 0.3)).mean()
    # That is three standard errors of 400 draws either way.
    assert abs(covered - 0.95) < 3 * (0.95 * 0.05 / 400) ** 0.5


def test_an_exact_share_has_no_width_however_the_effect_varies(tmp_path):
    effect = np.random.default_rng(0).normal(-3, 2, 40)
    (row,) = shares(tmp_path, effect, [0.25 * effect]).itertuples()
    assert (row.share_low, row.share, row.share_high) == pytest.approx([0.25] * 3, abs=1e-4)


def test_a_share_of_an_effect_that_may_be_zero_is_unbounded(tmp_path):
    effect = np.tile([1.0, -0.9], 5).repeat(4)
    (row,) = shares(tmp_path, effect, [np.full(40, 0.01)]).itertuples()
    assert (row.share_low, row.share_high) == (-np.inf, np.inf)


def test_the_counterfactual_is_not_corrected_for_the_patches_beside_it():
    names = ["counterfactual", *map(str, range(500))]
    table = pd.DataFrame({"condition": names, "f1_p": [0.001, 0.001, *[0.5] * 499]})
    assert corrected_together(table)["f1_significant"].tolist() == [True, *[False] * 500]
