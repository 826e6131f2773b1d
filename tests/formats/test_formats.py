"""What any release has stored still opens, and its jobs go on. Never edit the folders here."""

import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax.files.outputs import PRUNING, TRAINING
from mrcjax.models import model
from mrcjax.models.network import named_weights
from mrcjax.store import run
from tests import tiny
from tests.formats.write import DATA, RECIPE, SETTINGS
from tests.formats.write_attribution import attribute_things
from tests.formats.write_choices import sweep_choices
from tests.formats.write_run import sweep_things
from tests.jobs.folders import assert_opens_whole, contents

#: A later version holds only the kinds of folder whose format changed in it.
VERSIONS = sorted(pathlib.Path(__file__).parent.glob("v[0-9]*"))


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(VERSIONS[0], tmp_path / "stored")


def test_there_is_a_folder_of_every_version():
    assert len(VERSIONS) == max(run.FORMAT, model.FORMAT, PRUNING.format, TRAINING.format)


@pytest.mark.parametrize("name", ["encoder", "bidaf"])
def test_a_stored_model_gives_its_stored_answers_and_its_run_grows(stored, name):
    folder = stored / f"{name}-run"
    written = pd.read_csv(folder / "results.csv").set_index("condition").gold_logprob
    np.testing.assert_allclose(mrcjax.analysis.results(folder).gold_logprob, written, atol=1e-3)
    again = [{"name": "again", "zone": "p2q"}]
    answers = tiny.in_order(
        mrcjax.run_sweep(stored / name, DATA, again, out=folder, **SETTINGS).answers()
    )
    old, new = (answers[answers.condition == each] for each in ("p2q", "again"))
    assert old.answer.tolist() == new.answer.tolist()
    np.testing.assert_allclose(old.score, new.score, atol=1e-4)


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda path: path.name)
def test_a_later_run_opens_and_grows_into_what_a_fresh_sweep_gives(stored, version):
    shutil.copytree(VERSIONS[1], stored, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run"))
    shutil.copytree(version, stored, dirs_exist_ok=True)
    written = assert_opens_whole(stored / "run")
    assert written[["best_f1", "attention"]].notna().any().all() and written.n.nunique() > 1
    grown, fresh = (sweep_things(stored, out, limit=None) for out in ("run", "fresh"))
    pd.testing.assert_frame_equal(*(tiny.in_order(e.answers()) for e in (grown, fresh)), atol=1e-4)


def test_a_run_with_choices_opens_and_grows_into_what_a_fresh_sweep_gives(tmp_path):
    shutil.copytree(VERSIONS[1] / "talker", tmp_path / "talker")
    written = assert_opens_whole(shutil.copytree(VERSIONS[2] / "choices", tmp_path / "choices"))
    assert written.logit_difference.notna().all() and written.f1.isna().all()
    grown, fresh = (sweep_choices(tmp_path, out, limit=None) for out in ("choices", "fresh"))
    pd.testing.assert_frame_equal(*(tiny.in_order(e.answers()) for e in (grown, fresh)), atol=1e-4)


def test_an_attribution_keeps_its_questions_and_grows_into_what_a_fresh_one_gives(tmp_path):
    folder = shutil.copytree(VERSIONS[2] / "attribution", tmp_path / "attribution")
    written, (piece,) = pd.read_csv(folder / "attributions.csv"), (folder / "pieces").iterdir()
    grown, fresh = (attribute_things(tmp_path / out, limit=3) for out in ("attribution", "fresh"))
    np.testing.assert_allclose(grown.units.effect[: len(written)], written.effect, rtol=1e-8)
    pd.testing.assert_frame_equal(grown.units, fresh.units, atol=1e-4)
    assert piece.exists() and len(grown.questions) == 3


def test_an_estimate_of_format_2_opens_and_keeps_its_pairs_as_it_grows(stored):
    shutil.copytree(VERSIONS[1], stored, dirs_exist_ok=True)
    written = pd.read_csv(stored / "estimated/results.csv").gold_logprob_delta
    found = mrcjax.analysis.results(stored / "estimated").gold_logprob_delta
    np.testing.assert_allclose(found, written, atol=1e-5)
    before = mrcjax.open_run(stored / "estimated").answers()[["condition", "id", "gold_logprob"]]
    after = sweep_things(stored, "estimated", limit=None, budget=0.6).answers()
    assert len(before.merge(after)) == len(before) < len(after)


def test_a_run_refuses_data_in_which_its_span_has_moved(stored):
    shutil.copytree(VERSIONS[1], stored, dirs_exist_ok=True)
    data, before = stored / "spans.jsonl", contents(stored / "run")
    data.write_text(data.read_text().replace("[[0, ", "[[4, "))
    for dry_run in (True, False):
        with pytest.raises(mrcjax.InputError, match="the span 'subject' had other ranges"):
            sweep_things(stored, "run", limit=None, dry_run=dry_run)
    assert contents(stored / "run") == before


def test_a_stored_checkpoint_is_trained_on_to_the_stored_model(stored):
    updates = []
    options = {"out": stored / "training", "recipe": RECIPE, "progress": updates.append}
    resumed = mrcjax.fine_tune(stored / "start", DATA, **options, **SETTINGS)
    assert updates[0].done == 2
    expected = named_weights(mrcjax.load_model(stored / "encoder").network)
    for name, weight in named_weights(resumed.network).items():
        # A bias that the softmax cancels has only rounding for a gradient, which Adam enlarges.
        np.testing.assert_allclose(weight, expected[name], atol=2e-3, err_msg=name)
