"""The fast engine: the dense one's answers, computing only what a condition can change."""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from mrcjax.engine.base import Engine, Tick, Watch
from mrcjax.engine.fast.packed import Packed
from mrcjax.engine.fast.padded import Padded
from mrcjax.engine.fast.traversal import Layout, traverse
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, has_role


class FastEngine(Engine):
    @functools.cached_property
    def _stack(self) -> Any:
        return self.network.stack()

    @functools.cached_property
    def _layouts(self) -> dict[tuple[int, int], Layout]:
        """By thread and copy of the network. They hold the engine weakly, to be freed with it."""
        return {}

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        length = len(window)
        cost = self._stack.blocks[0].flops(length)
        reach = self.reach(window)
        kinds, counts = np.unique(self.tables.marked(window).roles, return_counts=True)
        changed = (reach.rows[:, None] & kinds != 0) @ counts
        later = self.anatomy.layers - 1 - reach.layer
        unread = length - counts @ has_role(kinds, self.readout.rows)
        first = reach.heads.mean(1) * (cost["attend"] + cost["mix"]) * length
        rest = later * length * sum(cost.values()) - (length - changed) * cost["project"]
        rest -= unread * (cost["mix"] + cost["feed"])
        flops = first + changed * cost["feed"] + np.where(later > 0, rest, 0)
        flops[0] = self.network.flops(length)
        return flops

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        key, kind = (threading.get_ident(), id(network)), Padded if self.tiling.padded else Packed
        # Taken out while in use: after an error, some of its arrays have been given away.
        layout = self._layouts.pop(key, None) or kind(weakref.proxy(self), network)
        baselines, branches = traverse(layout, windows, wanted, tick, watch)
        self._layouts[key] = layout
        # Only now is anything waited for, so an accelerator has had its work queued all along.
        baselines, branches = jax.device_get((baselines, branches))
        found = np.zeros((*wanted.shape, self.readout.fields), np.float32)
        for chosen, readings in baselines:
            found[chosen] = readings[: len(chosen), None]
        for (chosen, conditions), readings in branches:
            found[chosen, conditions] = readings[: len(chosen)]
        return found
