"""Patches from a counterfactual, on every layout of the fast engine and on the dense one."""

import dataclasses

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mrcjax import Decoding, Role, Windowing
from mrcjax.data.examples import Counterfactual
from mrcjax.engine import recording
from mrcjax.engine.base import Tiling
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.causal.kv_cache import KVCache
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.task import Task
from mrcjax.zones.sweeps import list_conditions
from tests import tiny
from tests.engine import random_conditions

PROMPT = "Passage: {passage}\nQuestion: {question}\nAnswer:"
PACKED, PADDED = Tiling(256, 64, 1, (64,)), Tiling(256, 128, 2, (64,), padded=True)
CAUSAL, WHOLE = Tiling(128, 32, 1, (256,)), Tiling(512, 128, 1, (128,))
SIZES = st.lists(st.tuples(st.integers(1, 4), st.integers(3, 12)), min_size=1, max_size=3)
EVERY_HEAD = {"zone": "head", "op": "patch"}
AT_MLP = {"zone": "mlp:question+tail", "layers": [0, 1], "op": "patch"}
CONTROLLED = random_conditions.WITH_CONTROLS | {"op": "patch"}


def with_counterfactuals(sizes):
    """They take turns: a longer question, a shorter passage, and none."""
    for at, each in enumerate(random_conditions.examples(sizes)):
        first, _, *rest = each.passage.split()
        others = [
            Counterfactual(question=f"{each.question} again or not"),
            Counterfactual(passage=" ".join([first, *rest])),
            None,
        ]
        yield dataclasses.replace(each, counterfactual=others[at])


def paired(model, examples, reverse=False):
    prompt = PROMPT if model.anatomy.causal else None
    decoding = Decoding(max_answer_length=5)
    data = tiny.dataset(*examples)
    task = Task.of(model, data, Windowing(), decoding, prompt=prompt, reverse=reverse)
    return task, [task.paired(own)[0] for own in task.windows(task.data.examples)]


def decoded(kind, task, windows, specs, tiling, controls=False):
    conditions = list_conditions(specs, task.anatomy, controls=controls)
    engine = kind(task.model.network, conditions, task.readout, tiling)
    wanted = np.ones((len(windows), len(conditions)), bool)
    return compared(task, engine.decode(engine.network, windows, wanted, float))


def compared(task, readings):
    """Where "no answer" is off, the fast engine does not compute its score."""
    return readings if task.anatomy.causal else np.delete(readings, 3, -1)


