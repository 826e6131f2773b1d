"""The dense engine, which is the definition: whole forward passes, `vmap`ped over masks."""

import collections
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from mrcjax.engine.base import Engine, Tick, form_of, stack
from mrcjax.engine.functions import custom_mask
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, pad
from mrcjax.readouts.spans import SPAN_FIELDS, best_span, gold_span
from mrcjax.settings import Decoding
from mrcjax.zones.conditions import Condition
from mrcjax.zones.masks import Hiding, Mask

#: A whole pass keeps more alive than the fast engine's steps do, so its batches are smaller.
_SHARE_OF_BATCH = 4


@functools.partial(jax.jit, static_argnames="decoding")
def decode_batch(
    network: Network,
    ids: Int[Array, "window token ..."],
    roles: UInt8[Array, "window token"],
    gold: Int[Array, "window 2"],
    conditions: Hiding | Mask,
    decoding: Decoding,
) -> Float[Array, "window condition field"]:
    """Only the mask varies in the inner `vmap`, so all before the attention is computed once."""

    def pair(ids: Array, roles: Array, gold: Array, condition: Hiding | Mask) -> Array:
        mask = condition.mask(roles) if isinstance(condition, Hiding) else condition
        return best_span(network(ids, roles, mask.hidden, mask.rules), roles, gold, decoding)

    return jax.vmap(jax.vmap(pair, (None, None, None, 0)))(ids, roles, gold, conditions)


class DenseEngine(Engine):
    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        live = self.reach(window.roles).layer < self.network.anatomy.layers
        live |= [condition.function is not None for condition in self.conditions]
        live[0] = True
        return live * self.network.flops(len(window))

    def computes(self, condition: Condition) -> bool:
        return not condition.custom or condition.function is not None

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
    ) -> Float[np.ndarray, "window condition field"]:
        live = wanted & np.stack([self.flops(window) > 0 for window in windows])
        live[:, 0] = True
        spans = np.zeros((*live.shape, len(SPAN_FIELDS)), np.float32)
        for length, shape, rows in self._batches(windows, live):
            chosen = [windows[window] for window, _ in rows]
            masks = [
                stack([self._mask(windows[w], c, length) for c in conditions], shape[1])
                for w, conditions in rows
            ]
            found = self.launch(
                decode_batch,
                network,
                pad([window.ids for window in chosen], length, shape[0]),
                pad([window.roles for window in chosen], length, shape[0]),
                stack([gold_span(window, self.decoding) for window in chosen], shape[0]),
                stack(masks, shape[0]),
                self.decoding,
            )
            for (window, conditions), mask, row in zip(
                rows, masks, np.asarray(found), strict=False
            ):
                spans[window, conditions] = row[: len(conditions)]
                if isinstance(mask, Mask):
                    live[window, conditions] = mask.hidden.any((1, 2, 3, 4))[: len(conditions)]
                tick(len(conditions) * network.flops(len(windows[window])))
        return np.where(live[..., None], spans, spans[:, :1])

    def _batches(
        self, windows: Sequence[Window], live: Bool[np.ndarray, "window condition"]
    ) -> Iterator[tuple[int, tuple[int, int], list[tuple[int, list[int]]]]]:
        """A padded length, a shape [window, condition], and each row's window and conditions."""
        alike: dict[Any, dict[int, list[int]]] = collections.defaultdict(dict)
        for window, condition in np.argwhere(live).tolist():
            form = (
                "custom"
                if self.conditions[condition].function
                else form_of(self.hidings[condition])
            )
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

    def _mask(self, window: Window, index: int, length: int) -> Hiding | Mask:
        if self.conditions[index].function is None:
            return self.hidings[index]
        hidden = custom_mask(self.conditions[index], window, self.network.anatomy)
        padding = (0, length - len(window))
        return Mask(np.pad(hidden, [(0, 0), (0, 0), padding, padding]), None)
