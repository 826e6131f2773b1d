"""A window's best span, and the rivals that would change its EM or F1 if they won."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from mrcjax.data.metrics import Metric
from mrcjax.data.windows import Window
from mrcjax.models.network import VERY_LOW

#: Near rivals overlap the best span, and far ones do not. They need a gradient each: a near
#: rival mostly shares the best span's fate, so its margin says nothing of a far one.
KINDS = ("near", "far")
#: Of each kind, so many of the highest spans are scored against the gold answers.
_SCORED = 16

Spans = Int[np.ndarray, "span 2"]


@dataclasses.dataclass(frozen=True)
class Contest:
    best_score: float
    #: False where "no answer" wins.
    has_answer: bool
    #: The best span's EM and F1.
    outcome: Float[np.ndarray, " 2"]
    #: Its lead over each kind of rival, and by how much those would move EM or F1.
    margins: Float[np.ndarray, " kind"]
    stakes: Float[np.ndarray, " kind"]
    #: The gradient of each margin with respect to the logits.
    slopes: Float[np.ndarray, "kind token edge"]


def find_contest(
    window: Window, scores: Float[np.ndarray, "start extent"], metric: Metric
) -> Contest:
    """`scores[0, 0]` is that of "no answer"."""
    starts, extents = np.nonzero(scores > VERY_LOW / 2)
    margins, stakes = np.full(len(KINDS), np.inf), np.zeros(len(KINDS))
    slopes = np.zeros((len(KINDS), len(scores), 2), np.float32)
    if not len(starts):
        return Contest(VERY_LOW, False, np.zeros(2), margins, stakes, slopes)
    order = np.argsort(-scores[starts, extents], kind="stable")
    spans = np.column_stack([starts, starts + extents])[order]
    ranked, (outcome,) = scores[starts, extents][order], _outcomes(window, spans[:1], metric)
    is_near = (spans[:, 0] <= spans[0, 1]) & (spans[:, 1] >= spans[0, 0])
    for kind, is_member in enumerate((is_near, ~is_near)):
        rivals = _worth_scoring(window, spans, is_member)
        if not len(rivals):
            continue
        changes = np.abs(_outcomes(window, spans[rivals], metric) - outcome).max(1)
        if changes.any():
            rivals, changes = rivals[changes > 0], changes[changes > 0]
        # A soft maximum, so that the gradient speaks for every close rival.
        shares = special.softmax(ranked[rivals])
        margins[kind], stakes[kind] = ranked[0] - ranked[rivals[0]], shares @ changes
        np.add.at(slopes[kind], (spans[[0, *rivals]], [0, 1]), np.append(1, -shares)[:, None])
    return Contest(ranked[0], spans[0, 0] > 0, outcome, margins, stakes, slopes)


def _worth_scoring(
    window: Window, spans: Spans, is_member: Bool[np.ndarray, " span"]
) -> Int[np.ndarray, " rival"]:
    """The highest members but the best span itself, and the gold answer however low it ranks."""
    members = np.flatnonzero(is_member[1:]) + 1
    gold = window.gold if window.example.answers else (0, 0)
    is_gold = (spans[members] == (gold or (-1, -1))).all(1)
    return members[is_gold | (np.arange(len(members)) < _SCORED)]


def _outcomes(window: Window, spans: Spans, metric: Metric) -> Float[np.ndarray, "span 2"]:
    texts = (window.text(start, end) if start else "" for start, end in spans)
    return np.array([metric(text, window.example.answers) for text in texts])
