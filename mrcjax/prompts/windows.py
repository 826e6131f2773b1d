"""Examples → windows: `[CLS] question [SEP] passage-part [SEP]`, with each token's role."""

import dataclasses
import enum
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Int, UInt8

from mrcjax.data.examples import Example
from mrcjax.errors import InputError
from mrcjax.values import Checked, Positive


class Role(enum.IntFlag):
    """What a token is. Padding is 0, and an `ANSWER` token is `PASSAGE` as well."""

    CLS = 1
    QUESTION = 2
    MID_SEP = 4
    PASSAGE = 8
    END_SEP = 16
    ANSWER = 32


@dataclasses.dataclass(frozen=True)
class Tokens:
    """A tokenized text. A token's id is one number, or several (a word and its characters)."""

    ids: Int[np.ndarray, "token ..."]
    offsets: Int[np.ndarray, "token 2"]
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Tokens":
        return Tokens(self.ids[part], self.offsets[part], self.names[part])


class Tokenizer(Protocol):
    #: What stands before the question, between question and passage, and after the passage.
    separators: tuple[Tokens, Tokens, Tokens]

    @property
    def vocabulary(self) -> Mapping[str, int]: ...

    def __call__(self, text: str) -> Tokens: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """What the model reads at once, without padding."""

    example: Example
    tokens: list[str]
    ids: Int[np.ndarray, "token ..."]
    roles: UInt8[np.ndarray, " token"]
    #: Characters of the question for its tokens, of the whole passage for the passage's.
    offsets: Int[np.ndarray, "token 2"]
    #: First and last token of the gold answer, if the window holds all of it.
    gold: tuple[int, int] | None

    def __len__(self) -> int:
        return len(self.roles)

    def text(self, start: int, end: int) -> str:
        """The passage from one token to another, as it was written."""
        return self.example.passage[self.offsets[start, 0] : self.offsets[end, 1]].strip()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windowing(Checked, section="windows"):
    """How passages are cut. All three count tokens."""

    #: By default, the most that the model takes.
    length: Positive[int] | None = None
    #: From one window's start to the next one's (not their overlap).
    step: Positive[int] = 128
    question_length: Positive[int] = 64

    def within(self, most: int) -> "Windowing":
        """These settings for a model that takes `most` tokens."""
        if (self.length or 0) > most:
            raise InputError(f"windows.length is {self.length}, but the model takes {most} tokens.")
        return dataclasses.replace(self, length=self.length or most)

    @property
    def tokens(self) -> int:
        assert self.length, "`within` settles the length"
        return self.length

    def cut(self, examples: Iterable[Example], tokenizer: Tokenizer) -> Iterator[list[Window]]:
        """Each example's windows. Every token of its passage lies in at least one."""
        tokenize = functools.lru_cache(maxsize=4)(tokenizer)
        space = self.tokens - sum(map(len, tokenizer.separators))
        if space < 2:
            raise InputError(f"windows.length is {self.length}, which leaves no room for text.")
        for example in examples:
            # However long the question, half of the window stays for the passage.
            question = tokenize(example.question.strip())[: min(self.question_length, space // 2)]
            passage = tokenize(example.passage)
            room = space - len(question)
            step = min(self.step, room)
            answer = _answer_tokens(example, passage)
            yield [
                _assemble(example, tokenizer, question, passage, slice(at, at + room), answer)
                for at in range(0, max(len(passage) - room, 0) + step, step)
            ]


def _answer_tokens(example: Example, passage: Tokens) -> range:
    if example.answer_span is None:
        return range(0)
    start, end = example.answer_span
    (inside,) = np.nonzero((passage.offsets[:, 1] > start) & (passage.offsets[:, 0] < end))
    return range(inside[0], inside[-1] + 1) if len(inside) else range(0)


def _assemble(
    example: Example,
    tokenizer: Tokenizer,
    question: Tokens,
    passage: Tokens,
    part: slice,
    answer: range,
) -> Window:
    cls, mid_sep, end_sep = tokenizer.separators
    pieces = (cls, question, mid_sep, passage[part], end_sep)
    order = (Role.CLS, Role.QUESTION, Role.MID_SEP, Role.PASSAGE, Role.END_SEP)
    roles = np.repeat(np.array(order, np.uint8), [len(piece) for piece in pieces])
    shift = len(cls) + len(question) + len(mid_sep) - part.start
    seen = range(max(answer.start, part.start), min(answer.stop, part.stop))
    if seen:
        roles[seen.start + shift : seen.stop + shift] |= Role.ANSWER.value
    return Window(
        example,
        tokens=[name for piece in pieces for name in piece.names],
        ids=np.concatenate([piece.ids for piece in pieces]),
        roles=roles,
        offsets=np.concatenate([piece.offsets for piece in pieces]),
        gold=(seen[0] + shift, seen[-1] + shift) if seen and seen == answer else None,
    )


def pad(arrays: Sequence[np.ndarray], length: int, count: int | None = None) -> np.ndarray:
    """Stacks per-token arrays to `[count, length, ...]`, filling up with zeros."""
    shape = (count or len(arrays), length, *arrays[0].shape[1:])
    padded = np.zeros(shape, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=False):
        row[: len(array)] = array
    return padded


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
