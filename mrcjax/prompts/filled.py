"""A language model's prompt: a template filled with one example, in one window."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.data.examples import Example
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.template import Template
from mrcjax.prompts.text_tokenizer import TextTokenizer
from mrcjax.prompts.windows import Role, Window

#: The passages that are tokenized to learn how many characters a token has.
_PROBES = 16


class TemplatePrompt:
    def __init__(self, tokenizer: TextTokenizer, template: Template, windowing: Windowing) -> None:
        self.tokenizer, self.template = tokenizer, template
        self.windowing, self.longest = windowing, windowing.tokens
        self._texts = list(map(tokenizer.trusted, template.pieces[::2]))
        before, _, after = (
            each.ids[: 0 if template.is_chat else None] for each in tokenizer.separators
        )
        self._frame = before, after

    def windows(self, examples: Iterable[Example]) -> Iterator[list[Window]]:
        return ([self._window(example)] for example in examples)

    def caveats(self, examples: Sequence[Example]) -> dict[str, list[str]]:
        return {}

    def most_tokens(self, example: Example) -> int:
        """Without tokenizing: each token but a leading space takes a byte."""
        text = self.template.text + example.question + example.passage
        return len(text.encode()) + 1 + sum(map(len, self._frame))

    def sizes(self, examples: Sequence[Example]) -> Float[np.ndarray, "2 example"]:
        text = " ".join(example.passage[:2000] for example in examples[:_PROBES])
        characters = np.array([len(each.question) + len(each.passage) for each in examples])
        lengths = characters * len(self.tokenizer(text)) / max(len(text), 1)
        return np.stack([np.ones(len(examples)), lengths + len(self._window(_filler(1)))])

    def typical(self, length: int) -> Window:
        return self._window(_filler(max(length + 1 - len(self._window(_filler(1))), 1)))

    def _window(self, example: Example) -> Window:
        """Tokenized whole, as the model would be asked, so a token may straddle a slot's edge."""
        text, slots = self._texts[0], {}
        for name, after in zip(self.template.pieces[1::2], self._texts[1:], strict=True):
            own = example.question.strip() if name == "question" else example.passage
            slots[Role[name.upper()]] = len(text), len(text) + len(own)
            text += own + after
        tokens, (before, behind) = self.tokenizer(text), self._frame
        ids = np.concatenate([before, tokens.ids, behind])
        places = np.concatenate(
            [[[-1, -1]] * len(before), tokens.offsets, [[len(text)] * 2] * len(behind)], axis=None
        )
        places = places.reshape(-1, 2).astype(np.int32)
        roles, offsets = np.zeros(len(ids), np.uint32), np.zeros_like(places)
        # The passage comes last, so that a token of both slots counts its characters.
        for role, (start, end) in sorted(slots.items()):
            own_places = places.clip(start, end) - start
            covers = own_places[:, 1] > own_places[:, 0]
            roles[covers] |= np.uint32(role)
            offsets[covers] = own_places[covers]
        is_after = places[:, 0] >= max(end for _, end in slots.values())
        roles = np.where(roles, roles, np.where(is_after, Role.RESPONSE, Role.TEMPLATE)).astype(
            np.uint32
        )
        start, end = example.answer_span or (0, 0)
        is_answer = (roles & Role.PASSAGE != 0) & (offsets[:, 1] > start) & (offsets[:, 0] < end)
        roles[is_answer] |= np.uint32(Role.ANSWER)
        roles[:1] |= np.uint32(Role.FIRST)
        roles[-1:] |= np.uint32(Role.RESPONSE)
        return Window(example, self.tokenizer.names(ids), ids, roles, offsets, None)


def _filler(words: int) -> Example:
    return Example("", "What is the name of the one that it is in?", " ".join(["a"] * words), ())
