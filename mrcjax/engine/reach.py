"""Where a condition first changes anything in a window, worked out on the host from roles alone.

Tokens come in six kinds, one for each role: here `PASSAGE` means a passage token outside the
answer, so that kinds do not overlap.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, UInt8

from mrcjax.prompts.windows import Role
from mrcjax.zones.masks import Hiding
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


@dataclasses.dataclass(frozen=True)
class Reach:
    #: The first layer in which a row changes. The number of layers, where none does.
    layer: Int[np.ndarray, " condition"]
    #: In that layer, the heads and the kinds of rows that change.
    heads: Bool[np.ndarray, "condition head"]
    rows: Bool[np.ndarray, "condition kind"]


class ReachFinder:
    """`read_last` are the kinds of rows that can reach a logit from the last layer."""

    def __init__(
        self, hidings: Sequence[Hiding], trained: Hiding, read_last: Bool[np.ndarray, " kind"]
    ) -> None:
        self._left = ~_by_kind(trained.table)
        self._fixed = np.stack([_by_kind(hiding.table) & self._left for hiding in hidings])
        self._rules = {index: each.rules for index, each in enumerate(hidings) if each.rules}
        self._read_last = read_last
        ranks = (int(rules.ranks[..., 0].max(initial=1)) for rules in self._rules.values())
        self._enough = max(ranks, default=1)
        self._find = functools.lru_cache(maxsize=64)(self._find_uncached)

    def __call__(self, roles: UInt8[np.ndarray, " token"]) -> Reach:
        counts = np.bincount(kinds_of(roles), minlength=_KINDS)
        others = counts[:, None] * (counts - np.eye(_KINDS, dtype=int))
        sizes = np.column_stack([others, counts])
        # Beyond the highest rank, more cells make no difference, so most windows share a result.
        return self._find(tuple(np.minimum(sizes, self._enough).flat))

    def _find_uncached(self, flat_sizes: tuple[int, ...]) -> Reach:
        sizes = np.reshape(flat_sizes, (_KINDS, len(_FLAGS)))
        present = ((sizes > 0) @ _FLAGS).astype(np.uint8)
        changed = (self._fixed & present) != 0
        for index, rules in self._rules.items():
            zones = _by_kind(rules.zones) & self._left[:, :, None]
            cells = (((zones[..., None] & _FLAGS) != 0) * sizes).sum(-1)
            reaches_rank = cells.sum(-1) >= rules.ranks[..., 0]
            changed[index] |= ((cells > 0) & reaches_rank[..., None]).any(2)
            changed[index] |= rules.level[..., None] & (present != 0)
        changed[:, -1] &= self._read_last
        in_layer = changed.any((2, 3))
        first = in_layer.argmax(1)
        there = changed[np.arange(len(first)), first]
        layer = np.where(in_layer.any(1), first, in_layer.shape[1])
        return Reach(layer, there.any(2), there.any(1))


def _by_kind(table: UInt8[np.ndarray, "*map role"]) -> UInt8[np.ndarray, "*map kind"]:
    """A zone's table with all that it implies spelled out, so that tables can be subtracted."""
    table = table.copy()
    table[..., _ANSWER] |= table[..., _PASSAGE]
    table[(table & Role.PASSAGE.value) != 0] |= Role.ANSWER.value
    table[(table & _FLAGS[:_KINDS]) != 0] |= ITSELF
    return table
