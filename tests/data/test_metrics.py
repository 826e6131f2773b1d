import itertools
import random

import pytest

from mrcjax.data.examples import Example
from mrcjax.data.load import load_data
from mrcjax.data.metrics import metric_for, score_predictions
from mrcjax.errors import InputError


@pytest.mark.parametrize(
    ("language", "prediction", "golds", "em", "f1"),
    [
        ("en", "The  Lark!", ["lark"], 1, 1),
        ("en", "red fox", ["a hare", "quick red fox cub"], 0, 2 / 3),
        ("en", "fox fox", ["fox"], 0, 2 / 3),
        ("en", "fox red", ["red fox"], 0, 1),
        ("en", "“fox”", ["fox"], 0, 0),
        ("en", "@entity1", ["@entity12"], 0, 0),
        ("de", "„der Fuchs“", ["einem Fuchs"], 1, 1),
        ("de", "a Moll", ["Moll"], 0, 2 / 3),
        ("es", "¡el zorro!", ["zorro"], 1, 1),
        ("ar", "الثعلب", ["ثعلب"], 1, 1),
        ("hi", "लोमड़ी।", ["लोमड़ी"], 1, 1),
        ("zh", "《红狐狸》", ["红狐狸。"], 1, 1),
        ("zh", "狸红狐", ["红狐狸"], 0, 2 / 3),
        ("zh", "red fox队", ["fox队"], 0, 4 / 5),
        ("zh", "约1,000.5%", ["1,000.5"], 0, 1 / 2),
        ("ko", "종달새가", ["종달새"], 0, 6 / 7),
        ("ko", "《푸른 숲》!", ["푸른 숲"], 1, 1),
        ("ko", "숲 푸른", ["푸른숲"], 0, 1),
        ("ja", "赤いキツネ", ["キツネ"], 0, 3 / 4),
        ("th", "แมวดำ", ["แมว"], 0, 3 / 4),
        ("th", "แมว ดำ", ["แมว\u200bดำ"], 1, 1),
    ],
)
def test_each_language_is_scored_by_its_own_rules(language, prediction, golds, em, f1):
    assert metric_for(language)(prediction, golds) == pytest.approx((em, f1))


@pytest.mark.parametrize(
    ("passage", "answer", "name"),
    [
        ("红狐狸跑过了田野。", "红狐狸", "cmrc"),
        ("赤いキツネが走った。", "赤いキツネ", "characters"),
        ("종달새가 노래했다.", "종달새", "korquad"),
        ("แมวดำวิ่งเร็ว", "แมวดำ", "characters"),
    ],
)
def test_f1_is_not_by_white_space_for_a_language_without_it(passage, answer, name):
    data = load_data([{"question": "?", "context": passage, "answer": answer}])
    metric = metric_for(data.language)
    assert metric.name == name
    assert 0.7 < metric(answer[:-1], [answer])[1] < 1
    assert metric_for(data.language, name="squad")(answer[:-1], [answer]) == (0, 0)


def test_mlqa_counts_chinese_characters_in_any_order():
    assert metric_for("zh", name="mlqa")("狸红狐", ["红狐狸"]) == (0, 1)


@pytest.mark.parametrize("language", ["en", "de", "zh", "th"])
def test_only_an_empty_prediction_is_right_for_an_unanswerable_question(language):
    metric = metric_for(language, no_answer=True)
    assert [metric("", []), metric("fox", []), metric("", ["fox"])] == [(1, 1), (0, 0), (0, 0)]


def test_the_two_squad_versions_differ_on_a_gold_answer_that_normalizes_to_nothing():
    first, second = metric_for("en"), metric_for("en", no_answer=True)
    assert (first("", ["the"]), second("", ["the"])) == ((1, 0), (1, 1))
    assert (first("", ["the", "fox"]), second("", ["the", "fox"])) == ((1, 0), (0, 0))


def test_an_unknown_metric_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'cmrc'"):
        metric_for("zh", name="cmrc2018")


def test_a_missing_prediction_counts_zero_even_where_there_is_no_answer():
    golds = {"a": ("red fox",), "b": ("hare",), "c": (), "d": ()}
    examples = [Example(key, "?", "", answers) for key, answers in golds.items()]
    predictions = {"a": "red hen", "b": "hare", "c": "", "z": "wren"}
    assert score_predictions(examples, predictions, metric_for("en", no_answer=True)) == {
        "em": 50,
        "f1": 62.5,
        "n": 4,
        "missing": 1,
        "extra": 1,
        "answerable": {"em": 50, "f1": 75, "n": 2},
        "unanswerable": {"em": 50, "f1": 50, "n": 2},
    }
    assert "answerable" not in score_predictions(examples[:2], predictions, metric_for("en"))


@pytest.mark.parametrize(
    ("language", "prediction", "golds", "em", "f1"),
    [
        ("en", "It was the Red Fox, I think.", ["hare", "a red fox"], 1, 1),
        ("en", "It was in 18890.", ["1889"], 0, 0),
        ("en", "It was a red young fox", ["red fox"], 0, 0.8),
        ("en", "It was a fox", ["the"], 0, 0),
        ("en", "", ["fox"], 0, 0),
        ("en", "", [], 1, 1),
        ("en", "There is none.", [], 0, 0),
        ("zh", "答案是北京大学。", ["北京大学"], 1, 1),
        ("zh", "答案是北京。", ["北京大学"], 0, 2 / 3),
        ("ko", "정답은 서울입니다", ["서울"], 1, 1),
    ],
)
def test_contains_finds_the_answer_in_a_sentence(language, prediction, golds, em, f1):
    assert metric_for(language, name="contains")(prediction, golds) == pytest.approx((em, f1))


@pytest.mark.parametrize(("language", "tokens"), [("en", "wxyz"), ("zh", "东南西北")])
def test_contains_is_the_usual_metric_of_the_best_run(language, tokens):
    usual, contains = metric_for(language), metric_for(language, name="contains")
    draw, between = random.Random(0), " " * (language == "en")
    for _ in range(200):
        said = draw.choices(tokens, k=draw.randint(1, 9))
        golds = [between.join(draw.choices(tokens, k=draw.randint(1, 5))) for _ in range(2)]
        runs = itertools.combinations(range(len(said) + 1), 2)
        scores = [usual(between.join(said[start:end]), golds) for start, end in runs]
        assert contains(between.join(said), golds) == tuple(map(max, zip(*scores, strict=True)))
