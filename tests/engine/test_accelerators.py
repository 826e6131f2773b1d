"""The layout for accelerators, as far as it can be seen without one."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from mrcjax import load_model
from mrcjax.check.made_up import random_model, random_task
from mrcjax.engine import fused
from mrcjax.engine.base import Launcher, Tiling
from mrcjax.engine.fast import padded_steps
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.zones.sweeps import list_conditions
from tests import tiny

ON_CPU = jax.default_backend() == "cpu"
KERNEL = (
    functools.partial(fused.splash, interpret=True)
    if ON_CPU
    else fused.KERNELS[jax.default_backend()]
)
CONDITIONS = [
    {"zone": "p2q", "layers": [0], "heads": [1]},
    {"zone": "p2", "layers": [0]},
    {"zone": {"rows": ["answer"], "cols": ["question"]}},  # these windows have no such row
]


@pytest.fixture(scope="module")
def model():
    return random_model((2, 128, 2), "bfloat16")


@pytest.fixture(scope="module")
def decode(model):
    """Three windows of 64 places: two share a sequence of the kernel's, and one is left over."""
    task, windows = random_task(model, [40, 57, 64])
    conditions = list_conditions(CONDITIONS, model.anatomy)

    @functools.cache
    def decode(kernel):
        engine = FastEngine(
            model.network, conditions, task.readout, Tiling(192, 192, 1, (64,), True, kernel)
        )
        return engine.decode(model.network, windows, np.ones((3, 4), bool), float), engine.kernel

    return decode


def test_the_fused_attention_gives_the_plain_ones_scores(decode, caplog):
    (plain, _), (found, kernel) = decode(None), decode(KERNEL)
    assert kernel is KERNEL and not caplog.records
    assert 0 < abs(found - plain)[..., 2].max() < 0.1 < abs(plain - plain[:, :1])[..., 2].max()
    assert (found[:, 3] == found[:, 0]).all()


def test_a_pairs_figures_do_not_depend_on_the_conditions_beside_it(model):
    task, windows = random_task(model, [40])
    conditions = list_conditions([{"zone": "p2q", "layers": [0]}, {"zone": "p2"}], model.anatomy)
    tiling = Tiling(192, 192, 1, (64,), True, KERNEL)
    engine = FastEngine(model.network, conditions, task.readout, tiling)
    alone, beside = (
        engine.decode(model.network, windows, np.array([[True, True, wanted]]), float)[0, 1]
        for wanted in (False, True)
    )
    np.testing.assert_array_equal(alone, beside)


def blind_to_padding(qkv, roles):
    return jax.nn.dot_product_attention(*jax.numpy.unstack(qkv, axis=2))


def uncompilable(qkv, roles):
    raise NotImplementedError("no such kernel here")


def nan_in_padding(qkv, roles):
    return jax.numpy.where((roles != 0)[..., None, None], KERNEL(qkv, roles), np.nan)


def too_large_for_the_chip(qkv, roles):
    raise RuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem")


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (blind_to_padding, "departs from the plain one"),
        (nan_in_padding, "departs from the plain one"),
        (uncompilable, "failed (no such kernel here)"),
        (too_large_for_the_chip, "failed (RESOURCE_EXHAUSTED"),
    ],
)
def test_a_faulty_kernel_is_named_and_left_out(decode, caplog, kernel, fault):
    found, kept = decode(kernel)
    (said,) = caplog.messages
    assert fault in said and kept is None
    np.testing.assert_array_equal(found, decode(None)[0])


@pytest.mark.parametrize("tokens", [2048, 16384, 65536])
def test_a_batch_holds_no_more_tokens_than_were_asked_for(tokens):
    assert tokens / 2 < Tiling.suiting("gpu", 384, tokens).tokens <= tokens


class Recorder(Launcher):
    def __init__(self):
        self.calls = []

    def __call__(self, program, *arguments):
        self.calls.append((program, arguments))
        shapes = program.trace(*arguments).out_info
        return jax.tree.map(
            lambda each: np.broadcast_to(np.zeros((), each.dtype), each.shape), shapes
        )

    def keep_pace(self, result):
        pass


@pytest.mark.parametrize(
    ("family", "sweep"), [("bert", "grid"), ("bert", "zones"), ("modernbert", "grid")]
)
def test_later_layers_lower_for_a_tpu_with_no_gather_scatter_or_loop(
    model, tmp_path, family, sweep
):
    if family != "bert":
        model = load_model(
            tiny.write_model(tmp_path, **tiny.FAMILIES[family]), precision="bfloat16"
        )
    task, windows = random_task(model, [90])
    conditions = list_conditions(sweep, model.anatomy)
    tiling = dataclasses.replace(Tiling.suiting("tpu", 96), buckets=(192,))
    engine = FastEngine(model.network, conditions, task.readout, tiling)
    engine.launch = Recorder()
    engine.decode(model.network, windows, np.ones((1, len(conditions)), bool), float)

    def lowered(wanted):
        arguments = next(given for program, given in engine.launch.calls if program is wanted)
        return jax.export.export(wanted, platforms=["tpu"])(*arguments)

    later, text = (exported := lowered(padded_steps.layer)).out_avals[0], exported.mlir_module()
    assert later.dtype == "bfloat16"
    assert not any(
        f"stablehlo.{each}" in text for each in ("gather", "scatter", "while", "dynamic_slice")
    )
    assert ("tpu_custom_call" in text) == ((family, sweep) == ("bert", "grid"))
    assert "stablehlo.gather" in lowered(padded_steps.leave).mlir_module()
