"""An attribution's two figures, against transformers."""

import numpy as np
import pytest
import scipy.special

import mrcjax
from mrcjax import Role
from tests import tiny
from tests.reference import pytorch
from tests.reference import test_language_families as language

SENTENCES = ["Ada built the mill.", "It lies by the river.", "That was in 1867.", "Bob came."]
QUESTION_FIRST = "Question: {question}\nPassage: {passage}\nAnswer:"


def asked(sentences):
    return mrcjax.Example("q", "Who built it?", " ".join(sentences), ("Ada",))


def in_unit(window, roles, start, end):
    offsets = np.zeros((len(roles), 2))
    offsets[: len(window)] = window.offsets
    return (roles & Role.PASSAGE > 0) & (offsets[:, 0] < end) & (offsets[:, 1] > start)


def masked(model, cells):
    return np.broadcast_to(cells, (model.anatomy.layers, model.anatomy.heads, *cells.shape))


def written_logprob(model, theirs, example, unit=(0, 0), after_passage=False):
    (window,), gold = model.windows(example), model.tokenizer(" Ada").ids
    ids, roles = np.append(window.ids, gold), np.append(window.roles, np.zeros_like(gold))
    rows = np.arange(len(ids)) > after_passage * np.flatnonzero(roles & Role.PASSAGE)[-1]
    cells = rows[:, None] & in_unit(window, roles, *unit)
    logprobs = scipy.special.log_softmax(language.logits(theirs, ids, masked(model, cells)), -1)
    return logprobs[np.arange(len(window), len(ids)) - 1, gold].sum()


@pytest.mark.parametrize("prompt", [language.PROMPT, QUESTION_FIRST])
def test_a_language_models_effects_and_deletions_are_pytorchs(tmp_path, prompt):
    folder = language.write_checkpoint(tmp_path / "theirs", "llama")
    model, theirs = mrcjax.load_model(folder).with_prompt(prompt), language.load(folder)
    example, after_passage = asked(SENTENCES), prompt == language.PROMPT
    choices = {"answer": "Ada", "target": "gold", "candidates": 4}
    units = mrcjax.attribute(model, example.question, example.passage, **choices).units
    whole = written_logprob(model, theirs, example)
    ranges = zip(units.start, units.end, strict=True)
    hidden = [written_logprob(model, theirs, example, each, after_passage) for each in ranges]
    shortened = (asked(SENTENCES[:at] + SENTENCES[at + 1 :]) for at in range(4))
    deleted = [written_logprob(model, theirs, each) for each in shortened]
    np.testing.assert_allclose(units.effect, whole - np.array(hidden), atol=1e-3)
    np.testing.assert_allclose(units.deletion, whole - np.array(deleted), atol=1e-3)
    assert units.effect.abs().min() > 0.01


def test_an_encoders_effects_are_pytorchs(tmp_path):
    folder = pytorch.write_checkpoint(tmp_path / "theirs", "bert")
    model, theirs = mrcjax.load_model(folder), pytorch.load(folder)
    example = tiny.example("Who built it?", " ".join(SENTENCES), "Ada")
    choices = {"answer": "Ada", "target": "gold"}
    units = mrcjax.attribute(model, example.question, example.passage, **choices).units
    (window,) = model.windows(example)

    def logprob(start, end):
        cells = np.tile(in_unit(window, window.roles, start, end), (len(window), 1))
        mask = masked(model, cells)[None]
        logits = pytorch.logits(theirs, window.ids[None], window.roles[None], mask)[0].detach()
        allowed = window.roles & Role.PASSAGE > 0
        logprobs = scipy.special.log_softmax(np.where(allowed[:, None], logits, -np.inf), 0)
        return logprobs[window.gold[0], 0] + logprobs[window.gold[1], 1]

    hidden = list(map(logprob, units.start, units.end))
    np.testing.assert_allclose(units.effect, logprob(0, 0) - np.array(hidden), atol=1e-3)
    assert units.effect.abs().max() > 0.05
