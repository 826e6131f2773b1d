import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrcjax import InputError, Role, Windowing
from tests.tiny import example

WORDS = st.sampled_from(["the", "river", "zzqx", "北京", "[SEP]", ",", " ", "\n", "é"])


def passage_offsets(window):
    return [tuple(each) for each in window.offsets[(window.roles & Role.PASSAGE) != 0]]


@given(st.lists(WORDS, max_size=120), st.integers(0, 80), st.integers(8, 96), st.integers(1, 200))
def test_every_passage_token_lies_in_some_window(tiny_model, words, asked, length, step):
    passage = " ".join(words)
    windowing = Windowing(length=length, step=step)
    windows = tiny_model.windows(example("what " * asked, passage), windowing)
    seen = {offset for window in windows for offset in passage_offsets(window)}
    assert seen == set(map(tuple, tiny_model.tokenizer(passage).offsets))
    assert max(map(len, windows)) <= length


def test_the_step_is_the_distance_between_starts(tiny_model):
    windows = tiny_model.windows(example("what", "a " * 40), Windowing(length=24, step=5))
    assert [passage_offsets(window)[0][0] for window in windows] == [0, 10, 20, 30, 40]


def test_a_very_long_question_leaves_half_the_window_to_the_passage(tiny_model):
    window = tiny_model.windows(example("what " * 500, "a " * 100), Windowing(length=43))[0]
    assert len(passage_offsets(window)) == 20


def test_a_separator_in_the_passage_is_passage(tiny_model):
    (window,) = tiny_model.windows(example("what", "a [SEP] b"))
    assert window.tokens == ["[CLS]", "what", "[SEP]", "a", "[SEP]", "b", "[SEP]"]
    passage = [Role.PASSAGE] * 3
    assert list(window.roles) == [Role.CLS, Role.QUESTION, Role.MID_SEP, *passage, Role.END_SEP]


@pytest.mark.parametrize(
    ("passage", "answer"),
    [
        ("   the  river   flows", "river   flows"),
        ("river first", "river"),
        ("他在北京大学读书", "京大学读"),
        ("a ☃ Café b", "☃ Café"),
    ],
)
def test_an_answer_is_cut_from_the_passage_as_it_was_written(tiny_model, passage, answer):
    (window,) = tiny_model.windows(example("what", passage, answer))
    assert window.text(*window.gold) == answer


def test_a_window_that_holds_part_of_the_answer_is_not_labelled(tiny_model):
    asked = example("what", "a b c d e f g h", "d e")
    windows = tiny_model.windows(asked, Windowing(length=8, step=2))
    assert [window.gold for window in windows] == [None, (4, 5), None]
    assert [np.count_nonzero(window.roles & Role.ANSWER) for window in windows] == [1, 2, 1]


def test_a_window_longer_than_the_model_takes_is_refused(tiny_model):
    with pytest.raises(InputError, match="takes 96 tokens"):
        tiny_model.windows(example("what", "a"), Windowing(length=97))
