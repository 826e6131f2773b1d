import dataclasses
import json

import jax
import numpy as np
import pytest

import mrcjax
from mrcjax import Effort, InputError, Pruning
from mrcjax.jobs.pruning import _remaining
from mrcjax.models.network import named_weights, with_weights
from mrcjax.zones.sweeps import list_conditions
from tests import tiny

EFFORT = Effort(batch_tokens=1024)
IDLE = [(0, 1), (2, 0)]


@pytest.fixture(scope="module")
def pruned(tiny_model, sample, tmp_path_factory):
    """Two heads are all but silent, and the data's gold answers are the model's own."""
    folder, weights = tmp_path_factory.mktemp("pruning"), named_weights(tiny_model.network)
    for layer, head in IDLE:
        name = f"layers.{layer}.out.kernel"
        weights[name] = weights[name].at[8 * head : 8 * head + 8].multiply(1e-4)
    model = dataclasses.replace(tiny_model, network=with_weights(tiny_model.network, weights))
    data = tiny.answered_by(model, sample, folder / "own")
    pruning = Pruning(max_drop=0.5, round_share=0.3, probes=20, held_out=0.3, random_orders=2)
    return model, mrcjax.prune_heads(
        model, data, out=folder / "out", pruning=pruning, effort=EFFORT
    )


def test_the_idle_heads_go_and_the_needed_ones_stay(pruned):
    _, result = pruned
    assert sorted(result.heads) == IDLE
    last = result.curve.iloc[-1]
    assert (last.heads_removed, last.f1_delta) == (2, 0)
    assert last.f1_random < last.f1
    stored = json.loads((result.folder / "heads.json").read_text())
    assert [(each["layer"], each["head"]) for each in stored] == result.heads
    assert (result.folder / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_the_loss_is_reported_on_passages_that_took_no_part_in_the_choice(pruned):
    chosen, held = (
        set(mrcjax.open_run(pruned[1].folder / name).examples().passage)
        for name in ("rounds/1/trials", "held-out")
    )
    assert len(chosen) > len(held) > 0 and not chosen & held
    assert mrcjax.open_run(pruned[1].folder / "rounds/1/heads").size == 20


@pytest.mark.parametrize("trained_mask", [True, False])
def test_the_saved_model_equals_the_original_under_the_head_mask(pruned, sample, trained_mask):
    original, result = pruned
    saved = mrcjax.load_model(result.folder / "model", trained_mask=trained_mask)
    window = original.windows(sample.examples[0])[0]
    parts = [{"zone": "head", "layers": [layer], "heads": [head]} for layer, head in result.heads]
    mask = mrcjax.zone_mask({"parts": parts}, window.roles, original.anatomy)
    logits = jax.jit(lambda network, mask: network(window.ids, window.roles, mask))
    np.testing.assert_allclose(
        logits(saved.network, None), logits(original.network, mask), atol=2e-5
    )
    assert not named_weights(saved.network)["layers.0.out.kernel"][8:].any()


def test_shared_layers_are_masked_and_never_zeroed(tmp_path):
    config = {"model_type": "albert", "embedding_size": 8, "num_hidden_groups": 1}
    network = mrcjax.load_model(tiny.write_model(tmp_path, **config)).network
    assert network.without_heads([(0, 0)]) is network


def test_one_passage_is_too_few(tiny_model, tmp_path):
    with pytest.raises(InputError, match="two passages"):
        mrcjax.prune_heads(tiny_model, tiny.dataset(tiny.example("who?", "a b", "a")), out=tmp_path)


@pytest.mark.parametrize(("key", "is_off"), [("at", True), ("keep", False)])
def test_only_the_heads_that_a_models_mask_names_are_already_off(tiny_model, key, is_off):
    _, condition = list_conditions([{"zone": "head", key: [[1, 1]]}], tiny_model.anatomy)
    left = _remaining(tiny_model.adding_mask(condition))
    assert ((1, 1) not in left, (0, 1) in left) == (is_off, is_off)
