import numpy as np
import pytest

from mrcjax import Role
from mrcjax.data.metrics import metric_for
from mrcjax.models.network import VERY_LOW
from mrcjax.sweep.ratings import risk
from mrcjax.sweep.rivals import find_contest
from mrcjax.sweep.screen import Signs
from tests import tiny

PASSAGE = "the river and the lake " + "a b c " * 10 + "city"


@pytest.fixture
def contest(tiny_model):
    """Takes the scores of some of the passage's phrases, with "" for no answer."""

    def find(gold, scored):
        (window,) = tiny_model.windows(tiny.example("where", PASSAGE, gold))
        scores = np.full((len(window), 30), VERY_LOW)
        places = {
            window.text(start, start + extent): (start, extent)
            for start in reversed(np.flatnonzero(window.roles & Role.PASSAGE))
            for extent in range(min(30, len(window) - 1 - start))
        } | {"": (0, 0)}
        for text, score in scored.items():
            scores[places[text]] = score
        return find_contest(window, scores, metric_for("en"))

    return find


def test_a_rival_that_scores_the_same_is_no_rival(contest):
    found = contest("river", {"river": 9, "the river": 8.9, "river and": 7, "lake": 4})
    np.testing.assert_allclose(found.margins, [2, 5])
    np.testing.assert_allclose(found.stakes, [1, 1])
    np.testing.assert_allclose(found.slopes.sum(1), 0, atol=1e-6)
    # "river" and "river and" start alike, so only their ends tell them apart.
    assert not found.slopes[0, :, 0].any() and found.slopes[0, :, 1].any()


def test_a_wrong_answer_is_measured_against_the_gold_one_however_low_it_ranks(contest):
    others = {" ".join(("a b c " * 10).split()[:size]): 8 for size in range(1, 20)}
    assert contest("city", {"river": 9, **others, "city": -3}).margins.tolist() == [np.inf, 12]


def test_no_answer_is_a_far_rival_and_may_win(contest):
    assert contest("river", {"river": 9, "": 8}).margins.tolist() == [np.inf, 1]
    assert not contest("river", {"river": 8, "": 9}).has_answer


def test_another_window_is_a_risk_as_far_as_it_is_close_and_scores_otherwise(contest):
    def with_second(scored):
        signs = [
            Signs(contest("river", each), np.zeros((1, 2)), np.ones((1, 2)))
            for each in ({"river": 9}, scored)
        ]
        return risk(signs)[0]

    close = with_second({"lake": 8.5})
    assert close > 10 * with_second({"lake": 2}) > 0
    assert close > 10 * with_second({"the river": 8.5})
    assert with_second({"": 20}) == 0
