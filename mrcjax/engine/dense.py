"""The dense engine, which is the definition: whole forward passes, `vmap`ped over masks."""

import collections
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from mrcjax.engine.base import Engine, Tick, Watch
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.functions import function_mask, hides_a_cell
from mrcjax.engine.recording import Recorder
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.causal import with_continuations
from mrcjax.readouts.readout import Readout
from mrcjax.runtime.padding import pad
from mrcjax.zones.conditions import BASELINE
from mrcjax.zones.masks import Intervention, Mask, Sides
from mrcjax.zones.patches import Patches, has_patch

#: A whole pass keeps more alive than the fast engine's steps do, so its batches are smaller.
_SHARE_OF_BATCH = 4


@functools.partial(jax.jit, static_argnames="readout")
def decode_batch(
    network: Network,
    ids: Int[Array, "window ..."],
    roles: UInt32[Array, "window token"],
    targets: Int[Array, "window ..."],
    conditions: Intervention | Mask,
    readout: Readout,
    patches: Patches | None = None,
    slots: Int[Array, "window token"] | None = None,
) -> Float[Array, "window condition field"]:
    """Only the mask varies in the inner `vmap`, so all before the attention is computed once."""

    def pair(window: tuple[Any, ...], condition: Intervention | Mask) -> Array:
        ids, roles, target, slots = window
        if patches:
            in_layers = jax.vmap(patches.filled, (0, 0, None))
            (condition,) = in_layers([condition], np.arange(network.anatomy.layers), slots)
        return readout.decode(network, ids, roles, condition.mask(Sides.square(roles)), target)

    return jax.vmap(jax.vmap(pair, (None, 0)))((ids, roles, targets, slots), conditions)


class DenseEngine(Engine):
    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        live = self.reach(window).layer < self.network.anatomy.layers
        live |= self.tables.calls_function
        live[0] = True
        return live * self.network.flops(len(window))

    def answer_logprobs(
        self,
        network: Network,
        window: Window,
        answers: Sequence[Int[np.ndarray, " token"]],
        tick: Tick,
    ) -> Float[np.ndarray, " answer"]:
        windows = [with_continuations(window, [each]) for each in answers]
        return self.baseline(network, windows, tick)[:, 1]

    def show(self, network: Network, windows: Sequence[Window], tick: Tick, watch: Watch) -> None:
        self._showing.show(network, windows, tick, watch)

    @functools.cached_property
    def _showing(self) -> FastEngine:
        """A whole pass keeps its queries, keys and values to itself."""
        return FastEngine(self.network, [BASELINE], self.readout, self.tiling)

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        if watch:
            self.show(network, windows, lambda _: tick(0), watch)
        if not wanted[:, self.tables.needs_source].any():
            return self._whole_passes(network, windows, wanted, tick)
        found = np.zeros((*wanted.shape, self.readout.fields), np.float32)
        sources = [each.source or each for each in windows]
        recorder = Recorder.of_patches(self, network)
        for group in recorder.groups(np.array(list(map(len, sources)))):
            recorder.begin(own := [sources[at] for at in group])
            self.show(network, own, lambda _: tick(0), recorder)
            chosen = [windows[at] for at in group]
            found[group] = self._whole_passes(network, chosen, wanted[group], tick, recorder)
        for at, condition in np.argwhere(wanted & self.tables.is_counterfactual):
            found[at, condition] = self.baseline(network, [sources[at]], lambda _: tick(0))[0]
        return found

    def _whole_passes(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        recorder: Recorder | None = None,
    ) -> Float[np.ndarray, "window condition field"]:
        """The `recorder` holds the windows' sources, in their order."""
        live = wanted & np.stack([self.flops(window) > 0 for window in windows])
        live[:, 0] = True
        found = np.zeros((*live.shape, self.readout.fields), np.float32)
        for length, shape, rows in self._batches(windows, live):
            chosen = [windows[window] for window, _ in rows]
            masks = [
                pad([self._mask(windows[w], c, length) for c in conditions], shape[1])
                for w, conditions in rows
            ]
            inputs = [self.readout.inputs(window, length) for window in chosen]
            ids, targets = pad(inputs, shape[0])
            patched: tuple[Any, ...] = ()
            if recorder and has_patch(masks):
                slots = [recorder.slots_for(windows[at], at) for at, _ in rows]
                patched = recorder.patches, pad(slots, (shape[0], length))
            batch = self.launch(
                decode_batch,
                network,
                ids,
                pad([window.roles for window in chosen], (shape[0], length)),
                targets,
                pad(masks, shape[0]),
                self.readout,
                *patched,
            )
            for (window, conditions), mask, row in zip(
                rows, masks, np.asarray(batch), strict=False
            ):
                found[window, conditions] = row[: len(conditions)]
                if isinstance(mask, Mask):
                    cells = (mask.rules[0].table if mask.rules else mask.hidden)[: len(conditions)]
                    live[window, conditions] = hides_a_cell(cells, windows[window], network)
                tick(len(conditions) * network.flops(len(windows[window])))
        return np.where(live[..., None], found, found[:, :1])

    def _batches(
        self, windows: Sequence[Window], live: Bool[np.ndarray, "window condition"]
    ) -> Iterator[tuple[int, tuple[int, int], list[tuple[int, list[int]]]]]:
        """A padded length, a shape [window, condition], and each row's window and conditions."""
        alike: dict[Any, dict[int, list[int]]] = collections.defaultdict(dict)
        for window, condition in np.argwhere(live).tolist():
            form = self.tables.forms[condition]
            key = self.tiling.bucket(len(windows[window])), form
            alike[key].setdefault(window, []).append(condition)
        for (length, _), by_window in alike.items():
            tiling = self.tiling.for_work(length * sum(map(len, by_window.values())))
            room = max(tiling.tokens // _SHARE_OF_BATCH // length, 1)
            most = max(map(len, by_window.values()))
            width = math.ceil(most / math.ceil(most / room))
            rows = [
                (window, conditions[at : at + width])
                for window, conditions in by_window.items()
                for at in range(0, len(conditions), width)
            ]
            height = room // width
            for at in range(0, len(rows), height):
                yield length, (height, width), rows[at : at + height]

    def _mask(self, window: Window, index: int, length: int) -> Intervention | Mask:
        if self.conditions[index].function is None:
            return self.tables.whole(index, window)
        shape = self.anatomy.layers, self.anatomy.heads, length, length
        return function_mask(
            self.conditions[index], window, self.tables, lambda cells: pad(cells, shape)
        )
