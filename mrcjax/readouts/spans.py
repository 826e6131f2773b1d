"""Answers as spans of the passage, from a start and an end logit for each token.

A network with one logit a token answers with one token. `cls` stands for "no answer".
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mrcjax.data.offsets import first_mention
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.readouts import span_rivals
from mrcjax.readouts.contests import Contest, Followed, Margin, Standing, standing_of
from mrcjax.readouts.readout import (
    Columns,
    Logits,
    OnePassReadout,
    OwnAnswer,
    Readings,
    Roles,
    logprob_columns,
    refuse_nan,
)
from mrcjax.zones.masks import VERY_LOW

#: A reading's fields. The log-probabilities are the gold answer's and then its rivals'.
_START, _END, _SCORE, _NO_ANSWER_SCORE, _LOGPROBS = range(5)
_ABSENT = (-1, -1)


class Contenders(NamedTuple):
    scores: Float[Any, "start extent"]
    no_answer_score: Float[Any, ""]
    #: The log-odds of the gold answer's edges and of its rivals', with their gradient.
    odds: Float[Any, "answer edge"]
    slopes: Float[Any, "answer edge token logit"]


class SpanReadout(OnePassReadout):
    name = "span"

    @property
    def fields(self) -> int:
        return _LOGPROBS + 1 + self.most_rivals

    @property
    def rows(self) -> Role:
        return Role.PASSAGE | Role.CLS if self.decoding.no_answer else Role.PASSAGE

    def prepared(self, window: Window) -> Window:
        """A rival is its first mention in the passage."""
        passage = window.example.passage
        mentions = (first_mention(passage, each) for each in self.rivals(window.example))
        return dataclasses.replace(window, rivals=tuple(map(window.tokens_at, mentions)))

    def with_own_answer(self, window: Window, answer: OwnAnswer) -> Window:
        window = answer.as_gold(window)
        return self.prepared(dataclasses.replace(window, gold=window.tokens_at(answer.span)))

    def target(self, window: Window) -> Int[np.ndarray, "answer 2"]:
        """Gives the first and last token of the gold answer, and of each rival."""
        is_unanswerable = self.decoding.no_answer and not window.example.answers
        spans = [(0, 0) if is_unanswerable else window.gold, *window.rivals]
        spans += [None] * (1 + self.most_rivals - len(spans))
        return np.array([each or _ABSENT for each in spans], np.int32)

    def read(self, logits: Logits, roles: Roles, target: Array) -> Float[Array, " field"]:
        scores = self._span_scores(logits, roles)
        start, extent = jnp.divmod(scores.argmax(), scores.shape[1])
        logprobs = _logprobs(logits, has_role(roles, self.rows), target).sum(-1)
        logprobs = jnp.where(target[:, 0] < 0, jnp.nan, logprobs)
        # XLA's maximum of a large array passes over NaN.
        best = jnp.where(jnp.isnan(scores).any(), jnp.nan, scores.max())
        return jnp.concatenate(
            [jnp.stack([start, start + extent, best, logits[0].sum()]), logprobs]
        )

    def scores(self, readings: Readings) -> Float[np.ndarray, "window condition"]:
        return readings[..., _SCORE]

    def logprobs(self, readings: Readings) -> Float[np.ndarray, "condition answer"]:
        """Each answer counts in the window in which it is likeliest."""
        return np.fmax.reduce(readings[..., _LOGPROBS:], 0)

    def target_logprobs(self, readings: Readings) -> Float[np.ndarray, " condition"]:
        return self.logprobs(readings)[:, 0]

    def answers(self, windows: Sequence[Window], readings: Readings) -> Columns:
        example, scores = windows[0].example, self.scores(readings)
        refuse_nan(scores, example)
        best_window, score = scores.argmax(0), scores.max(0)
        best = readings[best_window, np.arange(len(score))]
        places = np.stack([best_window, best[:, _START], best[:, _END]], 1).astype(int)
        places[score < VERY_LOW / 2] = -1
        # Most conditions leave the answer alone, so each distinct one is cut and scored once.
        distinct, which = np.unique(places, axis=0, return_inverse=True)
        texts = [windows[at].text(start, end) if at >= 0 else "" for at, start, end in distinct]
        scorer = self.scorer.of(example)
        em, f1 = np.array([scorer(text, example.answers) for text in texts], float)[which].T
        span = {"answer": np.array(texts, object)[which], "score": score, "em": em, "f1": f1}
        columns = span | logprob_columns(self.logprobs(readings))
        if not self.decoding.no_answer:
            return columns
        no_answer_score = readings[..., _NO_ANSWER_SCORE].min(0)
        abstains = (places[:, 0] < 0) | (no_answer_score > score + self.decoding.threshold)
        empty: list[Any] = ["", no_answer_score, *scorer("", example.answers)]
        for (name, of_span), of_none in zip(span.items(), empty, strict=True):
            columns[name] = np.where(abstains, of_none, of_span)
            columns[f"span_{name}"] = of_span
        return columns | {"no_answer_score": no_answer_score}

    def own_answer(self, windows: Sequence[Window], readings: Readings) -> OwnAnswer:
        answer = self.answers(windows, readings)["answer"][0]
        if not answer:
            return OwnAnswer("", None)
        best = int(self.scores(readings)[:, 0].argmax())
        earliest = windows[best].offsets[int(readings[best, 0, _START]), 0]
        start = windows[best].example.passage.index(answer, earliest)
        return OwnAnswer(answer, (start, start + len(answer)))

    @property
    def margin_kinds(self) -> int:
        return span_rivals.NO_ANSWER + bool(self.decoding.no_answer)

    def contenders(self, evidence: Logits, tokens: Followed) -> Contenders:
        no_answer_score = evidence[0].sum() - self.decoding.threshold
        of_span = functools.partial(_log_odds, has_role(tokens.roles, self.rows))

        def odds(logits: Logits) -> Float[Array, "answer edge"]:
            return jax.vmap(of_span, (0, None))(tokens.target[:, : logits.shape[1]], logits)

        return Contenders(
            scores=self._span_scores(evidence, tokens.roles),
            no_answer_score=no_answer_score if self.decoding.no_answer else VERY_LOW,
            odds=odds(evidence),
            slopes=jax.jacrev(odds)(evidence),
        )

    def standing(self, contenders: Contenders) -> tuple[Standing, Float[np.ndarray, "token logit"]]:
        """Gives the gold answer's standing, and its gradient with respect to the logits."""
        standing = standing_of(list(contenders.odds))
        slopes = np.tensordot(np.array(standing.slopes), contenders.slopes, 2)
        return standing, slopes.astype(np.float32)

    def contest(self, window: Window, contenders: Contenders) -> Contest:
        standing, slopes = self.standing(contenders)
        return span_rivals.find_contest(
            window,
            contenders.scores,
            contenders.no_answer_score,
            scorer=self.scorer,
            kinds=self.margin_kinds,
            standing=standing,
            standing_slopes=slopes,
        )

    def margins(self, contests: Sequence[Any]) -> Iterator[Margin]:
        return span_rivals.margins(contests)

    def _span_scores(self, logits: Logits, roles: Roles) -> Float[Array, "start extent"]:
        """Gives start logit + end logit of each span, by its start and its length less one."""
        logits = jnp.where(has_role(roles, Role.PASSAGE)[:, None], logits, VERY_LOW)
        if logits.shape[1] == 1:
            return logits
        longest = min(self.decoding.max_answer_length, len(logits))
        ends = jnp.pad(logits[:, 1], (0, longest), constant_values=VERY_LOW)
        return logits[:, :1] + ends[np.arange(len(logits))[:, None] + np.arange(longest)]


