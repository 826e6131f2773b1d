import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax import Decoding, Effort, InputError, Windowing, analysis
from mrcjax.analysis.confirmation import ALONE, joint_tests, verdicts
from mrcjax.analysis.confirmation import Test as Tried
from mrcjax.zones.parsing import parse_condition

EFFORT = Effort(batch_tokens=1024)
SETTINGS = {"windows": Windowing(step=50), "decoding": Decoding(max_answer_length=9)}


@pytest.fixture(scope="module")
def grid(tiny_model, own_answers, tmp_path_factory):
    out = tmp_path_factory.mktemp("confirming") / "grid"
    choices = {"zones": "p2q,p2", "layers": "0,1", "limit": 4, "effort": EFFORT, **SETTINGS}
    return mrcjax.run_sweep(tiny_model, own_answers, "grid", out=out, **choices)


@pytest.fixture(scope="module")
def confirmed(grid, tiny_model, own_answers):
    given = {"model": tiny_model, "data": own_answers, "effort": EFFORT}
    return mrcjax.confirm(grid, top=3, out=grid.folder.parent / "fresh", **given)


def test_the_largest_effects_are_decoded_on_other_passages_with_the_runs_settings(grid, confirmed):
    sizes = grid.results.set_index("condition").gold_logprob_delta
    largest = sizes.abs().nlargest(3).index
    table = confirmed.verdicts
    assert list(table.condition) == [*largest, "together", "all but them"]
    np.testing.assert_allclose(table.found[:3], sizes[largest])
    first, fresh = mrcjax.open_run(grid), mrcjax.open_run(confirmed.sweep)
    assert fresh.size > 0 and not set(first.examples().passage) & set(fresh.examples().passage)
    assert first.header.identity | {"data": ""} == fresh.header.identity | {"data": ""}
    assert list(pd.read_csv(fresh.folder / "verdicts.csv").held) == list(table.held)


def test_the_correction_is_for_the_few_tests_alone(confirmed):
    table = confirmed.verdicts
    p = np.sort(table.p)
    cut = p[p <= 0.05 * np.arange(1, 6) / 5].max(initial=-1)
    assert list(table.held) == list((table.p <= cut) & ~(table.found * table.delta < 0))
    controls = analysis.controls(confirmed.sweep).set_index("condition")
    own = table.set_index("condition").control_delta[controls.index]
    np.testing.assert_allclose(own, controls.gold_logprob_control_delta)


def test_an_effect_that_turns_round_does_not_hold(tiny_model, own_answers, tmp_path):
    done = mrcjax.run_sweep(tiny_model, own_answers, ["p2"], out=tmp_path, effort=EFFORT)
    change = done.results.iloc[1]
    assert change.f1_significant
    for sign, held in ((1, True), (-1, False)):
        tried = Tried(parse_condition("p2"), ALONE, sign * change.f1_delta)
        (row,) = verdicts([tried], mrcjax.open_run(done), "f1").itertuples()
        assert row.held == held and pd.isna(row.beats_control)


def test_the_joint_tests_divide_each_zone_between_them_for_each_operation(tiny_model):
    anatomy = tiny_model.anatomy
    size = anatomy.layers, anatomy.heads
    specs = [
        {"zone": "p2q", "layers": [0], "heads": [1]},
        {"zone": "p2q", "layers": [2]},
        {"zone": "q2", "at": [[1, 0]]},
        {"zone": "q2", "at": [[1, 0]], "op": "zero"},
    ]
    effects = [Tried(parse_condition(each), ALONE) for each in specs]
    together, others, lone = (each.condition for each in joint_tests(effects, anatomy))
    assert (together.name, lone.name) == ("together (hide)", "all but them (zero)")
    for one, other in zip(together.parts, others.parts, strict=True):
        assert one.zone == other.zone and (one.places(*size) ^ other.places(*size)).all()
    assert together.parts[0].places(*size).sum() == 1 + anatomy.heads
    assert lone.parts[0].keep == ((1, 0),)
    assert parse_condition(others.to_json()) == others


def test_another_model_is_refused(grid, tiny_model, own_answers):
    other = dataclasses.replace(tiny_model, family="electra")
    with pytest.raises(InputError, match="is not the model that"):
        mrcjax.confirm(grid, model=other, data=own_answers)


def test_it_says_what_is_missing(grid, tiny_model, own_answers):
    with pytest.raises(InputError, match="Give the run's data with --data"):
        mrcjax.confirm(grid, model=tiny_model)
    seen = dataclasses.replace(own_answers, examples=tuple(own_answers.sample(4, 0)))
    with pytest.raises(InputError, match="has seen every passage"):
        mrcjax.confirm(grid, model=tiny_model, data=seen)


def test_the_command_that_a_grid_suggests_finds_model_and_data(cli, tiny_folder, sample, tmp_path):
    rows = [{"F": e.question, "K": e.passage, "A": e.answers[0]} for e in sample.examples]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/own.json").write_text(json.dumps(rows))
    data = "--data", "data/own.json", "--columns", "question=F,passage=K,answer=A"
    ended = cli(
        "sweep", "--model", tiny_folder, *data, "--sweep", "grid", "--limit", 3, "--out", "g"
    )
    assert "mrcjax confirm g --limit 500" in ended.out
    ended = cli("confirm", "g", "--top", 2, "--limit", 6)
    assert ended.status == 0, ended.err
    assert "Of 2 effects, " in ended.out and "All but them: " in ended.out
    cli("confirm", "g", "--top", 2, "--limit", 9)
    (folder,) = (tmp_path / "runs").iterdir()
    assert list(pd.read_csv(folder / "verdicts.csv").n) == [9] * 4


def test_a_language_model_keeps_its_template(language_model, sample, tmp_path):
    prompt = "Q: {question} P: {passage} A:"
    given = {"prompt": prompt, "decoding": Decoding(max_answer_length=3), "limit": 2}
    first = mrcjax.run_sweep(language_model, sample, ["p2q"], out=tmp_path / "first", **given)
    done = mrcjax.confirm(first, model=language_model, limit=2, out=tmp_path / "fresh")
    assert mrcjax.open_run(done.sweep).header.model.prompt == prompt


def test_a_run_of_format_1_is_confirmed(repository, sample, tmp_path):
    stored = repository / "tests/formats/v1"
    run = shutil.copytree(stored / "encoder-run", tmp_path / "run")
    done = mrcjax.confirm(run, model=stored / "encoder", data=sample, limit=4, out=tmp_path / "new")
    assert done.verdicts.n.max() == 4
