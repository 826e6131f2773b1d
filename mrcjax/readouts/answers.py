"""Windows' spans → examples' answers, scored."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.data.metrics import Metric
from mrcjax.errors import InputError
from mrcjax.models.network import VERY_LOW
from mrcjax.prompts.windows import Window
from mrcjax.settings import Decoding


def answer_columns(
    windows: Sequence[Window],
    spans: Float[np.ndarray, "window condition field"],
    decoding: Decoding,
    metric: Metric,
) -> dict[str, np.ndarray]:
    """One example's answer, score, EM, F1 and gold log-probability under each condition."""
    example = windows[0].example
    starts, ends, scores, no_answer_scores, gold_logprobs = np.moveaxis(spans, -1, 0)
    if np.isnan(scores).any():
        raise InputError(
            f"The model gives NaN on question {example.id!r}. Try --precision float32."
        )
    best = scores.argmax(0), np.arange(scores.shape[1])
    score = scores[best]
    is_empty = score < VERY_LOW / 2
    if decoding.no_answer:
        no_answer_score = no_answer_scores.min(0)
        is_empty |= no_answer_score > score + decoding.threshold
        score = np.where(is_empty, no_answer_score, score)
    places = np.where(is_empty, -1, [best[0], starts[best], ends[best]]).astype(int)
    # Most conditions leave the answer alone, so each distinct one is cut and scored once.
    distinct, which = np.unique(places.T, axis=0, return_inverse=True)
    texts = [windows[at].text(start, end) if at >= 0 else "" for at, start, end in distinct]
    em, f1 = np.array([metric(text, example.answers) for text in texts], float)[which].T
    return {
        "answer": np.array(texts, object)[which],
        "score": score,
        "em": em,
        "f1": f1,
        "gold_logprob": np.fmax.reduce(gold_logprobs, 0),
    }
