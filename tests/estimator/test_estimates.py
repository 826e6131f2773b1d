"""The real screen, draws and intervals over many seeds, against a tiny model's exact grid."""

import dataclasses

import numpy as np
import pytest

import mrcjax
from mrcjax import Decoding, Effort, Windowing
from mrcjax.analysis.changes import changes_of
from mrcjax.analysis.groups import group_runs
from mrcjax.analysis.intervals import estimate
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.estimator.ratings import Rater
from mrcjax.estimator.sampling import Sampling, draws
from tests import tiny

SEEDS = 400
EFFORT = Effort(batch_tokens=1024)
SCREENS = {
    "ours": lambda risk: risk,
    "upside down": lambda risk: 1 / (risk + 0.01),
    "shuffled": lambda risk: np.random.RandomState(0).permutation(risk.ravel()).reshape(risk.shape),
}


@pytest.fixture(scope="module")
def grid(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimates")
    model = mrcjax.load_model(tiny.write_model(folder / "model", deviation=0.25))
    examples = [
        dataclasses.replace(each, id=f"{each.id}-{cut}", passage=each.passage[cut:])
        for each in sample.examples
        for cut in (0, 30, 60, 90)
    ]
    data = tiny.answered_by(model, tiny.dataset(*examples), folder / "own")
    run = mrcjax.open_run(mrcjax.run_sweep(model, data, "grid", out=folder / "run", effort=EFFORT))
    task = Task.of(model, data, Windowing(), Decoding())
    with DevicePool(task, run.conditions, EFFORT) as pool:
        ratings = Rater(pool).rate(task.windows(data.sample(None, 0)))
    return run, dataclasses.replace(ratings, screen_flops=0.0)


@pytest.mark.parametrize("screen", SCREENS)
def test_estimates_average_to_the_exact_deltas_and_intervals_cover_them(grid, screen):
    run, ratings = grid
    ratings = dataclasses.replace(ratings, risk=SCREENS[screen](ratings.risk))
    probability = Sampling().raised_to(0.25, ratings).probabilities(ratings)
    exact = group_runs(run)[0].sample()
    ids, names = list(run.examples().id), [each.name for each in run.conditions]
    truth = estimate(changes_of(exact, "f1"), exact.passages).delta
    assert np.count_nonzero(truth) > 10

    found = []
    for seed in range(SEEDS):
        drawn = (draws(seed, ids, names) < probability).T[None]
        metrics = {"f1": np.where(drawn, exact.metrics["f1"], np.nan)}
        sample = dataclasses.replace(exact, metrics=metrics, probability=drawn * probability.T)
        found.append(estimate(changes_of(sample, "f1"), exact.passages))
    deltas, lows, highs = (
        np.array([getattr(e, name) for e in found]) for name in ("delta", "low", "high")
    )

    changes = (exact.metrics["f1"][0] - exact.metrics["f1"][0, 0]).T
    error = np.sqrt((changes**2 * (1 / probability - 1)).sum(0) / SEEDS) / len(ids)
    assert (np.abs(deltas.mean(0) - truth) <= 4 * error + 1e-6).all()
    assert ((lows <= truth) & (truth <= highs))[:, 1:].mean(0).min() >= 0.93


def test_a_question_that_lacks_one_of_two_spans_never_counts(tiny_model, sample, tmp_path):
    examples = [
        dataclasses.replace(each, spans={"a": [(0, 9)], "b": [(10, 19)] * (at % 2)})
        for at, each in enumerate(sample.examples[:16])
    ]
    sweep = [{"zone": {"rows": ["question"], "cols": ["a", "b"]}}]
    done = mrcjax.run_sweep(
        tiny_model, tiny.dataset(*examples), sweep, budget=0.125, out=tmp_path, effort=EFFORT
    )
    assert done.results.n.tolist() == [16, 8]
