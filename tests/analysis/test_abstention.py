import dataclasses

import numpy as np
import pandas as pd
import pytest

from mrcjax.analysis import rescored, results, slices
from mrcjax.analysis.abstention import abstention_notes
from mrcjax.errors import InputError
from tests.analysis.synthetic import as_format_1, made_up_examples, write_no_answer, write_synthetic

SPLIT = [
    f"{metric}_{kind}{noun}"
    for metric in ("em", "f1")
    for kind in ("answerable", "unanswerable")
    for noun in ("", "_delta", "_delta_low", "_delta_high")
]
PROMPT = "{passage} {question}"


def test_each_kind_of_question_has_the_figures_of_its_slice(tmp_path):
    run = write_no_answer(tmp_path, lean=[0, 2, -2, 0, 0, 0])
    table, sliced = results(run), slices(run, "answerable")
    assert table.loc[0, ["n_answerable", "n_unanswerable"]].tolist() == [80, 40]
    for name in SPLIT:
        metric, kind, *noun = name.split("_")
        expected = sliced[sliced["slice"] == kind]["_".join([metric, *noun])]
        np.testing.assert_allclose(table[name], expected)
    assert table["f1_answerable_delta"][1] < 0 < table["f1_unanswerable_delta"][1]
    empty = run.answers().eval("answer == ''").groupby(run.answers()["condition"]).mean()
    np.testing.assert_allclose(table["abstained"], 100 * empty[table["condition"]])


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_best_f1_is_that_of_a_brute_force_search_and_its_threshold_gives_it(tmp_path, seeds):
    counted = np.ones((6, 120), bool)
    counted[3, ::4] = False
    options = {"lean": [0, 2, -2, 1, 30, -30], "counted": counted}
    runs = [write_no_answer(tmp_path / str(at), seed=at, **options) for at in range(seeds)]
    runs[0].piece_path(next(iter(runs[0].pieces))).unlink()
    answers = pd.concat([run.answers() for run in runs]).dropna(subset="em")
    unanswerable = answers["id"].str[1:].astype(int) % 3 == 0
    tried = [
        answers["span_f1"]
        .where(answers["no_answer_score"] <= answers["span_score"] + threshold, 1.0 * unanswerable)
        .groupby(answers["condition"].to_numpy())
        .mean()
        for threshold in np.arange(-40, 40, 0.5)
    ]
    table = results(runs)
    np.testing.assert_allclose(
        table["best_f1"], 100 * pd.DataFrame(tried).max()[table["condition"]]
    )
    for at, row in table.iterrows():
        assert results(runs, threshold=row.best_threshold)["f1"][at] == pytest.approx(row.best_f1)


@pytest.mark.parametrize("threshold", [-2, 1.5, np.inf])
def test_another_threshold_gives_what_a_sweep_with_it_stores(tmp_path, threshold):
    run = write_no_answer(tmp_path / "old")
    swept = write_no_answer(tmp_path / "new", threshold=threshold)
    columns = ["em", "f1", "abstained", "threshold", "best_f1", *SPLIT]
    pd.testing.assert_frame_equal(
        results(run, threshold=threshold)[columns], results(swept)[columns]
    )
    answers = (
        each.answers().drop(columns="gold_logprob") for each in (*rescored(run, threshold), swept)
    )
    pd.testing.assert_frame_equal(*answers)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (write_synthetic, "did not compete"),
        (lambda folder: write_no_answer(folder, prompt=PROMPT), "a language model"),
        (lambda folder: as_format_1(write_no_answer(folder)), "format 1"),
    ],
)
def test_another_threshold_is_refused_where_the_scores_are_lacking(tmp_path, write, cause):
    with pytest.raises(InputError, match=cause):
        results(write(tmp_path), threshold=1)


def test_format_1_and_language_models_have_all_but_the_best_threshold(tmp_path):
    expected = results(write_no_answer(tmp_path / "new"))[[*SPLIT, "abstained"]]
    old = results(as_format_1(write_no_answer(tmp_path / "old")))
    language_model = results(write_no_answer(tmp_path / "lm", prompt=PROMPT))
    for table in (old, language_model):
        pd.testing.assert_frame_equal(table[expected.columns], expected)
        assert table[["best_f1", "best_threshold"]].isna().all(axis=None)
    assert "format 1" in abstention_notes(old)[-1] and not abstention_notes(language_model)


def test_an_estimated_condition_weights_its_abstentions_and_has_no_best_threshold(tmp_path):
    probability = np.ones((2, 120))
    probability[1] = np.arange(120) % 2 / 2
    run = write_no_answer(tmp_path, ["p2"], lean=[-30, 30], probability=probability)
    table = results(run)
    assert table["abstained"].tolist() == [0, 100]
    assert table["best_f1"].isna().tolist() == [False, True]


def test_a_kind_of_question_that_does_not_occur_has_empty_figures(tmp_path):
    table = results(write_synthetic(tmp_path, "zones", identity={"decoding.no_answer": True}))
    assert not table["n_unanswerable"].any() and table["f1_unanswerable_delta"].isna().all()
    np.testing.assert_allclose(table["f1_answerable_delta"], table["f1_delta"])


@pytest.mark.parametrize(
    ("lean", "words"),
    [
        ([30, 30], "At the baseline the model always abstains"),
        ([-30, -30], "never abstains, though 40 of the 120"),
        ([0, 30], "always abstains under “p2”"),
        ([0, -30], "never abstains under “p2”"),
        ([-1, 3], "Under “p2”, answerable questions lose F1 and unanswerable ones gain it"),
    ],
)
def test_the_notes_name_a_models_habits(tmp_path, lean, words):
    assert words in abstention_notes(results(write_no_answer(tmp_path, ["p2"], lean=lean)))[0]


def test_a_model_that_cannot_abstain_is_called_so_and_others_get_no_note(tmp_path):
    examples = made_up_examples(8)
    plain = write_synthetic(tmp_path / "plain", "zones", examples, dataset="plain")
    examples[0] = dataclasses.replace(examples[0], answers=())
    write_synthetic(tmp_path / "mixed", "zones", examples, dataset="mixed")
    (note,) = abstention_notes(results(tmp_path))
    assert note.startswith("tiny on mixed: The model can never abstain") and "1 of the 8" in note
    assert abstention_notes(results(plain)) == [] and "abstained" not in results(plain)
