"""Explanations with made-up attention, which need no model."""

import re

import numpy as np
import pandas as pd

from mrcjax.data.examples import Example
from mrcjax.pages.explain.explanation import Explanation
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.windows import Tokens
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.sweeps import list_conditions

QUESTION = "Where is the pencil?"
PASSAGE = "The book is on the desk, and the pencil is on the armchair."
SMALL = Anatomy(layers=3, heads=2)


class Pieces:
    """Cuts words every four letters and Chinese at each character. It knows no token's name."""

    vocabulary = None
    separators = tuple(
        Tokens(np.zeros(1, int), np.zeros((1, 2), int), [name])
        for name in ("[CLS]", "[SEP]", "[SEP]")
    )

    def __call__(self, text):
        spans = [found.span() for found in re.finditer(r"[^\W\u4e00-\u9fff]{1,4}|\S", text)]
        return Tokens(np.ones(len(spans), int), np.array(spans), ["[UNK]"] * len(spans))


def made_up(question=QUESTION, passage=PASSAGE, answer="the armchair", anatomy=SMALL, length=512):
    """Hiding `p2q`, in all layers or in layer 1, turns the answer into the passage's first word."""
    start = passage.index(answer)
    example = Example("q", question, passage, (answer,), (start, start + len(answer)))
    (windows,) = Windowing(length=length).cut([example], Pieces())
    index, window = next((at, each) for at, each in enumerate(windows) if each.gold)
    shape = anatomy.layers, anatomy.heads, len(window), len(window)
    weights = np.exp(2 * np.random.default_rng(0).standard_normal(shape, np.float32))
    weights /= weights.sum(-1, keepdims=True)
    conditions = list_conditions("zones,layers" if anatomy.layers > 1 else "zones", anatomy)
    answers = pd.DataFrame([each.columns() for each in conditions])
    answers["changed"] = answers.condition.isin(["p2q", "p2q layer 1"])
    answers["answer"] = np.where(answers.changed, passage.split()[0], answer)
    answers["baseline_probability"] = np.where(answers.changed, 0.125, 0.75)
    return Explanation("made-up", anatomy, None, window, index, len(windows), weights, answers)


def token_at(explained, text, role):
    """The place in the window of the token that starts where `text` does."""
    window = explained.window
    source = window.example.question if role.name == "QUESTION" else window.example.passage
    starts_there = window.offsets[:, 0] == source.index(text)
    return int(np.flatnonzero(starts_there & (window.roles & role.value > 0))[0])


def point(explained, layer, head, rows, column):
    """Gives all the attention of those rows to one token."""
    explained.attention[layer, head, rows] = np.eye(len(explained.window))[column]
