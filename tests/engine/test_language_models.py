import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrcjax import Decoding, Role, Windowing, load_model
from mrcjax.engine.base import Launcher, Tiling
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.causal import kv_cache
from mrcjax.engine.fast.causal.kv_cache import KVCache
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.task import Task
from mrcjax.readouts.causal import with_continuations
from mrcjax.readouts.choices import ForcedChoices
from mrcjax.readouts.text import TextReadout
from mrcjax.zones.sweeps import list_conditions
from tests import tiny
from tests.engine import random_conditions

PASSAGE_FIRST = "<|turn|>Read this.\nPassage: {passage}\nQuestion: {question}\nAnswer:"
QUESTION_FIRST = "Question: {question}\n{passage}"
LONGEST_ANSWER = 7
#: Small, so that pairs straddle tiles and chunks, and wait for room in the cache.
SMALL = Tiling(128, 32, 1, (256,))
SIZES = st.lists(st.tuples(st.integers(1, 4), st.integers(3, 12)), min_size=1, max_size=3)
FAMILIES = {
    "llama": {},
    "mistral": {"model_type": "mistral", "sliding_window": 12},
    "gpt2": {"model_type": "gpt2", "n_positions": 256, "n_embd": 16, "n_layer": 3, "n_head": 4},
}


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    @functools.cache
    def model_of(family, precision=None):
        folder = tiny.write_language_model(tmp_path_factory.mktemp(family), **FAMILIES[family])
        return load_model(folder, precision=precision)

    return model_of


def task_of(model, prompt, sizes, seed=0):
    data = tiny.dataset(*random_conditions.examples(sizes, seed))
    decoding = Decoding(max_answer_length=LONGEST_ANSWER)
    task = Task.of(model, data, Windowing(), decoding, prompt=prompt)
    return task, [window for (window,) in task.windows(data.examples)]


def decode(kind, task, windows, conditions, tiling=SMALL, wanted=None):
    if kind is DenseEngine:
        tiling = Tiling(4 * 128, 128, 1, (128,))
    engine = kind(task.model.network, conditions, task.readout, tiling)
    random_conditions.give_means(engine)
    wanted = np.ones((len(windows), len(conditions)), bool) if wanted is None else wanted
    return engine.decode(engine.network, windows, wanted, float)


def assert_same(found, wanted):
    np.testing.assert_array_equal(found[..., 2:], wanted[..., 2:])
    np.testing.assert_allclose(found[..., :2], wanted[..., :2], atol=2e-3)


@pytest.mark.parametrize(
    ("family", "prompt", "tiling", "trained"),
    [
        ("llama", PASSAGE_FIRST, SMALL, None),
        pytest.param(
            "mistral",
            QUESTION_FIRST,
            dataclasses.replace(SMALL, padded=True),
            None,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "gpt2",
            QUESTION_FIRST,
            SMALL,
            {"zone": "head", "at": [[0, 1], [2, 3]]},
            marks=pytest.mark.slow,
        ),
    ],
    ids=FAMILIES,
)
def test_the_fast_engine_meets_the_definition_also_where_answers_diverge(
    model_of, family, prompt, tiling, trained
):
    model, departures = model_of(family).adding_mask(trained).with_prompt(prompt), []
    ops = {"llama": ["mean"], "mistral": ["zero"], "gpt2": ["scale_scores"]}[family]

    @settings(max_examples=12)
    @given(specs=random_conditions.specs(model.anatomy, ops), sizes=SIZES)
    def meets(specs, sizes):
        task, windows = task_of(model, prompt, sizes)
        conditions = list_conditions(
            [*specs, random_conditions.WITH_CONTROLS], task.anatomy, controls=True
        )
        dense = decode(DenseEngine, task, windows, conditions)
        assert_same(decode(FastEngine, task, windows, conditions, tiling), dense)
        differs = dense[:, 1:, 2:] != dense[:, :1, 2:]
        departures.extend(differs.argmax(-1)[differs.any(-1)])

    meets()
    assert {0, 1, 2} < set(departures)


