import dataclasses
import errno
import functools
import json
import os

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax import Decoding, Effort, InputError, Role, Windowing
from mrcjax.engine.pool import DevicePool
from mrcjax.runtime import devices
from mrcjax.store import writer
from tests import tiny
from tests.processes import two_cores

SMALL_PIECES = Effort(piece_seconds=0.004, batch_tokens=1024)


@pytest.fixture
def sweep(tiny_model, own_answers, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "host_speed", two_cores)
    run = functools.partial(mrcjax.run_sweep, tiny_model, own_answers)
    return functools.partial(run, out=tmp_path / "run", effort=SMALL_PIECES, limit=12)


@pytest.fixture
def decoded(monkeypatch):
    """How many pairs each call of the decoder was asked for."""
    counts, rows = [], DevicePool.rows

    def counting(self, windows, wanted, advance, **choices):
        counts.append(wanted.sum())
        return rows(self, windows, wanted, advance, **choices)

    monkeypatch.setattr(DevicePool, "rows", counting)
    return counts


def rows_in(folder):
    return tiny.in_order(pd.read_parquet(os.fspath(folder / "answers")))


def test_the_folder_holds_what_the_interface_promises(sweep):
    folder = sweep("zones").folder
    assert json.loads((folder / "run.json").read_text())["format"] == 3
    assert "<html" in (folder / "report.html").read_text()
    examples, answers = pd.read_parquet(os.fspath(folder / "examples.parquet")), rows_in(folder)
    assert list(examples) == ["id", "passage_id", "question", "passage", "answers"]
    assert list(answers)[:8] == "condition id answer score em f1 gold_logprob probability".split()  # noqa: SIM905
    assert len(answers) == len(answers.drop_duplicates(["condition", "id"])) == 6 * 12
    results = pd.read_csv(os.fspath(folder / "results.csv"), index_col="condition")
    means = 100 * answers.groupby("condition").f1.mean()[results.index]
    np.testing.assert_allclose(results.f1, means, atol=1e-3)
    np.testing.assert_allclose(results.f1_delta, means - means["baseline"], atol=1e-3)
    assert results.em["baseline"] == 100 > results.em["p2"]


def test_a_pilot_grows_into_a_full_run_without_redoing_its_rows(sweep, decoded, tmp_path):
    sweep("zones", limit=5)
    sweep("zones", limit=12)
    grown = sweep("zones,special")
    sweep("zones", limit=5)
    assert sum(decoded) == 11 * 12
    direct = sweep("zones,special", out=tmp_path / "direct", effort=Effort(batch_tokens=1024))
    pd.testing.assert_frame_equal(rows_in(grown.folder), rows_in(direct.folder), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"windows": Windowing(step=9)}, "windows.step is 128 there and 9 here"),
        ({"decoding": Decoding(no_answer=True)}, "decoding.no_answer"),
    ],
)
def test_a_change_that_would_alter_the_rows_is_refused(sweep, change, named):
    sweep([])
    with pytest.raises(InputError, match=named):
        sweep([], **change)


def test_another_model_precision_mask_or_data_is_refused(sweep, tiny_folder, own_answers, tmp_path):
    folder, model = sweep(["p2"]).folder, mrcjax.load_model(tiny_folder)
    others = {
        "model": (tiny.write_model(tmp_path / "other", seed=1), own_answers),
        "precision": (mrcjax.load_model(tiny_folder, precision="bfloat16"), own_answers),
        "trained_mask": (model.adding_mask("q2"), own_answers),
        "data": (model, "sample"),
    }
    for named, inputs in others.items():
        with pytest.raises(InputError, match=f"another run: {named} is"):
            mrcjax.run_sweep(*inputs, ["p2"], out=folder)
    with pytest.raises(InputError, match="another condition named 'p2'"):
        sweep([{"name": "p2", "zone": "q2"}])


