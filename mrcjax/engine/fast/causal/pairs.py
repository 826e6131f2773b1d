"""Baselines and pairs on the host: which tokens each computes, and in which slots."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mrcjax.engine.fast.causal.beginnings import Beginnings
from mrcjax.engine.fast.causal.speculation import GreedyAnswer
from mrcjax.engine.fast.causal.token_tree import TokenTree
from mrcjax.engine.fast.causal.tokens import Slots, Tokens, counting
from mrcjax.prompts.windows import Role, Window
from mrcjax.runtime.padding import pad


@dataclasses.dataclass(eq=False)
class Baseline:
    window: Window
    #: Among the windows of `Engine.decode`. Their sources are counted on, in the same order.
    window_index: int
    beginnings: Beginnings
    flops: Float[np.ndarray, " condition"]
    answer: GreedyAnswer
    #: The answers that are forced behind its prompt.
    tree: TokenTree
    #: Those of the prompt, and then of the tree's nodes after the first.
    slots: Slots
    #: So many of the prompt's first tokens are the cache's opening, or another baseline's.
    computed: int
    #: For the tokens that it generates.
    spare_slots: Slots
    #: Of the prompt's tokens, in `Patches`.
    patch_slots: Slots = dataclasses.field(default_factory=lambda: np.zeros(0, np.int32))

    def tokens(self) -> Tokens:
        window, tree, length = self.window, self.tree, self.window.prompt_length
        places = np.arange(len(self.slots))
        return Tokens.blank(len(places))._replace(
            ids=np.concatenate([window.ids[:length], tree.tokens]),
            positions=np.concatenate([places[:length], length - 1 + tree.depths[1:]]),
            roles=np.concatenate([window.roles[:length], np.full(len(tree) - 1, Role.RESPONSE)]),
            slots=self.slots,
            baseline_slots=self.slots,
            chooses=places >= length - 1,
            earlier=places,
            followers=np.concatenate([len(places) - places[:length], tree.sizes[1:]]),
            patch_slots=pad(self.patch_slots[:length], len(places)),
        )

    def take_answer_as_draft(self) -> None:
        """Adds its finished answer to the tree. Each node keeps the slot where it was computed."""
        old, length = self.tree, self.window.prompt_length
        self.tree = TokenTree(self.answer.tokens, self.window.continuations)
        slots = np.zeros(len(self.tree), int)
        for was, now in zip(old.paths[1:], self.tree.paths[1:], strict=True):
            slots[now] = self.slots[length - 1 + was]
        drafted = self.tree.paths[0][1:]
        slots[drafted] = self.spare_slots[: len(drafted)]
        self.slots = np.concatenate([self.slots[:length], slots[1:]])


class Pairs(NamedTuple):
    """Each is one window under one condition."""

    #: Its baseline's place in `Baselines`.
    owners: Int[np.ndarray, " pair"]
    conditions: Int[np.ndarray, " pair"]
    #: It equals its baseline before this row, and below this layer.
    first_rows: Int[np.ndarray, " pair"]
    first_layers: Int[np.ndarray, " pair"]

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    @classmethod
    def of_baseline(cls, owner: int, window: Window) -> "Pairs":
        """A baseline decodes as a pair with no condition, which shares the whole prompt."""
        return cls(*np.array([owner, 0, window.prompt_length, 0]))

    def at(self, index: Any) -> "Pairs":
        return Pairs(*(field[index] for field in self))


@dataclasses.dataclass(eq=False)
class Unfinished:
    """A pair that has to decode its answer, or a baseline."""

    pair: Pairs
    answer: GreedyAnswer
    #: One for each position from its first row on.
    slots: Slots
    #: So many of them were teacher-forced, and hold the baseline's tokens.
    forced: int


class Baselines:
    """Those that lie in the cache together. Their tokens begin every batch of their pairs."""

    def __init__(self, members: Sequence[Baseline]) -> None:
        self.members, self.windows = members, [each.window for each in members]
        self.tokens = Tokens.joined([each.tokens() for each in members])
        self.lengths = np.array([len(each.slots) for each in members])
        self.prompt_lengths = np.array([each.prompt_length for each in self.windows])
        self.starts = self.lengths.cumsum() - self.lengths

    def to_prefill(self) -> Tokens:
        computed = np.repeat([each.computed for each in self.members], self.lengths)
        return self.tokens._replace(is_new=self.tokens.earlier >= computed)

    def flops(self, pairs: Pairs) -> float:
        return np.stack([each.flops for each in self.members])[pairs.owners, pairs.conditions].sum()

    def forced_lengths(self, pairs: Pairs) -> Int[np.ndarray, " pair"]:
        return self.lengths[pairs.owners] - pairs.first_rows

    def forcing(self, pairs: Pairs, entries: Int[np.ndarray, " pair"], slots: Slots) -> Tokens:
        """Gives the pairs' own tokens: the rest of the baseline's prompt, and its tree."""
        own = self._copies(pairs, entries, self.forced_lengths(pairs))
        return own._replace(slots=slots, is_new=np.ones(len(slots), bool))

    def decoding(
        self,
        unfinished: Sequence[Unfinished],
        pairs: Pairs,
        entries: Int[np.ndarray, " pair"],
        drafts: Sequence[Sequence[int]],
    ) -> Tokens:
        """Gives their own tokens for one step. New are the last that each chose, and its draft."""
        steps = [[e.answer.tokens[-1], *draft] for e, draft in zip(unfinished, drafts, strict=True)]
        chosen = np.array([len(each.answer.tokens) for each in unfinished])
        old = self.prompt_lengths[pairs.owners] + chosen - 1 - pairs.first_rows
        lengths = old + list(map(len, steps))
        own = self._copies(pairs, entries, lengths)
        is_new = own.earlier >= old.repeat(lengths)
        is_forced = own.earlier < np.repeat([each.forced for each in unfinished], lengths)
        own.ids[is_new] = [token for step in steps for token in step]
        return own._replace(
            positions=own.prefix_lengths + own.earlier,
            roles=np.where(is_forced, own.roles, Role.RESPONSE.value),
            slots=np.concatenate([e.slots[:n] for e, n in zip(unfinished, lengths, strict=True)]),
            is_new=is_new,
            chooses=is_new,
            # No baseline has computed what a pair generates, so that starts in layer 0.
            first_layers=own.first_layers * is_forced,
            followers=lengths.repeat(lengths) - own.earlier,
            patch_slots=own.patch_slots * is_forced,
        )

    def _copies(
        self, pairs: Pairs, entries: Int[np.ndarray, " pair"], lengths: Int[np.ndarray, " pair"]
    ) -> Tokens:
        """Copies so many of each baseline's tokens, from the pair's first row on."""
        starts, rows = self.starts[pairs.owners].repeat(lengths), pairs.first_rows.repeat(lengths)
        earlier = counting(lengths)
        return self.tokens.at((starts + rows + earlier).clip(max=self.tokens.length - 1))._replace(
            first_layers=pairs.first_layers.repeat(lengths),
            prefix_starts=starts,
            prefix_lengths=rows,
            earlier=earlier,
            entries=entries.repeat(lengths),
        )
