import numpy as np
import pytest

from mrcjax.analysis import question_types, results, slices
from mrcjax.errors import InputError
from tests.analysis.synthetic import write_synthetic


def types_of(question, *args, **kwargs):
    row = question_types([question], *args, **kwargs).iloc[0]
    return set(row.index[row])


def test_question_words_are_whole_words_unless_the_papers_rule_is_asked_for():
    assert types_of("What's the whole show?") == {"what"}
    assert types_of("What's the whole show?", substring=True) == {"what", "who", "how"}


@pytest.mark.parametrize(
    ("question", "language", "expected"),
    [
        ("他为什么离开？", "zh", "why"),
        ("这座山被称为什么？", "zh", "what"),
        ("他什么时候出生？", "zh", "when"),
        ("学校在哪里？", "zh", "where"),
        ("哪个队赢了？", "zh", "which"),
        ("متى خرج من البيت؟", "ar", "when"),
        ("Welcher Fluss ist länger?", "de", "which"),
    ],
)
def test_other_languages_have_their_own_question_words(question, language, expected):
    assert types_of(question, language) == {expected}


def test_an_effect_on_one_question_type_shows_in_that_slice_alone(tmp_path):
    em = np.ones((2, 280))
    em[1, 4::7] = 0
    table = slices(write_synthetic(tmp_path, ["p2"], 280, em=em)).query("condition == 'p2'")
    assert table.query("em_significant")[["slice", "n", "em_delta"]].to_numpy().tolist() == [
        ["why", 40, -100]
    ]


@pytest.mark.parametrize(("by", "count"), [("length", 4), ("title", 2), ("year", 4)])
def test_slices_of_an_estimated_run_add_up_to_its_results(tmp_path, by, count):
    probability = np.where(np.random.default_rng(0).random((2, 120)) < 0.5, 0.5, 0)
    probability[0] = 1
    run = write_synthetic(tmp_path, ["p2q"], probability=probability)
    table = slices(run, by).query("condition == 'p2q'")
    assert (len(table), table["n"].sum()) == (count, 120)
    whole = results(run)["em_delta"][1]
    assert np.average(table["em_delta"], weights=table["n"]) == pytest.approx(whole)


def test_what_cannot_be_sliced_by_is_refused(tmp_path):
    run = write_synthetic(tmp_path, ["p2"], language="th")
    with pytest.raises(InputError, match="Did you mean 'title'"):
        slices(run, "titel")
    with pytest.raises(InputError, match="language 'th'"):
        slices(run)


@pytest.mark.parametrize("wrong", [{"bins": "4"}, {"bins": 0}, {"substring": "no"}, {"runs": ""}])
def test_an_argument_of_the_wrong_type_is_refused_by_name(tmp_path, wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))} "):
        slices(**{"runs": tmp_path} | wrong)


def test_a_function_gives_each_example_one_label_several_or_none(tmp_path):
    def labels(example):
        if example.answers and example.year < 1910:
            return ["early", example["title"], "early"]
        return None if example.id == "q10" else []

    table = slices(write_synthetic(tmp_path, [], 20), labels)
    sizes = [("article 0", 6), ("article 1", 4), ("early", 10), ("(missing)", 1)]
    assert list(zip(table["slice"], table["n"], strict=True)) == sizes


def test_a_function_that_gives_a_field_slices_as_that_field_does(tmp_path):
    run = write_synthetic(tmp_path, "zones")
    assert slices(run, lambda example: example.title).equals(slices(run, "title"))


@pytest.mark.parametrize(("label", "fault"), [({"a": 1}, "example 'q0'"), ([], "gave 0 labels")])
def test_a_function_that_gives_no_label_is_refused(tmp_path, label, fault):
    with pytest.raises(InputError, match=fault):
        slices(write_synthetic(tmp_path, [], 4), lambda _: label)
