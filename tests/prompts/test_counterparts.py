import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrcjax import Decoding, Role, Windowing
from mrcjax.data.examples import Counterfactual
from mrcjax.engine.task import Task
from mrcjax.prompts.counterparts import _matches
from tests import tiny

IDS = st.lists(st.integers(0, 3), max_size=12)


@pytest.mark.parametrize(
    ("ones", "others", "wanted"),
    [
        ("abc", "xyz", {0: 0, 1: 1, 2: 2}),
        ("abXc", "abYZc", {0: 0, 1: 1, 2: 3, 3: 4}),
        ("aXYmZc", "aUmVWTc", {0: 0, 2: 1, 3: 2, 4: 5, 5: 6}),
        ("aaa", "aa", {0: 0, 1: 1}),
        ("ab", "", {}),
    ],
)
def test_tokens_match_by_position_or_else_by_id_and_from_the_end(ones, others, wanted):
    assert dict(_matches(ones, others)) == wanted


@given(IDS, IDS)
def test_counterparts_keep_their_order_and_none_is_shared(ones, others):
    pairs = np.reshape(sorted(_matches(ones, others)), (-1, 2))
    assert (np.diff(pairs, axis=0) > 0).all()
    assert (pairs < [len(ones), len(others)]).all() and (pairs >= 0).all()


@pytest.mark.parametrize("reverse", [False, True])
def test_spans_and_the_answer_lie_on_the_counterparts_unless_it_places_them(tiny_model, reverse):
    example = dataclasses.replace(
        tiny.example("a b", "c d e f", "e"),
        spans={"lent": [(0, 1), (6, 7)], "own": [(0, 1)]},
        counterfactual=Counterfactual("a", "g g c d h f", spans={"own": ((0, 3),)}),
    )
    task = Task.of(tiny_model, tiny.dataset(example), Windowing(), Decoding(), reverse=reverse)
    (window,) = task.paired(task.windows([example])[0])
    other, own = (window, window.source) if reverse else (window.source, window)

    def words(window, chosen):
        return "".join(np.array(window.tokens)[chosen])

    assert words(other, other.span("lent")) == words(own, own.span("lent")) == "cf"
    assert (words(other, other.span("own")), words(own, own.span("own"))) == ("gg", "c")
    assert words(other, other.roles & Role.ANSWER != 0) == "h"
    assert words(window, window.counterparts < 0) == ("gg" if reverse else "b")
