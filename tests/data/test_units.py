import dataclasses
import json

import pytest

import mrcjax
from mrcjax.data.units import units_of, without_units
from mrcjax.data.writing import to_json_lines
from tests import tiny

DOCUMENTS = [
    {"title": "Owls", "text": "An owl slept. It woke", "isgold": False},
    {"title": "Larks", "text": "A lark sang.", "isgold": True},
]


def texts(example, unit, language="en"):
    return [example.passage[slice(*each)] for each in units_of(example, unit, language)]


def test_documents_are_spans_by_name_position_and_mark():
    (each,) = mrcjax.load_data([{"question": "Who?", "ctxs": DOCUMENTS}]).examples
    assert each.spans["Owls"] == each.spans["document_0"] == ((0, 21),)
    assert each.spans["Larks"] == each.spans["document_1"] == each.spans["gold"] == ((23, 35),)
    assert texts(each, "document") == ["An owl slept. It woke", "A lark sang."]
    assert texts(each, "sentence") == ["An owl slept.", "It woke", "A lark sang."]


def test_the_datas_own_numbers_are_not_overwritten_by_positions():
    numbered = [{"name": f"document_{at}", "text": text} for at, text in enumerate("ab", 1)]
    (each,) = mrcjax.load_data([{"question": "Who?", "documents": numbered}]).examples
    assert each.spans == {"document_1": ((0, 1),), "document_2": ((3, 4),)}


def test_plain_text_has_paragraphs_for_documents_and_chinese_has_sentences():
    each = tiny.example("?", " 猫睡了。狗叫了！\n鸟飞了。\n \n鱼游走了\n")
    assert texts(each, "document") == ["猫睡了。狗叫了！\n鸟飞了。", "鱼游走了"]
    assert texts(each, "sentence", "zh") == ["猫睡了。", "狗叫了！", "鸟飞了。", "鱼游走了"]


@pytest.mark.parametrize(
    ("deleted", "left", "start"),
    [
        ([0], "B x.\n\nC x. D.", 8),
        ([1], "A.\n\nC x. D.", 6),
        ([2], "A. B x.\n\nD.", 5),
        ([3, 0], "B x.\n\nC x.", 8),
        ([1, 2], "A.\n\nD.", None),
    ],
)
def test_a_deleted_unit_leaves_one_gap_and_the_answer_moves(deleted, left, start):
    each = dataclasses.replace(tiny.example("?", "A. B x.\n\nC x. D.", "x"), answer_span=(11, 12))
    units = [(0, 2), (3, 7), (9, 13), (14, 16)]
    shortened = without_units(each, [units[at] for at in deleted])
    assert (shortened.passage, shortened.answer_span) == (left, start and (start, start + 1))


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Who?", "ctxs": DOCUMENTS, "response": "A lark", "text": "a field"},
        {"question": "Who?", "contexts": ["A b.", "b c"], "answer": "b?", "ground_truth": "b"},
        {
            "question": "Who?",
            "context": "b a\u2028b",
            "answers": ["b", "z"],
            "answer_start": [4, 0],
        },
        {"question": "Who?", "context": "a", "answer": "", "is_impossible": True, "year": 1},
        {"question": "Who?", "context": "a b", "choice_1": "a", "choice_2": "b", "answer": "B"},
        {"question": "Who?", "context": "a b", "answer": "a", "counterfactual_question": "Why?"},
    ],
)
def test_examples_that_are_written_are_read_back_the_same(tmp_path, record):
    (given,) = mrcjax.load_data([record]).examples
    (path := tmp_path / "again.jsonl").write_text(to_json_lines([given]))
    (again,) = mrcjax.load_data(path).examples
    for name in ("id", "question", "passage", "meant_answers", "spans", "choices", "is_labelled"):
        assert getattr(again, name) == getattr(given, name)
    assert again.counterfactual == given.counterfactual
    assert given.choices or again.answer_span == given.answer_span
    assert set(map(json.dumps, given.fields.values())) <= set(
        map(json.dumps, again.fields.values())
    )
