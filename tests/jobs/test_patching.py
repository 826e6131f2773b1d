"""Patched sweeps as a user runs them: their folders, estimates, confirmations and pages."""

import dataclasses
import pathlib

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax import InputError, Role, Windowing
from mrcjax.data.examples import Counterfactual
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.estimator.ratings import Rater
from mrcjax.zones.sweeps import list_conditions
from tests import tiny
from tests.engine import random_conditions

P2Q = [{"zone": "p2q", "op": "patch", "layers": [layer]} for layer in range(tiny.LAYERS)]


@pytest.fixture(scope="module")
def data():
    """Each of twelve short passages has two questions."""
    examples = []
    for each in random_conditions.examples([(3, 8 + at) for at in range(12)]):
        first = each.passage.split()[0]
        examples += [each, tiny.example(f"what {first}", each.passage, first, f"{each.id}b")]
    return tiny.dataset(*examples)


@pytest.fixture(scope="module")
def swept(tiny_model, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("patched") / "run"
    return mrcjax.run_sweep(tiny_model, data, P2Q, counterfactual="question", limit=8, out=out)


def test_the_condition_counterfactual_is_the_other_text_scored_for_the_examples_answer(
    tiny_model, data, swept, tmp_path
):
    stored = mrcjax.open_run(swept).examples().set_index("id")
    swapped = [
        dataclasses.replace(
            each,
            question=stored.counterfactual_question[each.id],
            foil=stored.counterfactual_answer[each.id],
        )
        for each in data.examples
        if each.id in stored.index
    ]
    plain = mrcjax.run_sweep(tiny_model, tiny.dataset(*swapped), [], out=tmp_path / "plain")
    choices = {"counterfactual": "question", "limit": 8, "reverse": True}
    turned = mrcjax.run_sweep(tiny_model, data, P2Q, **choices, out=tmp_path / "turned")

    def rows(sweep, condition):
        own = sweep.answers().query("condition == @condition")
        return own.set_index("id").sort_index()[["answer", "f1", "logit_difference"]]

    for one, other in (
        (rows(swept, "counterfactual"), rows(plain, "baseline")),
        (rows(turned, "baseline"), rows(plain, "baseline")),
        (rows(turned, "counterfactual"), rows(swept, "baseline")),
    ):
        pd.testing.assert_frame_equal(one, other, atol=2e-3)


def test_a_share_is_a_patchs_change_over_the_counterfactuals(swept):
    table = swept.results.set_index("condition")
    changes = table.logit_difference_delta
    np.testing.assert_allclose(table.share[2:], changes[2:] / changes["counterfactual"], rtol=1e-4)
    assert table.share[:2].isna().all() and (table.share_low <= table.share)[2:].all()
    assert "of the rows have a counterpart" in " ".join(mrcjax.open_run(swept).header.notes)


def test_counterfactuals_and_the_direction_are_part_of_a_runs_identity(tiny_model, data, swept):
    own = [dataclasses.replace(e, counterfactual=Counterfactual("who")) for e in data.examples]
    for source, choices, cause in (
        (data, {"counterfactual": "question", "reverse": True}, "reverse is None there"),
        (tiny.dataset(*own), {}, "counterfactuals is"),
    ):
        with pytest.raises(InputError, match=cause):
            mrcjax.run_sweep(tiny_model, source, P2Q, **choices, out=swept.folder)


@pytest.mark.parametrize(
    ("sweep", "choices", "cause"),
    [
        (P2Q, {}, "none of the 24 questions has one"),
        (P2Q, {"counterfactual": "answer"}, "for language models"),
        ("zones", {"counterfactual": "question", "reverse": True}, "Add --op patch"),
        (P2Q, {"counterfactual": "question", "windows": Windowing(length=9)}, "fits one window"),
        ([{"mask": np.ones_like, "op": "patch"}], {}, "cannot be patched"),
        ([{"parts": [P2Q[0], P2Q[0] | {"zone": "head"}]}], {}, "in the same cells"),
    ],
)
def test_what_cannot_be_patched_is_refused(tiny_model, data, tmp_path, sweep, choices, cause):
    with pytest.raises(InputError, match=cause):
        mrcjax.run_sweep(tiny_model, data, sweep, **choices, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_pair_that_needs_several_windows_is_left_out_and_counted(tiny_model, data, tmp_path):
    others = [Counterfactual("who"), Counterfactual(passage="a " * 200), None]
    pairs = zip(data.examples, others, strict=False)
    own = tiny.dataset(*(dataclasses.replace(e, counterfactual=other) for e, other in pairs))
    done = mrcjax.run_sweep(tiny_model, own, [P2Q[0], "p2q"], out=tmp_path)
    assert done.results.n.tolist() == [3, 1, 1, 3]
    notes = " ".join(mrcjax.open_run(done).header.notes)
    assert "1 of 3 questions do not count for a patch: the two do not fit one window" in notes
    assert "1 of 3 questions do not count for a patch: they have no counterfactual" in notes


def test_confirm_draws_counterfactuals_among_the_unseen_questions(tiny_model, data, swept):
    out = swept.folder.parent / "confirmed"
    done = mrcjax.confirm(swept, top=1, model=tiny_model, data=data, out=out)
    seen, fresh = (mrcjax.open_run(each).examples() for each in (swept, done.sweep))
    assert set(seen.passage).isdisjoint(fresh.passage)
    assert set(fresh.counterfactual_question) == set(fresh.question)
    assert done.verdicts.condition[0].endswith("patch") and done.verdicts.delta.notna().all()
    assert mrcjax.confirm(swept, top=1, model=tiny_model, data=data, out=out).verdicts.equals(
        done.verdicts
    )


@pytest.mark.parametrize("fixture", ["tiny_model", "language_model"])
def test_the_screen_of_a_patch_is_its_change_to_first_order(request, data, fixture):
    model = tiny.randomized(request.getfixturevalue(fixture), deviation=0.1)
    settings = Windowing(), mrcjax.Decoding(max_answer_length=5)
    task = Task.of(model, data, *settings, counterfactual="question")
    zones = "r2q" if model.anatomy.causal else "p2q"
    conditions = list_conditions("grid", task.anatomy, zones=zones, op="patch")
    with DevicePool(task, conditions, mrcjax.Effort()) as pool:
        windows = pool.windows(task.data.examples[:4])
        predicted = Rater(pool).screen(windows, float).prediction[:, 2:]
        rows = pool.rows(windows, np.ones((4, len(conditions)), bool), float)
    found = rows["logit_difference"].to_numpy().reshape(4, -1)
    changes = found[:, 2:] - found[:, :1]
    assert np.linalg.norm(predicted - changes) < 0.2 * np.linalg.norm(changes)


def test_a_feed_forward_blocks_mean_is_that_of_its_rows_of_one_role(tiny_model, data):
    task = Task.of(tiny_model, tiny.dataset(*data.examples[:3]), Windowing(), mrcjax.Decoding())
    stack, spec = tiny_model.network.stack(), {"zone": "mlp:question", "layers": [0], "op": "mean"}
    with DevicePool(task, list_conditions([spec], task.anatomy), mrcjax.Effort()) as pool:
        windows = pool.windows(task.data.examples)
        found = pool.rows(windows, np.ones((3, 2), bool), float)["gold_logprob"].to_numpy()

    def logprob(window, treat):
        place = np.arange(len(window))
        x = stack.embed(window.ids, window.roles, place)
        for layer, block in enumerate(stack.blocks):
            outputs, _ = block.attention()(block.project(x, place), window.roles, [])
            x = block.feed(block.mix(x, outputs), treat=None if layer else treat)
        return task.readout.read(stack.head(x), window.roles, task.readout.target(window))[4]

    asking, fed = [own.roles & Role.QUESTION != 0 for (own,) in windows], []
    for (window,), rows in zip(windows, asking, strict=True):
        logprob(window, lambda out, rows=rows: fed.append(out[rows]) or out)
    mean = np.concatenate(fed).mean(0)
    wanted = [
        logprob(window, lambda out, rows=rows: np.where(rows[:, None], mean, out))
        for (window,), rows in zip(windows, asking, strict=True)
    ]
    np.testing.assert_allclose(found[1::2], wanted, atol=2e-3)
    assert abs(found[1::2] - found[::2]).max() > 0.01


def test_explain_patches_from_a_counterfactual_and_marks_the_difference(cli, tiny_folder):
    texts = "--question", "who is it", "--passage", "a b c", "--answer", "b"
    other = "--counterfactual-question", "<what> is it", "--counterfactual-answer", "c"
    assert cli("explain", "--model", tiny_folder, *texts, *other).status == 0
    page = pathlib.Path("explain.html").read_text()
    assert '<mark class="differs">&lt;what&gt;</mark> is it' in page
    assert "Patched in one layer" in page and 'data-condition="mlp:passage layer 2 patch"' in page
