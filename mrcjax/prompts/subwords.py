"""A checkpoint's subword tokenizer: text → ids, and the characters that each token covers."""

import re

import numpy as np
import tokenizers

from mrcjax.errors import InputError
from mrcjax.prompts.windows import Tokens

#: A space, as byte-level tokenizers write it.
_SPACE = "Ġ"


class SubwordTokenizer:
    """Takes `inner` over. A call changes nothing in it, so threads may share it."""

    def __init__(self, inner: tokenizers.Tokenizer) -> None:
        self._inner = inner
        self.vocabulary: dict[str, int] = inner.get_vocab()
        #: The tokens that are found in a text before it is split.
        self.whole_tokens = [each.content for each in inner.get_added_tokens_decoder().values()]
        # A saved tokenizer often truncates, which would lose a long passage's later windows.
        inner.no_truncation()
        inner.no_padding()
        pair = inner.encode("a", "a")
        tokens = Tokens(
            np.array(pair.ids, np.int32), np.zeros((len(pair), 2), np.int32), pair.tokens
        )
        first, second = ([i for i, s in enumerate(pair.sequence_ids) if s == n] for n in (0, 1))
        if not (first and second and first[0] == 1):
            raise InputError("Its tokenizer does not put one [CLS] token before a pair of texts.")
        self.separators = tokens[:1], tokens[first[-1] + 1 : second[0]], tokens[second[-1] + 1 :]
        #: The segment ids that occur before the passage, and from it on.
        self.segments = set(pair.type_ids[: second[0]]), set(pair.type_ids[second[0] :])

        # The post-processor takes a character off the offsets of a token that starts with a space,
        # even if the tokenizer put that space there itself. So `__call__` trims in its place.
        word = min(filter(re.compile(f"{_SPACE}[a-z]+").fullmatch, self.vocabulary), default=" a")
        text = f"{word[1:]} {word[1:]}"
        theirs = inner.encode(text, add_special_tokens=False).offsets
        inner.post_processor = None
        ours = zip(self(text).offsets, theirs, strict=True)
        #: Whether the offsets that `inner` came with lose a word's first letter.
        self.mends_offsets = any(start < min(end, late) for (start, end), (late, _) in ours)

    def __call__(self, text: str) -> Tokens:
        encoding = self._inner.encode(text, add_special_tokens=False)
        names = encoding.tokens
        starts, ends = np.array(encoding.offsets, np.int32).reshape(-1, 2).T
        (solid,) = np.nonzero(np.frombuffer(f"{text}.".encode("utf-32-le"), "<u4") != ord(" "))
        starts = np.minimum(solid[np.searchsorted(solid, starts)], ends)
        ends = np.where([name == _SPACE for name in names], starts, ends)
        offsets = np.stack([starts, ends], axis=1).astype(np.int32)
        return Tokens(np.array(encoding.ids, np.int32), offsets, names)
