"""A language model's tokenizer, for which users' text is only ever text."""

import functools
import re
import secrets
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import tokenizers
from jaxtyping import Bool, Int

from mrcjax.errors import InputError
from mrcjax.prompts.windows import Tokens

#: Added tokens that steer a model, though it does not call them special: `<think>`, `[INST]`.
_MARKUP = re.compile(r"<.+>|\[.+\]")
#: Some chat templates state today's date, which would make each day's run another.
_DATE = "26 Jul 2024"


class TextTokenizer:
    """`theirs` is transformers' tokenizer. `ends` are the ids that end a text, and `rows` how many
    tokens the model has."""

    def __init__(self, theirs: Any, ends: Collection[int], rows: int) -> None:
        self._theirs, self._rows = theirs, rows
        self.ends = tuple(sorted({*ends, theirs.eos_token_id} - {None}))
        inner = self._inner = tokenizers.Tokenizer.from_str(theirs.backend_tokenizer.to_str())
        inner.no_truncation()
        inner.no_padding()
        self.vocabulary: dict[str, int] = inner.get_vocab()
        framed = inner.encode("a")
        frame = Tokens(
            np.array(framed.ids, np.int32), np.zeros((len(framed), 2), np.int32), framed.tokens
        )
        own = [at for at, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self.separators = frame[: own[0]], frame[:0], frame[own[-1] + 1 :]
        # It would also trim the spaces off the offsets.
        inner.post_processor = None
        # A special token's name is never matched. A template's are swapped for aliases that are.
        special = [
            token
            for token in inner.get_added_tokens_decoder().values()
            if token.special or _MARKUP.fullmatch(token.content)
        ]
        inner.add_special_tokens([_like(token, token.content, True) for token in special])
        inner.encode_special_tokens = True
        secret = secrets.token_hex(12)
        self._aliases = {token.content: f"<{secret}{at}>" for at, token in enumerate(special)}
        inner.add_tokens([_like(token, self._aliases[token.content], False) for token in special])
        self._real_ids = {
            inner.token_to_id(alias): self.vocabulary[name] for name, alias in self._aliases.items()
        }

    def __call__(self, text: str) -> Tokens:
        encoding = self._inner.encode(text, add_special_tokens=False)
        ids = [self._real_ids.get(each, each) for each in encoding.ids]
        offsets = np.array(encoding.offsets, np.int32).reshape(-1, 2)
        return Tokens(np.array(ids, np.int32), offsets, encoding.tokens)

    def trusted(self, text: str) -> str:
        """A template's text, changed so that a call reads its special tokens as such."""
        names = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True)))
        return re.sub(names, lambda found: self._aliases[found[0]], text) if names else text

    def decode(self, ids: Iterable[int]) -> str:
        """Without special tokens."""
        return self._theirs.backend_tokenizer.decode(list(ids))

    def names(self, ids: Int[np.ndarray, " token"]) -> list[str]:
        return [self._names[each] for each in ids]

    @functools.cached_property
    def _names(self) -> list[str]:
        return self._each_token(skip_special_tokens=False)

    @functools.cached_property
    def line_ends(self) -> tuple[Bool[np.ndarray, " id"], Bool[np.ndarray, "2 id"]]:
        """Whether each token has text; and whether it ends the answer, before and after text."""
        texts = self._each_token(skip_special_tokens=True)
        ends = np.array([("\n" in each.lstrip(), "\n" in each) for each in texts]).T
        ends[:, [each for each in self.ends if each < self._rows]] = True
        return np.array([bool(each.strip()) for each in texts]), ends

    def _each_token(self, **choices: bool) -> list[str]:
        """Decoded behind another token, since some decoders drop a first space."""
        inner, before = self._theirs.backend_tokenizer, self("a").ids.tolist()
        texts = inner.decode_batch([[*before, each] for each in range(self._rows)], **choices)
        return [text[len(inner.decode(before)) :] for text in texts]

    def chat(self, message: str) -> str:
        """The model's chat template around one message, up to where its reply begins."""
        if not self._theirs.chat_template:
            raise InputError("This model's tokenizer has no chat template. Give a --prompt FILE.")
        return self._theirs.apply_chat_template(
            [{"role": "user", "content": message}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string=_DATE,
            strftime_now=lambda _: _DATE,
        )


def _like(token: tokenizers.AddedToken, content: str, special: bool) -> tokenizers.AddedToken:
    flags = {name: getattr(token, name) for name in ("lstrip", "rstrip", "normalized")}
    return tokenizers.AddedToken(content, special=special, **flags)