@pytest.mark.parametrize(
    ("fixture", "tiling", "whole"),
    [
        ("tiny_model", PACKED, PACKED),
        pytest.param("tiny_model", PADDED, PACKED, marks=pytest.mark.slow),
        ("language_model", CAUSAL, WHOLE),
        pytest.param(
            "language_model",
            dataclasses.replace(CAUSAL, padded=True),
            WHOLE,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_fast_engine_meets_the_definition(request, monkeypatch, fixture, tiling, whole):
    model, moved = request.getfixturevalue(fixture), []
    # With so little room, the windows' patches take turns.
    monkeypatch.setattr(recording, "_STATES_FOR_A_TOKEN", 0)
    monkeypatch.setattr(recording, "_SLOT_STEP", 128 if model.anatomy.causal else 48)
    anatomy = paired(model, with_counterfactuals([(1, 3)]))[0].anatomy
    # Each number of patched zones has programs of its own, so this takes one drawn at a time.
    patches = random_conditions.specs(anatomy, ["patch"]).map(
        lambda specs: [each for each in specs if "op" in each["parts"][0]][:1]
    )

    @settings(max_examples=3)
    @example(specs=[{"zone": "p2", "op": "patch"}], sizes=[(2, 9), (3, 8), (1, 5)], reverse=False)
    @given(specs=patches.filter(bool), sizes=SIZES, reverse=st.booleans())
    def meets(specs, sizes, reverse):
        task, windows = paired(model, with_counterfactuals(sizes), reverse)
        specs = [*specs, AT_MLP, CONTROLLED]
        dense = decoded(DenseEngine, task, windows, specs, whole, controls=True)
        fast = decoded(FastEngine, task, windows, specs, tiling, controls=True)
        np.testing.assert_allclose(fast, dense, atol=2e-3)
        moved.append(np.nanmax(abs(dense[:, 1:4] - dense[:, :1]), (0, 2)))

    meets()
    assert (np.max(moved, 0) > 0.01).all()


def test_a_zones_output_is_replaced_by_that_of_the_counterparts_row(tiny_model):
    task, (window,) = paired(tiny_model, with_counterfactuals([(2, 9)]))
    stack, source = tiny_model.network.stack(), window.source

    def through(window, patches=None):
        """Gives the readings, and what each layer's heads take from the question."""
        place, taken = np.arange(len(window)), []
        x = stack.embed(window.ids, window.roles, place)
        for layer, block in enumerate(stack.blocks):
            qkv = block.project(x, place)
            outputs, maps = block.attention()(qkv, window.roles, [])
            asking = window.roles & Role.QUESTION != 0
            taken.append(np.einsum("hrc,chd->rhd", maps * asking, qkv[:, 2]))
            if patches and layer == 1:
                change = patches[layer][window.counterparts] - taken[-1]
                outputs += change * (window.roles & Role.PASSAGE != 0)[:, None, None] * [[0], [1]]
            x = block.feed(block.mix(x, outputs))
        reading = task.readout.read(stack.head(x), window.roles, task.readout.target(window))
        return compared(task, reading), taken

    of_source, patches = through(source)
    spec = {"zone": "passage:question", "at": [[1, 1]], "op": "patch"}
    ((baseline, whole, patched),) = decoded(FastEngine, task, [window], [spec], PACKED)
    np.testing.assert_allclose(whole, of_source, atol=2e-3)
    np.testing.assert_allclose(patched, through(window, patches)[0], atol=2e-3)
    assert abs(patched - baseline).max() > 0.01


@pytest.mark.parametrize("kind", [FastEngine, DenseEngine])
@pytest.mark.parametrize(("fixture", "tiling"), [("tiny_model", PACKED), ("language_model", WHOLE)])
def test_a_counterfactual_that_equals_its_example_changes_exactly_nothing(
    request, kind, fixture, tiling
):
    examples = [
        dataclasses.replace(each, counterfactual=Counterfactual(each.question, each.passage))
        for each in random_conditions.examples([(2, 9), (4, 12)])
    ]
    task, windows = paired(request.getfixturevalue(fixture), examples)
    found = decoded(kind, task, windows, [EVERY_HEAD, AT_MLP, CONTROLLED], tiling, controls=True)
    np.testing.assert_array_equal(found, found[:, :1].repeat(found.shape[1], 1))


@settings(max_examples=6)
@given(
    letters=st.lists(st.text("qxzj", min_size=4, max_size=4), min_size=2, max_size=2, unique=True),
    reverse=st.booleans(),
)
def test_patching_every_head_gives_the_counterfactuals_next_token(language_model, letters, reverse):
    one, other = (f"the {'%'.join(each)} of it" for each in letters)
    example = tiny.example("who", one, "it")
    example = dataclasses.replace(example, counterfactual=Counterfactual(passage=other))
    task, (window,) = paired(language_model, [example], reverse)
    assert len(window) == len(window.source) and len(window.continuations[0]) == 1
    ((baseline, whole, patched),) = decoded(FastEngine, task, [window], [EVERY_HEAD], CAUSAL)
    np.testing.assert_allclose(patched[1:3], whole[1:3], atol=2e-3)
    assert whole[1] != baseline[1]


def test_a_source_and_its_pairs_begin_at_the_first_token_that_differs(language_model, monkeypatch):
    task, (window,) = paired(language_model, with_counterfactuals([(2, 12)]))
    batches, compute = [], KVCache.compute

    def noted(cache, batch, *rest):
        batches.extend(each.positions[each.is_new] for each in batch)
        compute(cache, batch, *rest)

    monkeypatch.setattr(KVCache, "compute", noted)
    heads = [EVERY_HEAD | {"at": [[1, head]]} for head in range(tiny.LANGUAGE_HEADS)]
    found = decoded(FastEngine, task, [window], [*heads, {"zone": "p2", "op": "patch"}], CAUSAL)
    shared = (window.ids[: len(window)] != window.source.ids[: len(window)]).argmax()
    counts = np.bincount(np.concatenate(batches))
    assert shared > 20 and (counts[:shared] == 1).all()
    # The baseline, the source and each head's pair read the first response token once.
    assert counts[window.prompt_length - 1] == 2 + len(heads)
    np.testing.assert_array_equal(found[0, -1], found[0, 0])
