import numpy as np
import pandas as pd
import pytest

import mrcjax
from tests import tiny

WINDOWS = mrcjax.Windowing(length=48, step=48)


@pytest.mark.parametrize("family", ["modernbert", "deberta-v2"])
@pytest.mark.slow
def test_a_family_is_trained_screened_pruned_and_explained(tmp_path, sample, family):
    start = tiny.write_model(tmp_path / "start", deviation=0.2, **tiny.FAMILIES[family])
    given = {"limit": 8, "windows": WINDOWS}
    recipe = mrcjax.Recipe(steps=30, batch_size=8, learning_rate=0.01)
    tuned = mrcjax.fine_tune(start, sample, out=tmp_path / "tuned", recipe=recipe, **given)
    losses = pd.read_json(tmp_path / "tuned/metrics.jsonl", lines=True).loss
    assert losses[-5:].mean() < 0.7 * losses[:5].mean()

    run = mrcjax.run_sweep(tuned.name, sample, "grid", budget=0.3, out=tmp_path / "run", **given)
    assert run.answers().probability.nunique() > 3

    pruning = mrcjax.Pruning(max_drop=100, round_share=0.5, random_orders=1)
    pruned = mrcjax.prune_heads(tuned, sample, out=tmp_path / "pruned", pruning=pruning, **given)
    assert pruned.heads

    explained = mrcjax.explain(tuned, "Who sang?", "A lark sang in the old tree by the river.")
    np.testing.assert_allclose(explained.attention.sum(-1), 1, atol=1e-5)
    assert explained.answer in explained.html