def test_each_different_job_gets_a_folder_of_its_own(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs = [([], 2), ([], 3), (["p2"], 2), ([], 2)]
    folders = [sweep(spec, limit=limit, out=None).folder for spec, limit in jobs]
    assert len(set(folders)) == 3
    assert folders[0] == folders[3]


def test_a_damaged_piece_is_done_again_and_no_other(sweep, decoded, caplog):
    folder = sweep("zones").folder
    whole, (cut, flipped, *_) = rows_in(folder), sorted((folder / "answers").iterdir())
    cut.write_bytes(cut.read_bytes()[:-20])
    content = bytearray(flipped.read_bytes())
    content[40] ^= 0xFF
    flipped.write_bytes(bytes(content))
    (folder / "examples.parquet").unlink()
    decoded.clear()
    pd.testing.assert_frame_equal(rows_in(sweep("zones").folder), whole)
    assert len(decoded) == caplog.text.count("is damaged") == 2


def test_after_a_full_disk_the_finished_part_is_reported_and_the_run_goes_on(
    sweep, tmp_path, monkeypatch
):
    whole, write, fsync = rows_in(sweep("zones", out=tmp_path / "whole").folder), [], os.fsync

    def filling(descriptor):
        write.append(descriptor)
        if len(write) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", filling)
        sweep("zones")
    assert 0 < mrcjax.analysis.results(tmp_path / "run").n.max() < 12
    mrcjax.write_report(tmp_path / "run", tmp_path / "so-far.html")
    assert "unfinished" in (tmp_path / "so-far.html").read_text().lower()
    pd.testing.assert_frame_equal(rows_in(sweep("zones").folder), whole)
    assert not list((tmp_path / "run" / "answers").glob(".*"))


def test_the_pieces_of_a_schedule_that_lost_a_race_are_set_aside(sweep):
    run = mrcjax.open_run(sweep("zones"))
    first, stray = run.piece_path(next(iter(run.pieces))), f"0000000-0000009-{'0' * 16}.parquet"
    first.copy(run.piece_path(stray))
    assert set(writer.tidy(run).list_answers()) == set(run.pieces)
    assert (run.folder / "set-aside" / stray).read_bytes() == first.read_bytes()


def test_a_process_whose_schedule_is_overwritten_adds_to_the_other_one(
    sweep, tmp_path, monkeypatch
):
    theirs, write = sweep(["q2"], out=tmp_path / "theirs").folder, writer.write_piece

    def overruled(*arguments):
        monkeypatch.setattr(writer, "write_piece", write)
        (theirs / "run.json").copy(tmp_path / "run" / "run.json", overwrite=True)
        write(*arguments)

    monkeypatch.setattr(writer, "write_piece", overruled)
    counts = rows_in(sweep(["p2q"]).folder).condition.value_counts()
    assert counts.to_dict() == {"baseline": 12, "p2q": 12, "q2": 12}


def test_a_corrected_field_of_the_data_reaches_the_folder(tiny_model, sample, tmp_path):
    for level in ("easy", "hard"):
        data = tiny.dataset(dataclasses.replace(sample.examples[0], fields={"level": level}))
        done = mrcjax.run_sweep(tiny_model, data, [], out=tmp_path, effort=SMALL_PIECES)
        assert mrcjax.open_run(done).examples().level.tolist() == [level]


def my_p2q(window):
    asks = (window.roles & Role.QUESTION) != 0
    return ~asks[:, None] & asks


def test_a_users_mask_gives_what_the_same_zone_gives(sweep):
    done = sweep(["p2q", my_p2q, {"name": "nothing", "mask": lambda window: False}])
    scores = done.answers().pivot(index="id", columns="condition", values="score")
    np.testing.assert_allclose(scores.my_p2q, scores.p2q, atol=1e-4)
    assert (scores.my_p2q != scores.baseline).all()
    assert (scores.nothing == scores.baseline).all()
    with pytest.raises(InputError, match="another condition named 'my_p2q'"):
        sweep([{"name": "my_p2q", "mask": lambda w: my_p2q(w) & (w.example.id != scores.index[3])}])
    with pytest.raises(InputError, match="Pass its function again"):
        sweep(["p2q"], limit=20)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(lambda w: np.zeros((5, 5), bool), "does not broadcast"), (lambda w: 1.0, "booleans")],
)
def test_a_mask_that_does_not_fit_is_refused(sweep, mask, cause):
    with pytest.raises(InputError, match=cause):
        sweep([mask])


