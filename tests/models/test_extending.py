"""The architecture page is true: its recipes work with no file of the engine touched."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

import mrcjax
from mrcjax.models.families import FAMILIES
from mrcjax.zones import effects, operations
from tests import tiny


def scores_of(model, sample, conditions, folder, engine):
    effort = mrcjax.Effort(engine=engine)
    run = mrcjax.run_sweep(model, sample, conditions, limit=3, out=folder / engine, effort=effort)
    return run.answers().pivot(index="id", columns="condition", values="score")


def test_the_pages_made_up_family_sweeps_on_the_fast_engine(
    repository, sample, tmp_path, monkeypatch
):
    monkeypatch.setitem(FAMILIES, "sloped", None)
    page = (repository / "docs/architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    model = mrcjax.load_model(tiny.write_model(tmp_path / "model", model_type="sloped"))
    assert "bert.encoder.layer.2.slopes" in model.network.tensors()
    each_head = [{"zone": "p2", "layers": [0], "heads": [head]} for head in range(tiny.HEADS)]
    fast, dense = (
        scores_of(model, sample, each_head, tmp_path, each) for each in ("fast", "dense")
    )
    np.testing.assert_allclose(fast, dense, atol=1e-4)
    assert (fast.nunique(axis=1) == 3).all()


@pytest.mark.parametrize("engine", ["fast", "dense"])
def test_a_made_up_operation_needs_only_its_class_and_its_effect(
    tiny_model, sample, tmp_path, monkeypatch, engine
):
    class Shift(operations.Operation):
        op, effect, key, words = "shift", "shift", "factor", "shifted by {}"

    def shift(now, zone, roles, numbers, size):
        return now._replace(scores=now.scores + jnp.where(zone, numbers[:, :, None], 0))

    monkeypatch.setitem(operations.OPERATIONS, "shift", Shift)
    monkeypatch.setitem(effects.EFFECTS, "shift", shift)
    shifted = {"zone": "p2q", "op": "shift", "factor": -99}
    found = scores_of(tiny_model, sample, ["p2q", shifted], tmp_path, engine)
    np.testing.assert_allclose(found["p2q shifted by -99"], found["p2q"], atol=1e-4)
    assert (abs(found["p2q"] - found["baseline"]) > 1e-3).all()
