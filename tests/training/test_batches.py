import dataclasses

import numpy as np
import pytest

from mrcjax import Windowing
from mrcjax.training.batches import Batches
from tests.tiny import example

EVERY_LENGTH = range(1, 97)
EXAMPLES = [example("who", "a " * (n % 60) + f"b{n}", f"b{n}", id=f"q{n}") for n in range(203)]


@pytest.fixture
def batches(tiny_model):
    def batches(examples=EXAMPLES, seed=0):
        return Batches(examples, tiny_model, Windowing(length=96), 8, seed)

    return batches


def contents(batches, steps):
    found = (batches.at(step, EVERY_LENGTH) for step in steps)
    return [tuple(row[row > 0]) for batch in found for row in batch.ids[batch.shares > 0]]


def test_each_epoch_has_every_window_once_in_an_order_of_its_own(batches):
    first, second = contents(batches(), range(26)), contents(batches(), range(26, 52))
    assert len(first) == len(set(first)) == 203
    assert set(first) == set(second)
    assert second != first != contents(batches(seed=1), range(26))


def test_a_batch_depends_on_the_seed_and_the_step_alone(batches):
    walked = batches()
    contents(walked, range(40))
    for one, other in zip(walked.at(30, [96]), batches(EXAMPLES[::-1]).at(30, [96]), strict=True):
        np.testing.assert_array_equal(one, other)


def test_little_is_spent_on_padding(batches):
    found = [batches().at(step, EVERY_LENGTH) for step in range(0, 26, 5)]
    roles = np.concatenate([batch.roles[batch.shares > 0].ravel() for batch in found])
    assert (roles == 0).mean() < 0.1
    assert all(batch.shares.sum() == pytest.approx(1) for batch in found)


def test_an_unanswerable_question_is_labelled_cls_and_a_lost_answer_is_left_out(batches, caplog):
    lost = dataclasses.replace(example("who", "a b c", "b", id="lost"), answer_span=None)
    batch = batches([example("who", "a"), example("who", "a b", "b", id="found"), lost]).at(0, [8])
    assert batch.labels[batch.shares > 0].tolist() == [[0, 0], [4, 4]]
    assert "not in their passage: lost" in caplog.text