def test_a_mask_that_hides_nothing_is_warned_of(tiny_model, sample, tmp_path, caplog):
    masks = [
        {"name": "slip", "mask": lambda window: window.roles == 99},
        {"name": "fine", "mask": lambda window: window.roles == Role.QUESTION},
    ]
    mrcjax.run_sweep(tiny_model, sample, masks, limit=2, out=tmp_path, effort=SMALL_PIECES)
    assert "'slip' hides nothing" in caplog.text and "'fine'" not in caplog.text


@pytest.mark.parametrize("option", [{"limit": 2.5}, {"limit": "10"}, {"seed": 0.5}])
def test_a_count_must_be_a_whole_number(tiny_model, sample, option):
    with pytest.raises(InputError, match="whole number"):
        mrcjax.evaluate(tiny_model, sample, **option)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"budget": "0.5"}, "budget must be a number"),
        ({"out": ""}, "empty"),
        ({"windows": {"lenght": 64}}, "Did you mean 'length'"),
        ({"labels": {"when": object()}}, "labels must be"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(sweep, option, cause):
    with pytest.raises(InputError, match=cause):
        sweep([], **option)


def test_numpy_numbers_and_a_dictionary_of_settings_are_taken(sweep):
    numbers = {"limit": np.int64(3), "seed": np.uint8(2), "labels": {"seed": np.int32(7)}}
    run = mrcjax.open_run(sweep("zones", zones="q2", layers=1, windows={"length": 64}, **numbers))
    assert (run.size, run.header.seed, run.header.labels.seed) == (3, 2, 7)
    assert run.header.identity["windows.length"] == 64


def test_no_answer_competes_only_where_the_data_has_unanswerable_questions(tiny_model, sample):
    eager = {"decoding": Decoding(threshold=-1000.0), "effort": SMALL_PIECES}
    assert "unanswerable" not in mrcjax.evaluate(tiny_model, sample, limit=3, **eager)
    mixed = tiny.dataset(*sample.examples[:3], tiny.example("who?", "nobody is named"))
    scores = mrcjax.evaluate(tiny_model, mixed, **eager)
    assert (scores["em"], scores["answerable"]["em"], scores["unanswerable"]["em"]) == (25, 0, 100)


def test_evaluate_gives_a_sweeps_abstentions_and_best_threshold(tiny_model, sample, tmp_path):
    own = tiny.answered_by(tiny_model, tiny.dataset(*sample.examples[:6]), tmp_path / "own")
    mixed = tiny.dataset(*own.examples, tiny.example("who?", "nobody is named"))
    eager = {"decoding": Decoding(threshold=-1000.0), "effort": SMALL_PIECES}
    scores = mrcjax.evaluate(tiny_model, mixed, **eager)
    swept = mrcjax.run_sweep(tiny_model, mixed, [], out=tmp_path / "run", **eager).results.iloc[0]
    assert scores["abstained"] == 100 and scores["best_f1"] > scores["f1"]
    for name in ("abstained", "best_f1", "best_threshold"):
        assert scores[name] == pytest.approx(swept[name], abs=1e-3)


def test_a_long_passage_is_searched_to_its_end(tiny_model, sample, tmp_path):
    first = sample.examples[0]
    ending = dataclasses.replace(
        first, passage="a " * 3000 + first.passage, answer_span=(6000, 6003)
    )
    done = mrcjax.run_sweep(tiny_model, tiny.dataset(ending), [], out=tmp_path, effort=SMALL_PIECES)
    assert done.answers().gold_logprob.notna().all()
