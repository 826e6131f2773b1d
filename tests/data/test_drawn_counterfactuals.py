import dataclasses

import pytest

from mrcjax import InputError
from mrcjax.data.drawn_counterfactuals import with_drawn_counterfactuals
from tests import tiny

TEXT = "Ann met Bo. Then ANN and Annie left in 1990."


def drawn(kind, *examples, seed=0):
    data = with_drawn_counterfactuals(tiny.dataset(*examples), kind, seed)
    return {each.id: each.counterfactual for each in data.examples}, data


def test_another_question_has_the_same_passage_and_cluster_and_another_answer():
    elsewhere = tiny.example("Who was met?", TEXT, "Bo", "elsewhere")
    found, data = drawn(
        "question",
        tiny.example("Who met?", TEXT, "Ann", "ann"),
        tiny.example("Who left too?", TEXT, "Annie", "half right"),
        tiny.example("When?", TEXT, "1990", "when"),
        dataclasses.replace(elsewhere, passage=f"{TEXT} ", fields={}),
    )
    assert found["ann"].question == found["half right"].question == "When?"
    assert found["ann"].answer == "1990" and found["when"].answer in ("Ann", "Annie")
    assert "elsewhere" not in found and "1 of 4 questions are left out" in data.notices[0]
    named = [dataclasses.replace(e, fields={"cluster": e.id}) for e in data.examples]
    with pytest.raises(InputError, match="suits none"):
        drawn("question", *named)


def test_the_draw_goes_by_the_seed_and_not_by_the_order():
    examples = [tiny.example(f"Which is {e}?", "a b c d e f", e, e) for e in "abcdef"]
    first, _ = drawn("question", *examples)
    assert drawn("question", *examples[::-1])[0] == first
    assert drawn("question", *examples, seed=1)[0] != first


def test_an_answer_is_replaced_throughout_by_one_of_its_type_and_the_spans_move():
    spans = {"end": [(25, 44)], "within": [(1, 2)], "second": [(8, 20)]}
    found, _ = drawn(
        "answer",
        dataclasses.replace(tiny.example("Who met?", TEXT, "Ann", "ann"), spans=spans),
        tiny.example("Who sang?", "Cecilia sang.", "Cecilia", "name"),
        tiny.example("Who won?", "Number 7 won.", "7", "number"),
        tiny.example("Where?", "In Oslo.", "Oslo", "place"),
    )
    other = found["ann"]
    assert set(found) == {"ann", "name"}
    assert other.passage == "Cecilia met Bo. Then Cecilia and Annie left in 1990."
    assert {name: other.passage[slice(*own)] for name, (own,) in other.spans.items()} == {
        "end": "Annie left in 1990.",
        "within": "Cecilia",
        "second": "Bo. Then Cecilia",
        "answer_sentence": "Cecilia met Bo.",
    }
    assert (other.answer, other.answer_span) == ("Cecilia", (0, 7))
