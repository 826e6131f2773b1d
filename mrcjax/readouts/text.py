"""Answers as generated text: greedy, up to the end of the first line."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import special

from mrcjax.data.examples import Example
from mrcjax.data.golds import Gold
from mrcjax.data.offsets import find_answer, first_mention
from mrcjax.data.scoring import Scorer
from mrcjax.prompts.spellings import spellings
from mrcjax.prompts.windows import Window
from mrcjax.readouts.causal import GENERATED, CausalReadout, Ids, with_continuations
from mrcjax.readouts.contests import Contest, Margin
from mrcjax.readouts.readout import Columns, OwnAnswer, Readings, logprob_columns, refuse_nan

#: What another answer may do to F1, however wrong this one is and however unlikely the gold one.
_LEAST_CHANGE = 0.05


class TextReadout(CausalReadout):
    name = "text"
    generates = True
    margin_kinds = 1

    def gold_texts(self, example: Example) -> list[str]:
        if example.answers:
            return spellings(example.answers)
        return [self.decoding.no_answer_word] if self.decoding.no_answer else []

    def forced_texts(self, window: Window) -> list[str]:
        """The record's first gold answer is the target until the baseline has picked one."""
        example = window.example
        golds = filter(None, (*example.answers, *self.gold_texts(example)))
        return [next(golds, ""), *self.rivals(example)]

    def candidates(self, window: Window) -> list[Ids]:
        return [self.ids_of(window, each) for each in self.gold_texts(window.example)]

    def following(self, window: Window, logprobs: Float[np.ndarray, " candidate"]) -> Window:
        """The role `answer` goes to the likeliest gold answer that the passage holds."""
        example, texts = window.example, self.gold_texts(window.example)
        ranks = np.argsort(-logprobs, kind="stable")
        likeliest = self.ids_of(window, texts[ranks[0]])
        window = with_continuations(window, [likeliest, *window.continuations[1:]])
        if example.answer_span is None:
            return window
        start, end = example.answer_span
        starts = {example.passage[start:end]: start, **dict(example.answer_starts)}
        golds = [Gold(texts[at], starts.get(texts[at])) for at in ranks]
        found = find_answer(example.passage, golds)
        return window.answered_at(found.span) if found else window

    def followed_text(self, window: Window) -> str:
        return self.tokenizer.decode(window.continuations[0].tolist()).strip()

    def answers(self, windows: Sequence[Window], readings: Readings) -> Columns:
        example, completions = windows[0].example, self.completions(readings)
        refuse_nan(completions.scores, example)
        # Most conditions leave the answer alone, so each distinct one is decoded and scored once.
        places: dict[bytes, int] = {}
        which = [places.setdefault(each.tobytes(), len(places)) for each in completions.tokens]
        distinct = (np.frombuffer(each, completions.tokens.dtype) for each in places)
        written = [tokens[tokens >= 0].tolist() for tokens in distinct]
        scorer = self.scorer.of(example)
        texts = [self._text(tokens, scorer) for tokens in written]
        em, f1 = np.array([scorer(text, example.answers) for text in texts], float)[which].T
        return {
            "answer": np.array(texts, object)[which],
            "score": completions.scores,
            "em": em,
            "f1": f1,
            "truncated": np.array([not self._has_ended(each) for each in written])[which],
            **logprob_columns(completions.logprobs),
        }

    def own_answer(self, windows: Sequence[Window], readings: Readings) -> OwnAnswer:
        """Like a gold answer it lacks the token that ends it, unless it is nothing else."""
        example, generated = windows[0].example, self.completions(readings).tokens[0]
        tokens, scorer = generated[generated >= 0].tolist(), self.scorer.of(example)
        text = self._text(tokens, scorer)
        if self._has_ended(tokens) and tokens[:-1] and self._text(tokens[:-1], scorer) == text:
            tokens.pop()
        return OwnAnswer(text, first_mention(example.passage, text), tokens)

    def with_own_answer(self, window: Window, answer: OwnAnswer) -> Window:
        window = answer.as_gold(window)
        rivals = [self.ids_of(window, each) for each in self.rivals(window.example)]
        return with_continuations(window, [np.array(answer.ids, np.int32), *rivals])

    def contest(self, window: Window, contenders: Any) -> Contest:
        """The one margin is the weakest lead of any generated token."""
        contest = super().contest(window, contenders)
        evidence, target = contenders
        is_generated = target[:, 2] == GENERATED
        odds, leads = evidence[is_generated].T
        # A soft minimum, so that the gradient speaks for every close call.
        contest.slopes[0, is_generated, 1] = special.softmax(-leads)
        scorer = self.scorer.of(window.example)
        _, f1 = scorer(self._text(target[is_generated, 1].tolist(), scorer), window.example.answers)
        # A right answer can lose all. A wrong one gains only as far as the gold one is near.
        behind = special.log_expit(odds).sum() - special.log_expit(contest.standing.gold_odds)
        change = np.nanmax([f1, (1 - f1) * np.exp(-max(behind, 0) / 2), _LEAST_CHANGE])
        return dataclasses.replace(
            contest, margins=np.array([max(leads.min(), 0)]), metric_changes=np.array([change])
        )

    def margins(self, contests: Sequence[Contest]) -> Iterator[Margin]:
        (only,) = contests
        yield Margin(only.margins[0], only.metric_changes[0], {(0, 0): 1})

    def _has_ended(self, tokens: list[int]) -> bool:
        """Whether its own last token stopped the answer, and not `max_answer_length`."""
        has_text, ends = self.tokenizer.line_ends
        return bool(ends[int(has_text[tokens[:-1]].any()), tokens[-1]])

    def _text(self, tokens: list[int], scorer: Scorer) -> str:
        """The text is empty where the model abstains."""
        written = self.tokenizer.decode(each for each in tokens if each not in self.tokenizer.stops)
        line = written.lstrip().partition("\n")[0].strip()
        abstains = self.decoding.no_answer and scorer(line, [self.decoding.no_answer_word])[0]
        return "" if abstains else line
