"""Operations, spans and controls: against a forward pass that is written out here."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrcjax
from mrcjax import Decoding, Effort, Role, Windowing
from mrcjax.engine.base import Tiling
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.task import Task
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.controls import drawn_heads, span_tokens
from mrcjax.zones.sweeps import list_conditions
from tests import tiny
from tests.engine import random_conditions

SIZES = st.lists(st.tuples(st.integers(1, 6), st.integers(3, 50)), min_size=1, max_size=4)
DATA = tiny.dataset(*random_conditions.examples([(2, 9), (4, 20), (3, 14)]))
BASE_ROLES = ~(Role.ANSWER | Role.FIRST)
ANATOMY = Anatomy(3, 12)


@pytest.mark.parametrize(
    ("tiling", "ops"),
    [
        (Tiling(256, 64, 1, (64,)), ["zero", "mean", "scale_weights", "scale_scores"]),
        (Tiling(256, 128, 2, (64,), padded=True), ["mean", "scale_scores"]),
    ],
)
@pytest.mark.slow
def test_fast_equals_dense_over_random_operations_spans_and_controls(tiny_model, tiling, ops):
    @settings(max_examples=15)
    @given(specs=random_conditions.specs(tiny_model.anatomy, ops), sizes=SIZES)
    def equals(specs, sizes):
        data = tiny.dataset(*random_conditions.examples(sizes))
        task = Task.of(tiny_model, data, Windowing(), Decoding())
        windows = [window for (window,) in task.windows(data.examples)]
        conditions = list_conditions(
            [*specs, random_conditions.WITH_CONTROLS], task.anatomy, controls=True
        )
        found = []
        for kind, own in ((FastEngine, tiling), (DenseEngine, Tiling(256, 64, 1, (64,)))):
            engine = kind(tiny_model.network, conditions, task.readout, own)
            random_conditions.give_means(engine)
            wanted = np.ones((len(windows), len(conditions)), bool)
            found.append(engine.decode(engine.network, windows, wanted, float)[..., [2, 4]])
        np.testing.assert_allclose(*found, atol=2e-3)

    equals()


def forward(model, window, change=None):
    """The logits, and each layer's weights and values. `change` gives the heads' outputs."""
    stack, place, seen = model.network.stack(), np.arange(len(window)), []
    x = stack.embed(window.ids, window.roles, place)
    for layer, block in enumerate(stack.blocks):
        query, key, value = np.float64(block.project(x, place)).transpose(1, 2, 0, 3)
        scores = query @ key.swapaxes(1, 2) / np.sqrt(query.shape[-1])
        scores = np.where(np.tri(len(x)), scores, -np.inf) if model.template else scores
        seen.append((softmax(scores), value))
        outputs = change(layer, scores, value) if change else softmax(scores) @ value
        x = block.feed(block.mix(x, np.float32(outputs).swapaxes(0, 1)))
    return np.asarray(stack.head(x)), seen


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def zone_of(window):
    """From the question and the tail, to the passage."""
    return np.outer(
        (window.roles & Role.QUESTION != 0) | window.span("tail"), window.roles & Role.PASSAGE != 0
    )


WHERE = {"zone": "question+tail:passage", "at": [[0, 1], [1, 0], [1, 1]]}


@pytest.mark.parametrize("engine", ["fast", "dense"])
def test_each_operation_and_its_share_of_attention_meet_their_definitions(
    tiny_model, tmp_path, engine
):
    factors = {"zero": None, "mean": None, "scale_weights": 0.5, "scale_scores": 3}
    specs = [{"name": op, "op": op, "factor": factor, **WHERE} for op, factor in factors.items()]
    if engine == "dense":
        specs.append({"name": "mine", "mask": zone_of, "at": WHERE["at"], "op": "mean"})
    # The mean's reference is the whole data, whatever the limit.
    swept = mrcjax.run_sweep(
        tiny_model, DATA, specs, limit=2, out=tmp_path, effort=Effort(engine=engine)
    )
    windows = {each.id: tiny_model.windows(each)[0] for each in DATA.examples}
    baseline = {name: forward(tiny_model, window)[1] for name, window in windows.items()}

    def mean(layer, head, role):
        parts = (
            ((weights[head] * zone_of(w)) @ values[head])[zone_of(w).any(1) & (w.roles & role != 0)]
            for name, w in windows.items()
            for weights, values in [baseline[name][layer]]
        )
        return np.concatenate(list(parts)).mean(0)

    for row in swept.answers().query("condition != 'baseline'").itertuples():
        window, op = windows[row.id], row.condition.replace("mine", "mean")
        zone = zone_of(window)

        def change(layer, scores, value, window=window, op=op, zone=zone):
            outputs = softmax(scores) @ value
            for head in (head for at, head in WHERE["at"] if at == layer):
                scale = np.where(zone, factors[op] or 0, 1)
                is_before = op == "scale_scores"
                weights = (
                    softmax(scores[head] * scale) if is_before else softmax(scores[head]) * scale
                )
                outputs[head] = weights @ value[head]
                for at in np.flatnonzero(zone.any(1) & (op == "mean")):
                    outputs[head, at] += mean(layer, head, window.roles[at] & BASE_ROLES)
            return outputs

        logits = forward(tiny_model, window, change)[0]
        gold = logits[window.gold, (0, 1)].sum()
        gold -= np.logaddexp.reduce(logits[window.roles & Role.PASSAGE != 0]).sum()
        assert row.gold_logprob == pytest.approx(gold, abs=2e-3), row.condition
        shares = [
            (baseline[row.id][layer][0][head] * zone)[zone.any(1)].sum(1)
            for layer, head in WHERE["at"]
        ]
        assert row.attention == pytest.approx(np.mean(shares), abs=1e-4)


@pytest.mark.parametrize("words", [12, 300])
@pytest.mark.slow
def test_a_language_models_share_of_attention_is_that_in_its_prompt(
    language_model, tmp_path, words
):
    model, asked = (
        language_model.with_prompt("{passage}\n{question}\nA:"),
        tiny.example("Who?", "q z " * (words // 2), "z"),
    )
    decoding = Decoding(max_answer_length=5)
    swept = mrcjax.run_sweep(
        model, [asked], [{"zone": "r2p", "layers": [1]}], decoding=decoding, out=tmp_path
    )
    (window,) = model.windows(asked)
    weights = forward(model, window)[1][1][0][:, window.roles & Role.RESPONSE != 0]
    share = weights[..., window.roles & Role.PASSAGE != 0].sum(-1).mean()
    assert swept.results.attention[1] == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize("engine", ["fast", "dense"])
@pytest.mark.slow
def test_a_factor_of_one_gives_a_delta_of_exactly_zero(tiny_folder, tmp_path, engine):
    model = mrcjax.load_model(tiny_folder, precision="bfloat16")
    choices = {
        "op": "scale_weights,scale_scores",
        "factor": [1, 2],
        "effort": Effort(engine=engine),
    }
    results = mrcjax.run_sweep(model, DATA, "zones", zones="p2", out=tmp_path, **choices).results[
        1:
    ]
    assert ((results.gold_logprob_delta == 0) == (results.factor == 1)).all()
    assert results.attention.nunique() == 1


def test_an_example_without_the_span_is_not_counted(tiny_model, tmp_path, caplog):
    data = tiny.dataset(*DATA.examples[:2], dataclasses.replace(DATA.examples[2], spans={}))
    swept = mrcjax.run_sweep(tiny_model, data, "zones", zones="question:tail,q2p", out=tmp_path)
    assert swept.results.n.tolist() == [3, 2, 3]
    assert "1 of 3 questions lack the span 'tail'" in caplog.text
    moved = tiny.dataset(*(dataclasses.replace(e, spans={"tail": [(0, 1)]}) for e in data.examples))
    with pytest.raises(mrcjax.InputError, match="tail"):
        mrcjax.run_sweep(tiny_model, moved, "zones", zones="p2", out=tmp_path)


def test_a_control_gives_what_its_drawn_heads_and_tokens_give(tiny_model, tmp_path):
    spec = {"name": "it", "zone": "question:tail", "at": [[0, 1], [1, 0]], "op": "mean"}
    data = tiny.dataset(*DATA.examples[:1])
    swept = mrcjax.run_sweep(tiny_model, data, [spec], controls=True, seed=3, out=tmp_path / "a")
    (window,) = tiny_model.windows(data.examples[0])
    drawn = window.offsets[span_tokens(window, ":tail", 3)].tolist()
    data = tiny.dataset(
        dataclasses.replace(data.examples[0], spans={**data.examples[0].spans, "drawn": drawn})
    )
    specs = [
        spec,
        spec | {"name": "heads", "at": [[0, 0], [1, 1]]},
        spec | {"name": "tokens", "zone": "question:drawn"},
    ]
    spelled = mrcjax.run_sweep(tiny_model, data, specs, out=tmp_path / "b")
    figures = ["gold_logprob", "attention"]
    np.testing.assert_allclose(swept.results[figures], spelled.results[figures], atol=1e-5)
    assert swept.results.gold_logprob.nunique() == 4


@given(seed=st.integers(0, 2**31), count=st.integers(1, 11))
@settings(max_examples=30)
def test_a_control_has_as_many_heads_in_the_same_layers_and_shares_as_few_as_can_be(seed, count):
    anatomy = ANATOMY
    spec = {"zone": "p2q", "layers": [1], "heads": list(range(count))}
    _, own, control = list_conditions([spec], anatomy, controls=True)
    places = own.parts[0].places(3, 12)
    moved = np.take_along_axis(places, drawn_heads(control, "q", anatomy, seed), 1)
    assert moved.sum(1).tolist() == [0, count, 0]
    assert (moved & places).sum() == max(2 * count - 12, 0)


def test_controls_are_drawn_by_seed_and_example(tiny_model):
    (window,) = tiny_model.windows(
        dataclasses.replace(DATA.examples[1], spans={"middle": [(40, 55)]})
    )
    inside, firsts = window.span("middle"), set()
    _, _, control = list_conditions([{"zone": "p2", "at": [[0, 0]]}], ANATOMY, controls=True)
    for seed in range(30):
        drawn = np.flatnonzero(span_tokens(window, ":middle", seed))
        assert len(drawn) == inside.sum() == np.ptp(drawn) + 1 and not inside[drawn].any()
        assert (window.roles[drawn] & Role.PASSAGE).all()
        firsts.add(drawn[0])
    assert len(firsts) > 5
    assert len({drawn_heads(control, str(name), ANATOMY, 0)[0, 0] for name in range(30)}) > 5
