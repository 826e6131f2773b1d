import json

import pandas as pd
import pytest

import mrcjax
from tests.formats.write import DATA, SETTINGS

SMALL = mrcjax.BiDAF(hidden=8, word_width=8, character_width=4, filters=4, dropout=0.0)


def rate_of(folder):
    return json.loads((folder / "train.json").read_text())["identity"]["train.learning_rate"]


def train(out=None, **recipe):
    recipe = mrcjax.Recipe(steps=200, batch_size=3, **recipe)
    return mrcjax.fine_tune("bidaf", DATA, out=out, recipe=recipe, bidaf=SMALL, **SETTINGS)


@pytest.mark.slow
def test_bidaf_learns_with_no_rate_given(tmp_path):
    train(tmp_path)
    losses = pd.read_json(tmp_path / "metrics.jsonl", lines=True).loss
    assert losses.iloc[-1] < losses[0] / 2


@pytest.mark.slow
def test_what_was_begun_at_the_encoders_rate_keeps_it(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    name = train(learning_rate=3e-5).name
    (folder,) = (tmp_path / "runs").iterdir()
    assert rate_of(folder) == 3e-5
    assert train().name == name
    assert train(folder).fingerprint == mrcjax.load_model(name).fingerprint
    assert "was begun at a learning rate of 3e-05" in caplog.text


@pytest.mark.parametrize(("first", "rate"), [(["--learning-rate=3e-5"], 3e-5), ([], 2e-3)])
@pytest.mark.slow
def test_a_studys_later_seed_takes_the_rate_of_its_first(cli, tmp_path, first, rate):
    sizes = [f"--config.bidaf.{name}=2" for name in ("hidden", "word_width", "filters")]
    data = '[{"name": "d", "train": "sample", "eval": "sample", "train_limit": 2}]'
    study = ["study", "--config.study.models=bidaf", f"--config.study.datasets={data}", *sizes]
    study += ["--config.study.sweeps=[]", "--steps=1", "--batch-size=2", "--limit=2", "--out=s"]
    assert cli(*study, *first).status == 0
    assert cli(*study, "--config.study.seeds=0,1").status == 0
    assert [rate_of(each) for each in tmp_path.glob("s/models/*/*/*/*")] == [rate, rate]