def looking_back(window):
    """Each token of the response is blind to the three before it."""
    place = np.arange(len(window))
    behind = place[:, None] - place
    return (window.roles & Role.RESPONSE != 0)[:, None] & (behind > 0) & (behind < 4)


def my_r2p(window):
    return (window.roles & Role.RESPONSE != 0)[:, None] & (window.roles & Role.PASSAGE != 0)


@pytest.mark.slow
def test_it_meets_it_for_ranks_and_for_mask_functions(model_of):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 9), (2, 12)])
    specs = [
        {"zone": "q2p", "top_k": 9, "layers": [1]},
        {"zone": "p2", "kth": 2, "layers": "1-2"},  # in layer 0, equal tokens tie
        {"zone": "r2p", "at": [[1, 0], [2, 2]]},
        {"mask": my_r2p, "at": [[1, 0], [2, 2]]},
        looking_back,
        {"mask": looking_back, "layers": "1-2", "op": "scale_weights", "factor": 3},
    ]
    conditions = list_conditions(specs, task.anatomy)
    dense = decode(DenseEngine, task, windows, conditions)
    assert_same(decode(FastEngine, task, windows, conditions), dense)
    assert_same(dense[:, 3], dense[:, 4])
    assert (abs(dense[:, 1:, 1] - dense[:, :1, 1]).max(0) > 0.004).all()


@settings(max_examples=3)
@given(sizes=SIZES, seed=st.integers(0, 99))
def test_an_answer_does_not_depend_on_its_batch(model_of, sizes, seed):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, sizes, seed)
    conditions = list_conditions("grid,layers", task.anatomy)
    wanted = np.random.RandomState(seed).rand(len(windows), len(conditions)) < 0.3
    alone = np.concatenate([decode(FastEngine, task, [each], conditions) for each in windows])
    assert_same(decode(FastEngine, task, windows, conditions, wanted=wanted)[wanted], alone[wanted])


@settings(max_examples=5)
@given(sizes=SIZES, seed=st.integers(0, 99))
def test_with_every_route_from_the_passage_hidden_its_words_do_not_matter(model_of, sizes, seed):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, sizes)
    rng, conditions = np.random.RandomState(seed), [{"parts": ["q2p", "r2p"]}, "r2p"]
    others = [
        dataclasses.replace(
            w, ids=np.where(w.roles & Role.PASSAGE, rng.randint(700, size=len(w)), w.ids)
        )
        for w in windows
    ]
    conditions = list_conditions(conditions, task.anatomy)
    one, other = (decode(FastEngine, task, each, conditions) for each in (windows, others))
    assert_same(one[:, 1], other[:, 1])
    assert (abs(one - other)[:, 2, 1] > 1e-3).all()


def test_a_condition_that_changes_no_cell_changes_nothing_at_all_in_bfloat16(model_of):
    task, windows = task_of(model_of("mistral", "bfloat16"), PASSAGE_FIRST, [(6, 12)])
    idle = [
        "passage:question",  # later tokens
        "response:passage",  # beyond the sliding window
        {"zone": "p2", "layers": [2]},  # rows that choose no token
        {"zone": "r2q", "op": "scale_scores", "factor": 1},
    ]
    (found,) = decode(FastEngine, task, windows, list_conditions([*idle, "r2q"], task.anatomy))
    assert (found[1:-1] == found[0]).all()
    assert (found[-1] != found[0]).any()


