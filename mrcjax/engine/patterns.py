"""What conditions do in single heads. Many conditions share a few such patterns."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mrcjax.engine.condition_tables import ConditionTables, completed
from mrcjax.engine.reach import ReachFinder
from mrcjax.prompts.windows import Role, Window
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention


class _Key(NamedTuple):
    """What tells two patterns apart."""

    form: int
    mean_keys: tuple[Hashable, ...]
    content: bytes


class Patterns:
    """A pattern is an `Intervention` for one head, which can be applied to any head.

    The conditions at the indices `functions` get one pattern each, numbered after all others.
    """

    def __init__(
        self, tables: ConditionTables, trained: Intervention, functions: Sequence[int] = ()
    ) -> None:
        self.tables, self.trained, self.functions = tables, trained, functions
        self._finder = ReachFinder(tables.conditions, tables.anatomy, trained, read_last=~Role(0))
        distinct: dict[_Key, Intervention] = {}
        uses = []
        for index, form in enumerate(tables.forms):
            whole, mean_keys = tables.whole(index), tuple(tables.mean_keys[index])
            leaves = jax.tree.leaves(whole)
            for layer, head in np.argwhere(whole.heads):
                key = _Key(form, mean_keys, b"".join(e[layer, head].tobytes() for e in leaves))
                if key not in distinct:
                    distinct[key] = whole[layer, head, None]
                uses.append((index, layer, head, key))
        keys = sorted(distinct, key=lambda key: key.form)
        self._by_form = [list(own) for _, own in itertools.groupby(keys, lambda key: key.form)]
        #: The patterns of each form, stacked.
        self.stacks = [pad([distinct[key] for key in own], len(own)) for own in self._by_form]
        self.count = len(keys) + len(functions)
        numbers = {key: number for number, key in enumerate(keys)}
        entries = [(index, layer, head, numbers[key]) for index, layer, head, key in uses]
        for number, index in enumerate(functions, len(keys)):
            every = np.ndindex(tables.anatomy.layers, tables.anatomy.heads)
            entries += [(index, layer, head, number) for layer, head in every]
        #: There is an entry for each head in which a condition has a pattern.
        self.condition, self._layer, self._head, self.pattern = np.reshape(entries, (-1, 4)).T

    def first_row(self, window: Window) -> int:
        """Under causal attention, no pattern changes an earlier row, or has a cell in one."""
        if not self.tables.anatomy.causal or self.functions:
            return 0
        first_rows = self._finder.first_rows(self.tables.marked(window))
        return min(int(first_rows.min()), window.prompt_length - 1)

    def in_layer(self, layer: int) -> list[Intervention]:
        """Gives the stacks, with that layer's means in their rules."""
        found = []
        for stack, keys in zip(self.stacks, self._by_form, strict=True):
            by_rule = zip(*(key.mean_keys for key in keys), strict=True)
            means = [
                np.stack([self.tables.means[each][layer] for each in own]) if own[0] else None
                for own in by_rule
            ]
            found.append(completed(stack, drawn=None, numbers=means))
        return found

    def add_up(
        self, window: Window, figures: Float[np.ndarray, "layer pattern head *figure"]
    ) -> Float[np.ndarray, "condition *figure"]:
        """Sums over the heads in which each condition acts. A control draws those by example."""
        heads = self._head.copy()
        for at in np.flatnonzero(self.tables.draws_heads[self.condition]):
            drawn = self.tables.drawn_heads(self.condition[at], window)
            heads[at] = drawn[self._layer[at], heads[at]]
        sums = np.zeros((len(self.tables.conditions), *figures.shape[3:]))
        np.add.at(sums, self.condition, figures[self._layer, self.pattern, heads])
        return sums