def span_label(window: Window) -> Int[np.ndarray, " 2"] | None:
    """Gives what a window is trained toward: `cls`, unless it holds all of the answer.

    An example whose answer is not in its passage would teach something false, and gets `None`.
    """
    is_lost = window.example.answers and window.example.answer_span is None
    return None if is_lost else np.array(window.gold or (0, 0), np.int32)


def span_loss(logits: Logits, roles: Roles, label: Array) -> Float[Array, ""]:
    """Gives the mean of the start's and the end's cross-entropy, over all tokens but padding."""
    return -_logprobs(logits, roles != 0, label).mean()


def _logprobs(
    logits: Logits, among: Bool[Array, " token"], spans: Int[Array, "*span 2"]
) -> Float[Array, "*span edge"]:
    edges = jnp.arange(logits.shape[1])
    logprobs = jax.nn.log_softmax(jnp.where(among[:, None], logits, VERY_LOW), 0)
    return logprobs[spans[..., edges], edges]


def _log_odds(among: Bool[Array, " token"], span: Array, logits: Logits) -> Float[Array, " edge"]:
    is_own = jnp.arange(len(logits))[:, None] == span
    others = jax.nn.logsumexp(jnp.where(among[:, None] & ~is_own, logits, VERY_LOW), 0)
    return jnp.where(span < 0, jnp.nan, jnp.where(is_own, logits, 0).sum(0) - others)
