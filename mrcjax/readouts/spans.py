"""Logits → a window's best span, on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from mrcjax.models.network import VERY_LOW, has_role
from mrcjax.prompts.windows import Role, Window
from mrcjax.settings import Decoding

#: All that comes back from the device for one window under one condition.
SPAN_FIELDS = ("start", "end", "score", "no_answer_score", "gold_logprob")


def candidates(decoding: Decoding) -> Role:
    """The tokens whose logits are read."""
    return Role.PASSAGE | Role.CLS if decoding.no_answer else Role.PASSAGE


def gold_span(window: Window, decoding: Decoding) -> Int[np.ndarray, " 2"]:
    """`cls` for an unanswerable question, and -1 where the window lacks the answer."""
    is_unanswerable = decoding.no_answer and not window.example.answers
    return np.array((0, 0) if is_unanswerable else window.gold or (-1, -1), np.int32)


def span_scores(
    logits: Float[Array, "token edge"], roles: UInt8[Array, " token"], longest: int
) -> Float[Array, "start extent"]:
    """Start logit + end logit of each span of the passage, by its start and its length - 1."""
    logits = jnp.where(has_role(roles, Role.PASSAGE)[:, None], logits, VERY_LOW)
    if logits.shape[1] == 1:
        return logits
    longest = min(longest, len(logits))
    ends = jnp.pad(logits[:, 1], (0, longest), constant_values=VERY_LOW)
    return logits[:, :1] + ends[np.arange(len(logits))[:, None] + np.arange(longest)]


def best_span(
    logits: Float[Array, "token edge"],
    roles: UInt8[Array, " token"],
    gold: Int[Array, " 2"],
    decoding: Decoding,
) -> Float[Array, " field"]:
    """The `SPAN_FIELDS` of one window."""
    scores = span_scores(logits, roles, decoding.max_answer_length)
    start, extent = jnp.divmod(scores.argmax(), scores.shape[1])
    read = has_role(roles, candidates(decoding))[:, None]
    logprobs = jax.nn.log_softmax(jnp.where(read, logits, VERY_LOW), axis=0)
    edges = jnp.arange(logits.shape[1])
    gold_logprob = jnp.where(gold[0] < 0, jnp.nan, logprobs[gold[edges], edges].sum())
    return jnp.stack([start, start + extent, scores.max(), logits[0].sum(), gold_logprob])
