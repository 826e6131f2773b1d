"""Random conditions with operations and spans, and examples that have those spans."""

import dataclasses

import numpy as np
from hypothesis import strategies as st

from mrcjax.engine.means import mean_conditions, no_means
from mrcjax.zones.zones import ROLES
from tests import tiny

SPANS = ["head_start", "tail", "question_word", "answer_sentence"]
WITH_CONTROLS = {"zone": "question:tail", "at": [[0, 1], [1, 0]]}


def examples(sizes, seed=0):
    words, rng = tiny.vocabulary()[-200:-10], np.random.RandomState([seed, len(sizes)])
    for at, (asked, told) in enumerate(sizes):
        question, passage = np.split(rng.choice(words, asked + told, replace=False), [asked])
        text, answer = " ".join(passage), " ".join(passage[told // 2 :][:2])
        each = tiny.example(" ".join(["who", *question]), text, answer, id=f"q{at}")
        spans = {"head_start": [(0, len(passage[0]))], "tail": [(len(text) - 1, len(text))]}
        yield dataclasses.replace(each, spans=spans)


def specs(anatomy, ops):
    """Each has hidden parts, and at most one part under one of `ops`: every form is compiled."""
    roles = [name for name, role in ROLES.items() if role & anatomy.roles] + SPANS
    side = st.lists(st.sampled_from(roles), min_size=1, max_size=3)
    named = st.sampled_from([name for name in anatomy.zones if name != "uniform"])
    zone = named | st.fixed_dictionaries({"rows": side, "cols": side})
    layer, head = st.integers(0, anatomy.layers - 1), st.integers(0, anatomy.heads - 1)
    pairs = st.lists(st.tuples(layer, head), min_size=1, max_size=3)
    listed = {"layers": st.lists(layer, min_size=1), "heads": st.lists(head, min_size=1)}
    where = st.fixed_dictionaries({"zone": zone, "at": pairs}) | st.fixed_dictionaries(
        {"zone": zone}, optional={**listed, "keep": pairs}
    )

    def acted(part, op, factor):
        return [{**part, "op": op, "factor": factor if op.startswith("scale") else None}]

    factors = st.sampled_from([-1, 0.25, 1, 3])
    one_acted = st.builds(acted, where, st.sampled_from(ops), factors)
    parts = st.lists(where, min_size=1, max_size=3) | st.builds(
        list.__add__, one_acted, st.lists(where, max_size=1)
    )
    return st.lists(parts, min_size=1, max_size=6).map(
        lambda found: [{"name": str(at), "parts": each} for at, each in enumerate(found)]
    )


def give_means(engine):
    """Made up, and the same for any engine with those conditions."""
    for seed, (key, condition) in enumerate(mean_conditions(engine.tables).items()):
        shape = no_means(engine.network, condition).shape
        engine.tables.means[key] = np.random.RandomState(seed).randn(*shape).astype(np.float32)
