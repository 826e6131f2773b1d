import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest

import mrcjax
from mrcjax import Decoding, Effort, Windowing
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.estimator import ratings as ratings_module
from mrcjax.estimator.ratings import Rater, Ratings
from mrcjax.estimator.sampling import Sampling, draws
from mrcjax.filling import scheduler
from mrcjax.zones.sweeps import list_conditions
from tests import tiny

EFFORT = Effort(batch_tokens=1024)


@pytest.fixture
def sweep(tiny_model, own_answers, tmp_path):
    run = functools.partial(mrcjax.run_sweep, tiny_model, own_answers, "grid,topk")
    return functools.partial(run, out=tmp_path / "run", effort=EFFORT, windows=Windowing(step=20))


def test_draws_are_uniform_and_depend_on_seed_example_and_condition_alone():
    ids, names = [f"q{n}" for n in range(300)], [f"c{n}" for n in range(200)]
    numbers = draws(0, ids, names)
    np.testing.assert_allclose(np.histogram(numbers, 4)[0] / numbers.size, 0.25, atol=0.01)
    for other in (numbers[::-1], numbers[:, ::-1], draws(1, ids, names)):
        assert abs(np.corrcoef(numbers.ravel(), other.ravel())[0, 1]) < 0.02
    np.testing.assert_array_equal(draws(0, ids[7:9], names[::-5]), numbers[7:9, ::-5])


def test_a_larger_budget_reuses_all_that_was_decoded_and_1_ends_as_the_exact_sweep(
    sweep, tmp_path, monkeypatch
):
    exact, asked, rows = tiny.in_order(sweep(out=tmp_path / "exact").answers()), [], DevicePool.rows
    monkeypatch.setattr(
        DevicePool, "rows", lambda *a, **k: (asked.append(a[2].sum()), rows(*a, **k))[1]
    )
    first, second, last = (sweep(budget=budget).answers() for budget in (0.2, 0.5, 1))
    assert len(first) < len(second) < len(last) == sum(asked)
    both = first.merge(second, on=["condition", "id"], suffixes=("", "_later"))
    assert len(both) == len(first)
    assert (both.probability <= both.probability_later).all()
    assert (both.probability < both.probability_later).any()
    assert (first[first.condition == "p2 top 10"].probability == 0.2).all()
    pd.testing.assert_frame_equal(tiny.in_order(last), exact, atol=1e-4)
    assert not sweep(budget=0.2).results.estimated.any()


def test_conditions_added_later_are_steered_too(tiny_model, sample, tmp_path):
    for name in ("topk", "grid"):
        done = mrcjax.run_sweep(
            tiny_model, sample, name, budget=0.3, limit=9, out=tmp_path, effort=EFFORT
        )
    assert done.answers().probability.nunique() > 5


def test_no_example_is_screened_twice_and_the_wait_shows(sweep, monkeypatch):
    screened, updates, risk = [], [], ratings_module.risk
    monkeypatch.setattr(
        ratings_module, "risk", lambda *given: (screened.append(1), risk(*given))[1]
    )
    monkeypatch.setattr(scheduler, "_PILOT", 4)
    sweep(budget=0.3, limit=10, progress=updates.append)
    assert len(screened) == 10
    assert [each.done for each in updates if each.task == "Screening"][-1] == pytest.approx(1)


def test_what_another_process_adds_during_the_pilot_is_kept(sweep, tmp_path, monkeypatch):
    rate_pilot = Rater.rate_pilot

    def interrupted(*arguments):
        monkeypatch.setattr(Rater, "rate_pilot", rate_pilot)
        sweep.func(*sweep.args[:2], ["cls"], **sweep.keywords, budget=0.3, limit=4)
        return rate_pilot(*arguments)

    monkeypatch.setattr(Rater, "rate_pilot", interrupted)
    assert "cls" in set(sweep(budget=0.3, limit=4).results.condition)


def test_a_sweep_that_the_screen_cannot_rate_leaves_the_scale_alone():
    unrated = Ratings(np.full((3, 2), np.nan), np.tile([1.0, 0.1], (3, 1)), 0.0)
    assert Sampling(0.1, 2.0).raised_to(0.5, unrated) == Sampling(0.5, 2.0)


def test_a_larger_limit_sets_the_scale_again_while_the_pilot_grows(sweep, monkeypatch):
    monkeypatch.setattr(scheduler, "_PILOT", 4)
    updates = []
    for limit in (2, 4, 6):
        sweep(budget=0.3, limit=limit, progress=updates.append)
    assert sum(each.is_first and each.task == "Screening" for each in updates) == 2


def test_pieces_of_another_size_draw_the_same_pairs(sweep, tmp_path):
    one = sweep(budget=0.3, limit=10).answers()
    small = Effort(batch_tokens=1024, piece_seconds=0.005)
    many = sweep(budget=0.3, limit=10, out=tmp_path / "many", effort=small).answers()
    pd.testing.assert_frame_equal(tiny.in_order(one), tiny.in_order(many), atol=1e-4)


@pytest.mark.parametrize("no_answer", [False, True])
def test_the_screen_foresees_changed_answers_and_the_budget_is_kept(sample, tmp_path, no_answer):
    model = mrcjax.load_model(tiny.write_model(tmp_path, deviation=0.25))
    data = tiny.answered_by(model, sample, tmp_path / "own")
    task = Task.of(model, data, Windowing(step=20), Decoding(no_answer=no_answer))
    conditions, windows = list_conditions("grid,layers", model.anatomy), task.windows(data.examples)
    with DevicePool(task, conditions, EFFORT) as pool:
        ratings = Rater(pool).rate(windows)
        f1 = pool.rows(windows, np.ones(ratings.risk.shape, bool), float)["f1"]
    f1 = f1.to_numpy().reshape(ratings.risk.shape)
    changed, live = f1 != f1[:, :1], ratings.flops > 0
    assert changed[ratings.risk > np.median(ratings.risk[live])].sum() > 0.8 * changed.sum() > 20
    # On so few conditions, the real screen would take most of any budget.
    ratings = dataclasses.replace(ratings, screen_flops=ratings.screen_flops / 4)
    probabilities = Sampling().raised_to(0.8, ratings).probabilities(ratings)
    spent = (probabilities * ratings.flops).sum() + ratings.screen_flops
    assert spent / ratings.flops.sum() == pytest.approx(0.8, abs=0.01)
    assert probabilities.min() > 0
