"""Attribution: its two figures against sweeps, its folder, and the way on to the heads."""

import dataclasses
import json
import pathlib
import shlex

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax import Decoding, InputError, Windowing
from mrcjax.analysis.evidence import Evidence
from mrcjax.attribution.measuring import Measurer
from mrcjax.data.scoring import scorer_of_data
from mrcjax.data.units import without_units
from mrcjax.engine.fast.causal.kv_cache import KVCache
from mrcjax.engine.task import Task
from mrcjax.pages.attribution.attribution import Attribution
from mrcjax.pages.attribution.tables import findings
from mrcjax.store.attributions import Attributed
from tests import tiny

PASSAGE_FIRST = "Passage: {passage}\nQuestion: {question}\nAnswer:"
QUESTION_FIRST = "Question: {question}\nPassage: {passage}\nAnswer:"
SHORT = Decoding(max_answer_length=5)
DOCUMENTS = ["An owl slept. It was late.", "A lark sang. The sun rose. All woke."]
LOG = [
    {
        "question": f"Who sang {at}?",
        "contexts": [*DOCUMENTS, f"Day {at}."],
        "response": "A lark.\nSo.",
    }
    for at in range(4)
]


def logprobs(model, examples, conditions, out, **choices):
    done = mrcjax.run_sweep(model, tiny.dataset(*examples), conditions, out=out, **choices)
    return done.answers().set_index(["condition", "id"]).gold_logprob


@pytest.mark.parametrize(
    ("fixture", "choices", "rows"),
    [
        ("language_model", {"prompt": PASSAGE_FIRST}, "question+template+response"),
        ("language_model", {"prompt": QUESTION_FIRST}, "all"),
        ("tiny_model", {"windows": Windowing(length=28, step=8)}, "all"),
    ],
)
def test_an_effect_is_a_sweeps_on_that_span_and_a_deletion_a_fresh_runs(
    request, tmp_path, fixture, choices, rows
):
    model, choices = request.getfixturevalue(fixture), choices | {"decoding": SHORT}
    example = tiny.example("Who sang?", " ".join(DOCUMENTS), "lark")
    found = mrcjax.attribute(
        model, tiny.dataset(example), target="gold", out=tmp_path / "attributed", **choices
    )
    units = found.units
    spans = {f"u{row.unit}": [(row.start, row.end)] for row in units.itertuples()}
    conditions = [{"name": name, "zone": f"{rows}:{name}"} for name in spans]
    marked = dataclasses.replace(example, spans=spans)
    hidden = logprobs(model, [marked], conditions, tmp_path / "hidden", **choices)[:, "q"]
    np.testing.assert_allclose(units.effect, hidden.baseline - hidden[list(spans)], atol=2e-3)
    deleted = units.dropna(subset="deletion")
    assert set(deleted.unit) == set(units.nlargest(4, "effect").unit) and len(units) == 5
    shortened = [
        dataclasses.replace(without_units(example, spans[f"u{at}"]), id=str(at))
        for at in deleted.unit
    ]
    fresh = logprobs(model, shortened, [], tmp_path / "deleted", **choices)["baseline"]
    wanted = hidden.baseline - fresh[deleted.unit.astype(str)].fillna(-np.inf)
    np.testing.assert_allclose(deleted.deletion, wanted, atol=2e-3)
    assert (abs(units.effect) > 0.01).sum() >= 3


def test_there_is_no_limit_on_units_and_the_passage_is_read_once(language_model, monkeypatch):
    reads, compute = [], KVCache.compute

    def noted(cache, batch, *rest):
        reads.extend(each.positions[each.is_new & (each.positions == 12)] for each in batch)
        compute(cache, batch, *rest)

    monkeypatch.setattr(KVCache, "compute", noted)
    passage = " ".join(["The sun rose over it."] + ["It is."] * 139)
    choices = {"prompt": PASSAGE_FIRST, "decoding": SHORT, "candidates": 1}
    found = mrcjax.attribute(language_model, "Who?", passage, **choices)
    assert len(found.units) == 140 and (found.units.effect != 0).all()
    # A token of the first sentence: once, and again only where that sentence or all is deleted.
    assert len(np.concatenate(reads)) <= 2 + 2 * (found.units.deletion.notna()[0])
    assert found.folder is None and "srcdoc=" in found._repr_html_()


