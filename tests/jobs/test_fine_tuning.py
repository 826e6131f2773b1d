import dataclasses
import functools
import json
import os
import resource
import shutil
import signal

import jax
import numpy as np
import pytest

import mrcjax
from mrcjax import InputError, Loop, Recipe, Windowing
from mrcjax.errors import Stopped
from mrcjax.models.network import named_weights
from mrcjax.training.checkpoints import Checkpoints
from tests import tiny

RECIPE = Recipe(steps=60, batch_size=8, learning_rate=0.02, mask="q2")
SHORT = Windowing(length=64)


@pytest.fixture(scope="module")
def train(tmp_path_factory, sample):
    start = tiny.write_model(tmp_path_factory.mktemp("start"), deviation=0.05)
    data = tiny.dataset(
        *(
            tiny.example(e.question, e.passage[: e.answer_span[1]][-90:], e.answers[0], e.id)
            for e in sample.examples[:8]
        )
    )
    return functools.partial(mrcjax.fine_tune, start, data, recipe=RECIPE, windows=SHORT)


@pytest.fixture(scope="module")
def finished(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(out=folder, eval_data=train.args[1], loop=Loop(eval_every=30))
    return folder


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_it_learns_and_leaves_what_a_person_watches(finished):
    rows = history(finished)
    assert [row["step"] for row in rows] == list(range(1, 61))
    assert rows[-1]["loss"] < rows[0]["loss"] / 4
    assert [row["step"] for row in rows if "dev_f1" in row] == [30, 60]
    assert rows[-1]["dev_f1"] > 80
    assert (finished / "loss.png").read_bytes().startswith(b"\x89PNG")
    (events,) = (finished / "tensorboard").iterdir()
    assert events.read_bytes().count(b"tokens_per_second") == 60


def test_only_the_last_evaluation_takes_all_the_dev_data(train, tmp_path):
    updates, loop = [], Loop(eval_every=30, eval_limit=3)
    train(out=tmp_path, eval_data=train.args[1], loop=loop, progress=updates.append)
    assert [each.total for each in updates if each.is_first and each.task == "Evaluating"] == [3, 8]


def test_the_saved_model_keeps_its_mask_and_gives_the_last_dev_figures(finished, train):
    model = mrcjax.load_model(finished / "model")
    assert model.network.trained_mask.name == "q2"
    assert (
        mrcjax.evaluate(model, train.args[1], windows=SHORT)["f1"]
        == history(finished)[-1]["dev_f1"]
    )


def test_sigterm_saves_and_the_same_call_ends_with_the_same_weights(finished, train, tmp_path):
    def terminate(update):
        if update.done == 17:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Stopped):
        train(out=tmp_path, progress=terminate)
    updates = []
    resumed = train(out=tmp_path, progress=updates.append)
    # An accelerator is a step ahead.
    assert updates[0].done == 17 + (jax.default_backend() != "cpu")
    assert resumed.fingerprint == mrcjax.load_model(finished / "model").fingerprint
    assert [row["loss"] for row in history(tmp_path)] == [row["loss"] for row in history(finished)]
    assert train(out=tmp_path, progress=pytest.fail).fingerprint == resumed.fingerprint


@pytest.mark.slow
def test_accumulation_and_rematerialization_give_the_same_losses(finished, train, tmp_path):
    train(out=tmp_path, loop=Loop(microbatch=2, remat=True, keep_checkpoints=False))
    ours, usual = ([row["loss"] for row in history(each)[:15]] for each in (tmp_path, finished))
    np.testing.assert_allclose(ours, usual, rtol=1e-3)
    assert not (tmp_path / "checkpoints").exists()


def test_bfloat16_computes_over_float32_weights(finished, train, tmp_path):
    model = train(out=tmp_path, precision="bfloat16")
    assert {str(array.dtype) for array in named_weights(model.network).values()} == {"float32"}
    ours, exact = history(tmp_path), history(finished)
    assert 0 < abs(ours[0]["loss"] - exact[0]["loss"]) < 0.01
    assert ours[-1]["loss"] < ours[0]["loss"] / 4


def test_nan_stops_the_run_and_the_last_good_checkpoint_stays(train, tmp_path):
    wild = dataclasses.replace(RECIPE, learning_rate=1e30)
    with pytest.raises(InputError, match=r"NaN at step 3\. The checkpoint of step 2 is kept"):
        train(out=tmp_path, recipe=wild, loop=Loop(checkpoint_seconds=1e-9))
    assert (tmp_path / "checkpoints" / "2").exists()
    assert not (tmp_path / "model").exists()


def test_a_changed_recipe_on_an_old_folder_is_refused(finished, train):
    with pytest.raises(InputError, match=r"train\.learning_rate is 0\.02 there and 0\.01 here"):
        train(out=finished, recipe=dataclasses.replace(RECIPE, learning_rate=0.01))


def test_a_folder_with_a_model_from_elsewhere_is_not_overwritten(train, tmp_path):
    tiny.write_model(tmp_path / "model")
    with pytest.raises(InputError, match=r"model/config\.json is in the way"):
        train(out=tmp_path)


def test_the_model_and_its_runs_remember_the_training(finished, train, tmp_path):
    identity = json.loads((finished / "train.json").read_text())["identity"]
    moved = shutil.copytree(finished / "model", tmp_path / "moved")
    done = mrcjax.run_sweep(moved, train.args[1], [], windows=SHORT, out=tmp_path / "run")
    assert mrcjax.open_run(done).header.model.training == identity


def test_a_checkpoint_that_finds_no_room_ends_in_one_line(
    train, cli, tmp_path, monkeypatch, caplog
):
    limits, save = resource.getrlimit(resource.RLIMIT_FSIZE), Checkpoints.save

    def save_without_room(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
        save(*arguments)

    monkeypatch.setattr(Checkpoints, "save", save_without_room)
    words = "--data sample --steps 2 --batch-size 2 --config.windows.length=64 --out out"
    try:
        ended = cli("train", "--model", train.args[0], *words.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ended.status == 1
    assert "File too large" in ended.err.splitlines()[-1]
    assert "Traceback" not in ended.err + caplog.text


def test_the_answer_role_is_refused_in_training(train, tmp_path):
    mask = {"zone": {"rows": ["answer"], "cols": ["question"]}}
    with pytest.raises(InputError, match="cannot be trained with"):
        train(out=tmp_path, recipe=Recipe(mask=mask))
