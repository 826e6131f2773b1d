"""Greedy decoding, made faster by speculation.

A draft of the next tokens is teacher-forced, and kept as far as each of them is the model's own
choice. So the answer never depends on the draft.
"""

from collections.abc import Iterable, Sequence

from mrcjax.engine.fast.causal.token_tree import Predictions
from mrcjax.prompts.windows import Window
from mrcjax.readouts.causal import CausalReadout

#: A step of decoding has so many rows for each pair: its last token, and a draft.
STEP_ROWS = 4
#: The longest ending of an answer that is looked up, if the whole of it is not found.
_LONGEST_CUE = 3


class PromptLookup:
    """Drafts what followed the same tokens before: in a window, or in another answer to it."""

    def __init__(self, window: Window) -> None:
        stop = window.gold[1] + 1 if window.gold else window.prompt_length
        self._seen = _as_text(window.ids[:stop].tolist())
        self._prompts_end = self._seen[window.prompt_length - 1]

    def remember(self, answer: Sequence[int]) -> None:
        if (text := self._prompts_end + _as_text(answer)) not in self._seen:
            self._seen += text

    def draft(self, answer: Sequence[int], most: int) -> list[int]:
        own = self._prompts_end + _as_text(answer)
        for cue in (own, *(own[-size:] for size in range(_LONGEST_CUE, 0, -1))):
            for text in (self._seen, own):
                if (at := text.rfind(cue, 0, -1)) >= 0:
                    return list(map(ord, text[at + len(cue) : at + len(cue) + most]))
        return []


class GreedyAnswer:
    """One pair's answer, as far as it is known."""

    def __init__(
        self, readout: CausalReadout, lookup: PromptLookup, is_wanted: bool = True
    ) -> None:
        self.lookup, self._most = lookup, readout.new_tokens * is_wanted
        self._is_text, self._ends = readout.tokenizer.line_ends
        self._has_text = False
        self.tokens: list[int] = []
        #: The summed log-probability of the tokens.
        self.score = 0.0
        self.is_finished = not self._most

    def next_draft(self) -> list[int]:
        left = self._most - 1 - len(self.tokens)
        return self.lookup.draft(self.tokens, min(STEP_ROWS - 1, left))

    def verify(self, draft: Sequence[int], predicted: Predictions) -> None:
        """Takes the predicted tokens up to the first that differs from the draft, and that one."""
        steps = zip(predicted.tokens.tolist(), predicted.logprobs.tolist(), strict=True)
        for drafted, (token, logprob) in zip([*draft, None], steps, strict=False):
            if self.is_finished:
                break
            self.tokens.append(token)
            self.score += logprob
            is_full = len(self.tokens) == self._most
            self.is_finished = is_full or self._ends[int(self._has_text), token]
            self._has_text |= self._is_text[token]
            if token != drafted:
                break
        if self.is_finished:
            self.lookup.remember(self.tokens)


def _as_text(tokens: Iterable[int]) -> str:
    """Gives each token a character, since Python searches a string fastest."""
    return "".join(map(chr, tokens))
