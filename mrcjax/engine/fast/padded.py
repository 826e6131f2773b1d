"""An accelerator's layout: windows padded to one length, and whole layers on all their rows.

That gives up the savings that need scattered rows. In return no program waits for the host or
for an index, and the host sends a pair's few numbers only to the layers in which it is masked.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Array, Int

from mrcjax.engine.base import Engine
from mrcjax.engine.fast import padded_steps as steps
from mrcjax.engine.fast.fusing import Fusing
from mrcjax.engine.fast.traversal import Layout, Pairs, Readings
from mrcjax.engine.fused import Kernel
from mrcjax.models.attention import LONGEST_AT_ONCE
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention
from mrcjax.zones.patches import has_patch


class Padded(Layout):
    def __init__(self, engine: Engine, network: Network) -> None:
        super().__init__(engine, network)
        self.embedding, self.head = steps.Flat.of(self.stack.embed), steps.Flat.of(self.stack.head)
        self.blocks = [steps.Flat.of(block) for block in self.stack.blocks]
        self._fusing = Fusing(engine, network)
        self._layer_sets = np.unique(engine.tables.acts, axis=0, return_inverse=True)[1].ravel()

    def batches(self, lengths: Int[np.ndarray, " window"], most_tokens: int) -> Iterator[slice]:
        start = 0
        for length, stop in zip(
            self.tiling.buckets, np.searchsorted(lengths, self.tiling.buckets, "right"), strict=True
        ):
            small, _ = self._sizes(length)
            yield from (slice(at, min(at + small, stop)) for at in range(start, stop, small))
            start = stop

    def start(self, windows: Sequence[Window]) -> None:
        self.base, self.length = windows, self.tiling.bucket(len(windows[-1]))
        count, _ = self._sizes(self.length)
        ids = pad([window.ids for window in windows], (count, self.length))
        roles = pad([window.roles for window in windows], (count, self.length))
        targets = pad([self.readout.target(window) for window in windows], count)
        self.x, self.windows = self.engine.launch(
            steps.embed, self.embedding, ids, steps.Windows(roles, targets), self.network.precision
        )

    def advance(self, layer: int) -> Array:
        x, interventions = self.x, self.engine.interventions_in(layer, np.zeros(len(self.x), int))
        block, roles, kernel = self.blocks[layer], self.windows.roles, self._kernel(interventions)
        launch = self.engine.launch
        self.x, qkv, outputs = launch(steps.advance, block, x, roles, interventions, kernel)
        self.kept = steps.Kept(x, qkv, outputs)
        return self.x

    def projections(self) -> Iterator[tuple[slice, Array]]:
        yield slice(None), self.kept.qkv

    def split(self, pairs: Pairs) -> Iterator[Pairs]:
        small, large = self._sizes(self.length)
        # A layer is masked or not for a whole batch. No pair's rounding may depend on another.
        kinds = 2 * self._layer_sets[pairs.conditions] + (pairs.heads.sum(1) == 1)
        for kind in np.unique(kinds):
            alike, at = pairs[kinds == kind], 0
            while (left := len(alike.windows) - at) > 0:
                size = large if left > large - small else small
                yield alike[at : at + size]
                at += size

    def branch(self, layer: int, pairs: Pairs) -> Iterator[Array]:
        launch, (small, large) = self.engine.launch, self._sizes(self.length)
        # The batch is filled up by repeating its pairs.
        pairs = pairs[
            np.arange(small if len(pairs.windows) <= small else large) % len(pairs.windows)
        ]
        heads = pairs.heads.argmax(1).astype(np.int32) if pairs.heads[0].sum() == 1 else None
        own = [self.base[at] for at in pairs.windows]
        interventions = self._acting(layer, pairs, own)
        block, chosen = self.blocks[layer], pairs.windows.astype(np.int32)
        kernel = self._kernel(interventions)
        x, windows = launch(
            steps.leave, block, self.kept, self.windows, chosen, heads, interventions, kernel
        )
        yield x
        for index in range(layer + 1, len(self.blocks)):
            interventions = self._acting(index, pairs, own)
            kernel = self._kernel(interventions)
            x = launch(steps.layer, self.blocks[index], x, windows.roles, interventions, kernel)
            yield x
        yield launch(steps.read, self.head, x, windows, self.readout)

    def read(self) -> Readings:
        return self.engine.launch(steps.read, self.head, self.x, self.windows, self.readout)

    def _acting(self, layer: int, pairs: Pairs, windows: Sequence[Window]) -> list[Intervention]:
        interventions = self.engine.interventions_in(layer, pairs.conditions, windows)
        if not has_patch(interventions):
            return interventions
        slots = pad([self.patch_slots[each] for each in windows], (len(windows), self.length))
        return self.engine.launch(steps.patched, interventions, self.recorder.patches, layer, slots)

    def _sizes(self, length: int) -> tuple[int, int]:
        """The windows in a small and in a large batch. Each size has programs of its own."""
        return max(self.tiling.chunk // length, 1), self.tiling.tokens // length

    def _kernel(self, interventions: Sequence[Intervention]) -> Kernel | None:
        # The kernel needs the hidden cells of all heads at once.
        if interventions and self.length > LONGEST_AT_ONCE:
            return None
        return self._fusing.kernel(self.length, self.length, interventions)