def test_a_pair_computes_only_the_rows_and_layers_that_can_change(model_of, monkeypatch):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, [(2, 12), (3, 11)])
    computed = []

    def counting(launcher, program, *arguments):
        if program.__name__ == "project":
            _, _, tokens, layer, rows, _ = arguments
            computed.extend((layer, role) for role in tokens.roles[rows.index[: rows.count]])
        return program(*arguments)

    monkeypatch.setattr(Launcher, "__call__", counting)
    conditions = list_conditions([{"zone": "q2p", "layers": [1]}], task.anatomy)
    decode(FastEngine, task, windows, conditions)
    in_windows = np.concatenate([each.roles for each in windows])
    for role, times in (
        (Role.PASSAGE, [1, 1, 1]),
        (Role.QUESTION, [1, 2, 2]),
        (Role.FIRST, [0.5] * 3),
    ):
        found = np.bincount([layer for layer, roles in computed if roles & role])
        assert (found / np.count_nonzero(in_windows & role)).tolist() == times


def test_a_pair_has_room_for_a_whole_prompt_and_three_answers(model_of):
    """Whatever its length: a cache with room for only two would wait for ever at some lengths."""
    task, _ = task_of(model_of("llama"), "{passage} {question}", [(1, 3)])
    conditions = list_conditions(["p2"], task.anatomy)
    for words in range(104, 114):
        asked = tiny.example("is", "the " * words + "is in the the the", "the is in the the the")
        (windows,) = task.windows([asked])
        assert np.isfinite(decode(FastEngine, task, windows, conditions)).all()


def test_a_smaller_batch_shrinks_a_long_prompts_cache(model_of, monkeypatch):
    task, _ = task_of(model_of("llama"), "{passage} {question}", [(1, 3)])
    (windows,), sizes = task.windows([tiny.example("is", "the " * 600, "the")]), []

    def too_large(cache, engine, network, room):
        sizes.append(sum(room))
        raise MemoryError

    monkeypatch.setattr(KVCache, "__init__", too_large)
    for tokens in (512, 256, 128):
        tiling = Tiling.causal("cpu", 1024, tokens)
        with pytest.raises(MemoryError):
            decode(FastEngine, task, windows, list_conditions(["r2p"], task.anatomy), tiling)
    assert sizes[0] > sizes[1] > sizes[2] > len(windows[0])


def test_a_prompt_that_shares_nothing_with_the_first_has_room(model_of):
    prompts = "the " * 100 + "{passage} {question}", "{passage} {question}"
    task, (first,) = task_of(model_of("llama"), prompts[0], [(1, 3)])
    other, _ = task_of(model_of("llama"), prompts[1], [(1, 3)])
    ((second,),) = other.windows([tiny.example("is", "the " * 200, "the")])
    conditions = list_conditions(["r2p"], task.anatomy)
    alone = [decode(FastEngine, task, [each], conditions) for each in (first, second)]
    engine = FastEngine(task.model.network, conditions, task.readout, SMALL)
    wanted = np.ones((1, 2), bool)
    for window, expected in zip((first, second), alone, strict=True):
        assert_same(engine.decode(engine.network, [window], wanted, float), expected)


@pytest.mark.parametrize("tokens", [16, 100, 1000, 1500, 3000])
def test_an_accelerators_tiles_divide_a_batch_of_any_size(tokens):
    sizes = kv_cache._sizes(3, Tiling.causal("gpu", 128, tokens).chunk, is_accelerator=True)
    assert max(sizes.rounds) <= tokens and not any(each % sizes.height for each in sizes.rounds)


def test_cells_are_ranked_before_answers_that_are_longer_than_any_prompt(model_of):
    task, (window,) = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 9)])
    old, rng = task.readout, np.random.RandomState(0)
    readout = ForcedChoices.of(old.decoding, old.scorer, old.tokenizer, most_rivals=19)
    task = dataclasses.replace(task, readout=readout)
    windows = [with_continuations(window, list(rng.randint(2, 700, (20, LONGEST_ANSWER))))]
    conditions = list_conditions([{"zone": "q2p", "top_k": 2, "layers": [1]}], task.anatomy)
    fast = decode(FastEngine, task, windows, conditions, dataclasses.replace(SMALL, buckets=(96,)))
    np.testing.assert_allclose(fast, decode(DenseEngine, task, windows, conditions), atol=2e-3)


