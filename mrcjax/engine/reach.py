"""Where a condition first changes anything in a window, worked out on the host from roles alone.

Tokens with the same roles are of one kind, and a zone takes or leaves all cells between two kinds.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt32, UInt64

from mrcjax.prompts.counterparts import first_difference
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition
from mrcjax.zones.masks import Intervention, Sides, ZoneTable, acting_parts, cells

Roles = UInt64[np.ndarray, " token"]
#: One more flag, for the rows into which a patch would put what they hold already, or nothing.
_UNPATCHED = 1 << 32


class Reach(NamedTuple):
    #: The first layer in which a row changes. The number of layers, where none does.
    layer: Int[np.ndarray, " condition"]
    #: In that layer, the heads that change, and the flags of the rows that may.
    heads: Bool[np.ndarray, "condition head"]
    rows: UInt32[np.ndarray, " condition"]


class ReachFinder:
    """`read_last` are the rows that can reach a logit from the last layer."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        anatomy: Anatomy,
        trained: Intervention,
        read_last: Role,
    ) -> None:
        self._anatomy, self._count, self._read_last = anatomy, len(conditions), read_last
        # Without limits, one radius that no window reaches stands for all layers.
        radii = anatomy.radii or [2**31] * anatomy.layers
        self._radii, self._layer_radius = np.unique(radii, return_inverse=True)
        self._trained = trained.table
        zones: dict[tuple[int, ...], int] = {}
        entries = [np.zeros((4, 0), int)]
        for index, condition in enumerate(conditions):
            for part in acting_parts(condition):
                rows, unless, cols = part.zone.flags(anatomy.spans)
                unless |= _UNPATCHED * (part.operation.effect == "patch")
                zone = rows, unless, cols, part.operation.least_cells, part.site == "mlp"
                places = part.places(anatomy.layers, anatomy.heads)
                if condition.draws("heads"):
                    places[places.any(1)] = True
                own: Any = index, zones.setdefault(zone, len(zones)), *np.nonzero(places)
                entries.append(np.stack(np.broadcast_arrays(*own)))
        #: Each head in which a condition has a zone.
        self._condition, self._zone, self._layer, self._head = np.concatenate(entries, 1)
        listed = np.array(list(zones), np.uint64).reshape(-1, 5)
        self._zones, self._least, self._is_mlp = listed[:, None, :3], listed[:, 3], listed[:, 4] > 0
        self._patches = any(each.patches for each in conditions)
        self._find = functools.lru_cache(maxsize=64)(self._find_uncached)

    def __call__(self, window: Window) -> Reach:
        kinds, kind = np.unique(self._roles(window), return_inverse=True)
        sizes = np.stack([np.eye(len(kinds))[kind].T @ self._near(kind, r) for r in self._radii])
        # More cells than any part demands make no difference, so most windows share a result.
        return self._find(tuple(kinds), tuple(np.minimum(sizes, self._least.max(initial=1)).flat))

    def first_rows(self, window: Window) -> Int[np.ndarray, " condition"]:
        """No earlier token has a cell in any of a condition's zones."""
        kinds, kind = np.unique(self._roles(window), return_inverse=True)
        has_cell = (_covered(self._zones, kinds)[:, kind] & (self._near(kind, 2**31) > 0)).any(-1)
        by_zone = np.where(has_cell.any(1), has_cell.argmax(1), len(window))
        first = np.full(self._count, len(window))
        np.minimum.at(first, self._condition, by_zone[self._zone])
        return first

    def _roles(self, window: Window) -> Roles:
        roles, differs = window.roles.astype(np.uint64), np.zeros(len(window), bool)
        if not self._patches:
            return roles
        if window.counterparts is not None and (first := first_difference(window)) is not None:
            differs = window.counterparts >= 0
            differs[: first * self._anatomy.causal] = False
        return roles | np.uint64(_UNPATCHED) * ~differs

    def _find_uncached(self, listed: tuple[int, ...], flat_sizes: tuple[int, ...]) -> Reach:
        kinds, layers = np.array(listed, np.uint64), self._anatomy.layers
        sizes = np.reshape(flat_sizes, (-1, len(kinds), len(kinds) + 1))[self._layer_radius]
        left = ~_covered(self._trained, kinds) * sizes[:, None]
        covered = _covered(self._zones, kinds)
        counts = np.einsum("zkc,lhkc->zlhk", covered, left)
        # A feed-forward block acts whatever attention is left.
        counts[self._is_mlp] = covered[self._is_mlp, None, None, :, -1]
        changed = (counts > 0) & (counts.sum(-1, keepdims=True) >= self._least[:, None, None, None])
        changed[:, -1] &= has_role(kinds, self._read_last)
        live = changed.any(-1)[self._zone, self._layer, self._head]
        found = Reach(
            np.full(self._count, layers),
            np.zeros((self._count, self._anatomy.heads), bool),
            np.zeros(self._count, np.uint32),
        )
        np.minimum.at(found.layer, self._condition[live], self._layer[live])
        live &= self._layer == found.layer[self._condition]
        attending = live & ~self._is_mlp[self._zone]
        found.heads[self._condition[attending], self._head[attending]] = True
        rows = self._zones[self._zone[live], 0, 0].astype(np.uint32)
        np.bitwise_or.at(found.rows, self._condition[live], rows)
        return found

    def _near(
        self, kind: Int[np.ndarray, " token"], radius: int
    ) -> Int[np.ndarray, "token kind+1"]:
        """How many other tokens of each kind a token attends to, and then 1 for itself."""
        is_kind, at = np.eye(kind.max() + 1)[kind], np.arange(len(kind))
        before = np.vstack([np.zeros_like(is_kind[:1]), is_kind.cumsum(0)])
        last = at if self._anatomy.causal else np.minimum(at + radius, len(at) - 1)
        others = before[last + 1] - before[(at - radius).clip(0)] - is_kind
        return np.column_stack([others, np.ones(len(at))])


def _covered(table: ZoneTable, kinds: Roles) -> Bool[np.ndarray, "*map kind kind+1"]:
    """The cells from each kind to each kind of other token, and then to itself."""
    others = cells(table, Sides(kinds, kinds, np.False_), np)
    own = cells(table, Sides(kinds, kinds, np.True_), np).diagonal(0, -2, -1)
    return np.concatenate([others, own[..., None]], -1)