def test_a_folder_goes_on_and_grows_and_refuses_another_job(language_model, tmp_path, monkeypatch):
    measured, measure = [], Measurer.measure

    def noted(self, examples, advance):
        measured.extend(examples)
        return measure(self, examples, advance)

    monkeypatch.setattr(Measurer, "measure", noted)
    choices = {"prompt": PASSAGE_FIRST, "decoding": SHORT, "out": tmp_path, "unit": "document"}
    first = mrcjax.attribute(language_model, LOG, limit=1, **choices)
    (damaged,) = (tmp_path / "pieces").iterdir()
    mrcjax.attribute(language_model, LOG, limit=3, **choices)
    damaged.write_bytes(damaged.read_bytes()[:-20])
    whole = mrcjax.attribute(language_model, LOG, **choices)
    assert len(measured) == 1 + 2 + 2 and len(whole.units) == 4 * 3
    pd.testing.assert_frame_equal(whole.units[:3], first.units, atol=2e-3)
    assert list(pd.read_csv(tmp_path / "attributions.csv")) == list(whole.units)
    assert len(pd.read_csv(tmp_path / "figures/positions.csv")) == 3
    assert (tmp_path / "figures/positions.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(InputError, match="is an attribution, with its own"):
        mrcjax.figure(tmp_path)
    with pytest.raises(InputError, match="holds another job: unit is document there"):
        mrcjax.attribute(language_model, LOG, **choices | {"unit": "sentence"})
    with pytest.raises(InputError, match="is the folder of an attribution"):
        mrcjax.run_sweep(language_model, LOG, "zones", out=tmp_path)


def test_an_answer_may_be_several_sentences_long_unless_a_length_is_given(
    cli, language_folder, monkeypatch
):
    def refuse(model, data, windows, decoding, *_, **__):
        raise InputError(f"It has {decoding.max_answer_length} tokens.")

    monkeypatch.setattr(Task, "of", refuse)
    words = "attribute", "--model", language_folder
    assert "128 tokens" in cli(*words).err
    assert "30 tokens" in cli(*words, "--config.decoding.max_answer_length=30").err
    with pytest.raises(InputError, match="128 tokens"):
        mrcjax.attribute(language_folder, LOG)


@pytest.mark.parametrize("reply", [[], ["--reply", "response"]])
def test_the_suggested_sweep_follows_the_same_answers(cli, language_folder, reply):
    pathlib.Path("log.jsonl").write_text("\n".join(map(json.dumps, LOG)))
    words = "--model", language_folder, "--prompt", PASSAGE_FIRST.replace("\n", " "), *reply
    ended = cli(
        "attribute",
        *words,
        "--data",
        "log.jsonl",
        "--out",
        "a",
        "--config.decoding.max_answer_length=5",
    )
    assert ended.status == 0 and ("add --reply response" in ended.err) != bool(reply)
    suggested = shlex.split(ended.out.partition("evidence:\n")[2].partition("\n\nReport")[0])
    assert "response:evidence" in suggested and "--controls" in suggested
    assert cli(*suggested[1:], "--layers", "0", "--heads", "0", "--out", "heads").status == 0
    answers = mrcjax.open_run("heads").answers().query("condition == 'baseline'")
    questions = pd.read_csv("a/questions.csv", dtype={"id": str}).set_index("id")
    np.testing.assert_allclose(answers.gold_logprob, questions.logprob[answers.id], atol=2e-3)
    assert len(answers) == len(LOG) // 2
    assert not reply or set(questions.answer) == {"A lark.\nSo."}


@pytest.mark.parametrize(
    ("arguments", "choices", "cause"),
    [
        (("Who?", "One text."), {"unit": "document"}, "has several documents"),
        ((LOG,), {"reply": "respons"}, "response"),
        ((LOG,), {"reply": "response", "target": "own"}, "not both"),
        ((LOG,), {"target": "gold"}, "has no answers"),
        ((LOG,), {"prompt": "{question}"}, "nothing to attribute to"),
    ],
)
def test_what_cannot_be_attributed_is_refused(language_model, tmp_path, arguments, choices, cause):
    with pytest.raises(InputError, match=cause):
        mrcjax.attribute(language_model, *arguments, **choices, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def made_up(*rows):
    """Each row has the answer, three deletions, and the fall without the passage."""
    documents = [{"text": "An owl."}, {"text": "A lark.", "isgold": True}, {"text": "No bird."}]
    records = [
        {"question": f"Who {at}?", "ctxs": documents, "answer": "lark", "cluster": at}
        for at in range(len(rows))
    ]
    data = mrcjax.load_data(records)
    found = [
        Attributed(e.id, text, text, False, -1, [0, 9, 18], [7, 16, 26], falls, falls, 0.0, whole)
        for e, (text, falls, whole) in zip(data.examples, rows, strict=True)
    ]
    return Evidence(data.examples, found, "document", "en", scorer_of_data(data, None))


def test_right_and_wrong_answers_are_counted_apart_and_one_from_memory_has_no_evidence():
    evidence = made_up(
        ("It is a lark.", [0.0, 3.0, 0.0], 3.0),
        ("lark", [0.1, 0.0, 0.0], 0.1),
        ("larkspur", [2.0, 1.0, 0.0], 3.0),
        ("owl", [0.1, 0.2, 0.0], 3.0),
    )
    assert evidence.are_right == [True, True, False, False]
    assert [(e.rests_on, e.evidence) for e in evidence.found] == [
        ("one", 1),
        ("none", None),
        ("one", 0),
        ("several", 1),
    ]
    assert evidence.questions().document[:3].tolist() == ["document 1 · gold", "", "document 0"]
    gold = evidence.hits().query("evidence == 'lies in a gold document'").set_index("answers")
    assert gold["mean"].to_dict() == {"all": 50, "right": 50, "wrong": 50}
    assert gold.chance["all"] == pytest.approx(100 / 3) and gold.low["all"] < 50 < gold.high["all"]
    means = evidence.by_position().set_index(["answers", "position"])["mean"]
    assert means["right"].tolist() == pytest.approx([0.05, 1.5, 0])
    assert any("For 1 of 4 answers, not even" in each for each in findings(evidence))
    (axes,) = mrcjax.figure(Attribution("made-up", "made-up", "own", evidence, 8)).axes
    assert [line.get_xdata()[0] for line in axes.lines[1::2]] == list(
        evidence.by_position()["mean"]
    )
