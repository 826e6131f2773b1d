"""Windows: what a model reads at once, with each token's role."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Int, UInt32

from mrcjax.data.examples import Example
from mrcjax.data.named_spans import BUILT_IN, lies_in_question
from mrcjax.prompts import choices


class Role(enum.IntFlag):
    """What a token is. Padding is 0. `ANSWER` and `FIRST` stand only beside another role."""

    CLS = 1
    QUESTION = 2
    MID_SEP = 4
    PASSAGE = 8
    END_SEP = 16
    ANSWER = 32
    #: In a language model's window: what follows the last slot, and all that has no other role.
    RESPONSE = 64
    TEMPLATE = 128
    FIRST = 256
    #: The example's choices, where the prompt lists them.
    CHOICES = 512


#: A token with two of these counts under the earlier one.
BASE_ROLES = (
    Role.RESPONSE,
    Role.QUESTION,
    Role.PASSAGE,
    Role.CHOICES,
    Role.TEMPLATE,
    Role.CLS,
    Role.MID_SEP,
    Role.END_SEP,
)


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


@dataclasses.dataclass(frozen=True)
class Ending:
    """How a language model's prompt ends, which decides the tokens of an answer to it."""

    text: str = ""
    #: The white space that comes before the answer, and is tokenized with it.
    gap: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """What the model reads at once, without padding."""

    example: Example
    tokens: list[str]
    ids: Int[np.ndarray, "token ..."]
    roles: UInt32[np.ndarray, " token"]
    #: Characters of the question for its tokens, of the whole passage for the passage's.
    offsets: Int[np.ndarray, "token 2"]
    #: First and last token of the gold answer, if the window holds all of it.
    gold: tuple[int, int] | None
    #: The data's language decides what `question_word` and `answer_sentence` are.
    language: str = "en"
    #: How many of the tokens, at the end, are blanks for a language model's answer.
    room: int = 0
    ending: Ending = Ending()
    #: Where the prompt lists the example's choices, the letter that stands for each.
    letters: tuple[str, ...] = ()
    #: The places of the tokens of each listed choice, and of each field that is a slot.
    choice_tokens: tuple[tuple[int, ...], ...] = ()
    field_tokens: Mapping[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)
    #: In an encoder's window, the first and last token of each rival of the gold answer.
    rivals: tuple[tuple[int, int] | None, ...] = ()
    #: The ids of the answers that are teacher-forced behind the prompt, the target's first.
    continuations: tuple[Int[np.ndarray, " token"], ...] = ()
    #: The window from which patches come, and each token's place there, or -1.
    source: "Window | None" = None
    counterparts: Int[np.ndarray, " token"] | None = None
    #: The first token of each of the passage's units, and the one after its last.
    units: Int[np.ndarray, "unit 2"] | None = None
    #: Later windows will begin much as this one does, so a cache should keep so many tokens.
    lasting: int = 0
    #: Unless a language model's own answer is wanted, only the continuations need be weighed.
    generates: bool = True
    #: In a counterfactual's window, the counterparts of its example's spans.
    lent_spans: Mapping[str, Bool[np.ndarray, " token"]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.roles)

    @property
    def prompt_length(self) -> int:
        return len(self) - self.room

    @property
    def spans(self) -> dict[str, Bool[np.ndarray, " token"]]:
        """Maps the example's own spans, the built-in ones and the slots' to their tokens."""
        names = (*self.example.spans, *BUILT_IN, *self._slot_spans, *self.lent_spans)
        return {name: self.span(name) for name in names}

    @property
    def _slot_spans(self) -> Mapping[str, Sequence[int]]:
        """They are worked out late, since the model's own choice may become the right one."""
        spans = dict(self.field_tokens)
        for name in choices.SPANS if self.choice_tokens else ():
            listed = (self.choice_tokens[at] for at in choices.in_span(self.example, name))
            spans[name] = sum(listed, ())
        return spans

    def span(self, name: str) -> Bool[np.ndarray, " token"]:
        """Finds the tokens that overlap a named span. None do where the example lacks it."""
        if (places := self._slot_spans.get(name)) is not None:
            return np.isin(np.arange(len(self)), places)
        if name in self.lent_spans:
            return self.lent_spans[name]
        starts, ends = np.reshape(self.example.ranges(name, self.language), (-1, 2)).T
        overlaps = ((self.offsets[:, 1:] > starts) & (self.offsets[:, :1] < ends)).any(1)
        return overlaps & self.around(name)

    def around(self, name: str) -> Bool[np.ndarray, " token"]:
        """Finds the tokens among which a span's control is drawn."""
        if name in self._slot_spans:
            return has_role(self.roles, Role.QUESTION | Role.PASSAGE | Role.CHOICES)
        return has_role(self.roles, Role.QUESTION if lies_in_question(name) else Role.PASSAGE)

    def answered_at(self, span: tuple[int, int] | None) -> "Window":
        """Moves the example's answer to those characters of the passage."""
        start, end = span or (0, 0)
        overlaps = (self.offsets[:, 1] > start) & (self.offsets[:, 0] < end)
        roles = self.roles & ~np.uint32(Role.ANSWER)
        roles[overlaps & has_role(roles, Role.PASSAGE)] |= np.uint32(Role.ANSWER)
        example = dataclasses.replace(self.example, answer_span=span)
        return dataclasses.replace(self, example=example, roles=roles)

    def tokens_at(self, span: tuple[int, int] | None) -> tuple[int, int] | None:
        """Gives the first and last token of those characters of the passage, if it has them all."""
        inside = np.flatnonzero(has_role(self.answered_at(span).roles, Role.ANSWER)).tolist()
        if not (span and inside):
            return None
        start, end = self.offsets[inside[0], 0], self.offsets[inside[-1], 1]
        cut_off = self.example.passage[span[0] : start] + self.example.passage[end : span[1]]
        return None if cut_off.strip() else (inside[0], inside[-1])

    def text(self, start: int, end: int) -> str:
        """Gives the passage from one token to another, as it was written."""
        return self.example.passage[self.offsets[start, 0] : self.offsets[end, 1]].strip()


def is_longer(text: str, most: int, tokenizer: Tokenizer) -> bool:
    """Each token but a leading space takes a byte, so most texts need not be tokenized."""
    return len(text.encode()) >= most and len(tokenizer(text)) > most


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def has_role(roles: UInt32[Any, " token"], role: Role) -> Bool[Any, " token"]:
    return (roles & role.value) != 0