def launches(task, windows, conditions, tiling):
    """Gives the programs that a sweep launches, and the size of all that it allocates."""
    names, allocated = [], []

    class Counting(Launcher):
        def __call__(self, program, *arguments):
            names.append(program.__name__)
            return program(*arguments)

        def zeros(self, shape, *arguments):
            allocated.append(np.prod(shape))
            return super().zeros(shape, *arguments)

    engine = FastEngine(task.model.network, conditions, task.readout, tiling)
    engine.launch = Counting()
    found = engine.decode(engine.network, windows, np.ones((1, len(conditions)), bool), float)
    return names, sum(allocated), (found[0, 1:, 2:] != found[0, 0, 2:]).any(-1).sum()


def test_memory_does_not_grow_with_the_pairs_that_generate(model_of):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 12)])
    (_, for_few, few), (_, for_many, many) = (
        launches(task, windows, list_conditions(sweep, task.anatomy, zones="r2p"), SMALL)
        for sweep in ("layers", "layers,grid,heads,cumulative")
    )
    assert for_many == for_few and many > 2 * few > 0


def test_an_accelerator_gets_one_program_for_all_layers_and_pairs(model_of):
    task, windows = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 9)])
    readout = task.readout
    task = dataclasses.replace(
        task, readout=ForcedChoices.of(readout.decoding, readout.scorer, readout.tokenizer, 0)
    )
    tiling = Tiling(2048, 512, 1, (256,), padded=True)
    names, *_ = launches(task, windows, list_conditions("grid", task.anatomy), tiling)
    # One is for the template's first tokens, one for the prompt, and one for the 36 pairs.
    assert [each for each in names if each != "predict"] == ["all_layers"] * 3


def test_several_answers_behind_one_prompt_have_the_chances_that_each_has_alone(model_of):
    task, (window,) = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 9)])
    rng = np.random.RandomState(0)
    answers = [rng.randint(2, 700, size) for size in rng.randint(1, LONGEST_ANSWER + 1, 30)]
    conditions = list_conditions([], task.anatomy)
    engine = FastEngine(task.model.network, conditions, task.readout, SMALL)
    alone = decode(
        FastEngine, task, [with_continuations(window, [each]) for each in answers], conditions
    )
    together = engine.answer_logprobs(engine.network, window, answers, float)
    np.testing.assert_allclose(together, alone[:, 0, 1], atol=2e-3)


@pytest.mark.parametrize("kind", [TextReadout, ForcedChoices])
def test_continuations_that_share_rows_meet_the_definition(model_of, kind):
    task, (window,) = task_of(model_of("llama"), PASSAGE_FIRST, [(3, 9)])
    network, old = task.model.network, task.readout
    readout = kind.of(old.decoding, old.scorer, old.tokenizer, most_rivals=5)
    conditions = list_conditions([{"zone": "r2p", "layers": [1]}, "q2p"], task.anatomy)
    own = decode(FastEngine, task, [window], conditions)[0, 0, 2:].astype(int).tolist()
    engines = [
        FastEngine(network, conditions, readout, SMALL),
        DenseEngine(network, conditions, readout, Tiling(4 * 128, 128, 1, (128,))),
    ]
    # Each begins as the baseline's own answer does, and few tokens make for many forks.
    tails = st.tuples(st.integers(0, 3), st.lists(st.sampled_from([5, 6, 7]), max_size=4))

    @settings(max_examples=10)
    @given(st.lists(tails, min_size=1, max_size=6))
    def meets(drawn):
        forced = [np.array([*own[:shared], *tail], np.int32) for shared, tail in drawn]
        windows, wanted = [with_continuations(window, forced)], np.ones((1, 3), bool)
        fast, dense = (each.decode(network, windows, wanted, float) for each in engines)
        np.testing.assert_allclose(fast, dense, atol=2e-3)

    meets()
