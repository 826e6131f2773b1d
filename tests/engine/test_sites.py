"""Feed-forward blocks as a site, and operations that bring data for each example."""

import numpy as np
import pytest

from mrcjax import Decoding, InputError, Role, Windowing
from mrcjax.engine.base import Tiling
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.task import Task
from mrcjax.zones import operations
from mrcjax.zones.parsing import stored_condition
from mrcjax.zones.sweeps import list_conditions
from tests import tiny
from tests.engine import random_conditions

DATA = tiny.dataset(*random_conditions.examples([(2, 9), (4, 20)]))
PACKED, PADDED = Tiling(256, 64, 1, (64,)), Tiling(256, 128, 2, (64,), padded=True)
HALVED = {"zone": "mlp:question+tail", "layers": [0, 1], "op": "scale_weights", "factor": 0.5}
ZEROED = {"zone": "mlp:question", "layers": [1]}


def decoded(kind, task, specs, tiling=PACKED):
    windows = [window for (window,) in task.windows(task.data.examples)]
    conditions = list_conditions(specs, task.anatomy)
    engine = kind(task.model.network, conditions, task.readout, tiling)
    wanted = np.ones((len(windows), len(conditions)), bool)
    return engine.decode(engine.network, windows, wanted, float)


@pytest.mark.parametrize(
    ("kind", "tiling"), [(FastEngine, PACKED), (FastEngine, PADDED), (DenseEngine, PACKED)]
)
def test_a_feed_forward_output_is_scaled_in_the_chosen_rows_and_layers(tiny_model, kind, tiling):
    task, stack = Task.of(tiny_model, DATA, Windowing(), Decoding()), tiny_model.network.stack()
    unread = {"zone": "mlp:question", "layers": [2]}
    found = decoded(kind, task, [HALVED, ZEROED, unread], tiling)
    assert (found[:, 3] == found[:, 0]).all()
    for (window,), readings in zip(task.windows(DATA.examples), found, strict=True):
        asking, place = window.roles & Role.QUESTION != 0, np.arange(len(window))
        halved = np.where(asking | window.span("tail"), 0.5, 1)
        for reading, gains in zip(
            readings[1:], ([halved, halved, 1], [1, ~asking, 1]), strict=False
        ):
            x = stack.embed(window.ids, window.roles, place)
            for block, gain in zip(stack.blocks, gains, strict=True):
                mixed = block.mix(
                    x, block.attention()(block.project(x, place), window.roles, [])[0]
                )
                x = block.feed(mixed, treat=lambda out, gain=gain: out * np.reshape(gain, (-1, 1)))
            wanted = task.readout.read(stack.head(x), window.roles, task.readout.target(window))
            np.testing.assert_allclose(reading[2::2], wanted[2::2], atol=2e-3)
            assert abs(reading - readings[0]).max() > 0.01


def test_a_language_model_scales_it_in_generated_rows_too(language_model):
    decoding = Decoding(max_answer_length=5)
    task = Task.of(language_model, DATA, Windowing(), decoding, prompt="{passage} {question}")
    specs = [HALVED, {"zone": "mlp:response", "layers": [2]}]
    dense = decoded(DenseEngine, task, specs, Tiling(512, 128, 1, (128,)))
    fast = decoded(FastEngine, task, specs, Tiling(128, 32, 1, (256,)))
    np.testing.assert_allclose(fast, dense, atol=2e-3)
    assert (abs(dense[:, 1:, 1] - dense[:, :1, 1]) > 0.004).all()


def test_a_feed_forward_block_has_one_condition_for_each_layer_of_a_grid(tiny_model):
    _, *conditions = list_conditions("grid", tiny_model.anatomy, zones="mlp:question")
    assert [each.name for each in conditions] == [f"mlp:question layer {at}" for at in range(3)]
    assert [stored_condition(each.to_json()) for each in conditions] == conditions
    for wrong, cause in (({"heads": [0]}, "has no heads"), ({"top_k": 3}, "takes the op hide")):
        with pytest.raises(InputError, match=cause):
            list_conditions([ZEROED | wrong], tiny_model.anatomy)
    with pytest.raises(InputError, match="does not hide attention"):
        tiny_model.adding_mask(ZEROED)


@pytest.mark.parametrize("kind", [FastEngine, DenseEngine])
def test_an_operation_can_bring_a_number_for_each_example(tiny_model, monkeypatch, kind):
    class ByExample(operations.Zero):
        op = words = "by_example"

        def numbers_for(self, window):
            return {"q0": 0.5, "q1": 1.0}[window.example.id]

    monkeypatch.setitem(operations.OPERATIONS, ByExample.op, ByExample)
    task = Task.of(tiny_model, DATA, Windowing(), Decoding())
    first, second = decoded(kind, task, [HALVED, HALVED | {"op": "by_example", "factor": None}])
    np.testing.assert_allclose(first[2], first[1], atol=2e-3)
    np.testing.assert_allclose(second[2], second[0], atol=2e-3)
    assert abs(second[1] - second[0]).max() > 0.01
