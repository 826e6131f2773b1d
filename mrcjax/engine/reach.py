"""Where a condition first changes anything in a window, worked out on the host from roles alone.

Tokens come in six kinds, one for each role: here `PASSAGE` means a passage token outside the
answer, so that kinds do not overlap.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt8

from mrcjax.prompts.windows import Role
from mrcjax.zones.conditions import Anatomy, Condition
from mrcjax.zones.masks import Hiding, place
from mrcjax.zones.zones import ITSELF, ROLES

_KINDS = len(ROLES)
_PASSAGE, _ANSWER = list(Role).index(Role.PASSAGE), list(Role).index(Role.ANSWER)
_FLAGS = np.array([*Role, ITSELF], np.uint8)


def kinds_of(roles: UInt8[np.ndarray, " token"]) -> Int[np.ndarray, " token"]:
    """Each token's kind: the place of its highest role."""
    return np.log2(roles).astype(np.intp)


def kinds_with(role: Role) -> Bool[np.ndarray, " kind"]:
    chosen = (_FLAGS[:_KINDS] & role.value) != 0
    chosen[_ANSWER] |= chosen[_PASSAGE]
    return chosen


class Reach(NamedTuple):
    #: The first layer in which a row changes. The number of layers, where none does.
    layer: Int[np.ndarray, " condition"]
    #: In that layer, the heads and the kinds of rows that change.
    heads: Bool[np.ndarray, "condition head"]
    rows: Bool[np.ndarray, "condition kind"]


class ReachFinder:
    """`read_last` are the rows that can reach a logit from the last layer."""

    def __init__(
        self, conditions: Sequence[Condition], anatomy: Anatomy, trained: Hiding, read_last: Role
    ) -> None:
        # Without limits, one radius that no window reaches stands for all layers.
        self._radii, self._layer_radius = np.unique(anatomy.radii or [2**31], return_inverse=True)
        self._read_last, left = kinds_with(read_last), ~_by_kind(trained.table)
        self._plain = np.zeros((len(conditions), *left.shape), np.uint8)
        #: The parts that change nothing in a zone of too few cells.
        self._demanding = []
        for index, condition in enumerate(conditions):
            for part in condition.parts:
                table, least = _by_kind(place(part, anatomy)) & left, part.operation.least_cells
                if least > 1:
                    self._demanding.append((index, table, least))
                else:
                    self._plain[index] |= table
        self._enough = max((least for *_, least in self._demanding), default=1)
        self._find = functools.lru_cache(maxsize=64)(self._find_uncached)

    def __call__(self, roles: UInt8[np.ndarray, " token"]) -> Reach:
        sizes = np.stack([_count_cells(kinds_of(roles), radius) for radius in self._radii])
        # More cells than any part demands make no difference, so most windows share a result.
        return self._find(tuple(np.minimum(sizes, self._enough).flat))

    def _find_uncached(self, flat_sizes: tuple[int, ...]) -> Reach:
        sizes = np.reshape(flat_sizes, (-1, 1, _KINDS, len(_FLAGS)))[self._layer_radius]
        changed = (self._plain & ((sizes > 0) @ _FLAGS).astype(np.uint8)) != 0
        for index, table, least in self._demanding:
            cells = (((table[..., None] & _FLAGS) != 0) * sizes).sum(-1)
            changed[index] |= (cells > 0) & (cells.sum(-1, keepdims=True) >= least)
        changed[:, -1] &= self._read_last
        in_layer = changed.any((2, 3))
        first = in_layer.argmax(1)
        there = changed[np.arange(len(first)), first]
        layer = np.where(in_layer.any(1), first, in_layer.shape[1])
        return Reach(layer, there.any(2), there.any(1))


def _count_cells(kinds: Int[np.ndarray, " token"], radius: int) -> Int[np.ndarray, "kind flag"]:
    """The cells within that radius from each kind of row to each kind of column, and to itself."""
    is_kind = np.eye(_KINDS)[kinds]
    counts, at = is_kind.sum(0), np.arange(len(kinds))
    if radius >= len(kinds):
        near = np.outer(counts, counts)
    else:
        before = np.vstack([np.zeros(_KINDS), is_kind.cumsum(0)])
        near = is_kind.T @ (
            before[np.minimum(at + radius + 1, len(at))] - before[(at - radius).clip(0)]
        )
    return np.column_stack([near - np.diag(counts), counts]).astype(int)


def _by_kind(table: UInt8[np.ndarray, "*map role"]) -> UInt8[np.ndarray, "*map kind"]:
    """A zone's table with all that it implies spelled out, so that tables can be subtracted."""
    table = table.copy()
    table[..., _ANSWER] |= table[..., _PASSAGE]
    table[(table & Role.PASSAGE.value) != 0] |= Role.ANSWER.value
    table[(table & _FLAGS[:_KINDS]) != 0] |= ITSELF
    return table
