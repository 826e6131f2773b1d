"""The fast engine: the dense one's answers, computing only what a condition can change."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from mrcjax.engine.base import Engine, Tick, Tiling, Watch
from mrcjax.engine.fast.causal.layout import Causal
from mrcjax.engine.fast.packed import Packed
from mrcjax.engine.fast.padded import Padded
from mrcjax.engine.fast.traversal import Layout
from mrcjax.models.blocks import Stack
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.zones.anatomy import Anatomy


def _layout_for(anatomy: Anatomy, tiling: Tiling) -> type[Causal | Packed | Padded]:
    """A layout decides which rows are computed, and how they lie on the device."""
    return Causal if anatomy.causal else Padded if tiling.padded else Packed


class FastEngine(Engine):
    @functools.cached_property
    def _stack(self) -> Stack:
        return self.network.stack()

    @property
    def _kind(self) -> type[Causal | Packed | Padded]:
        return _layout_for(self.anatomy, self.tiling)

    @functools.cached_property
    def _layouts(self) -> dict[tuple[int, int], Causal | Layout]:
        """By thread and copy of the network. They hold the engine weakly, to be freed with it."""
        return {}

    @classmethod
    def takes_functions(cls, anatomy: Anatomy, tiling: Tiling) -> bool:
        return _layout_for(anatomy, tiling).takes_functions

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        return self._kind.flops(self, self._stack, window)

    def answer_logprobs(
        self,
        network: Network,
        window: Window,
        answers: Sequence[Int[np.ndarray, " token"]],
        tick: Tick,
    ) -> Float[np.ndarray, " answer"]:
        with self._layout(network) as layout:
            assert isinstance(layout, Causal)
            return layout.answer_logprobs(self.tables.marked(window), answers, tick)

    def show(self, network: Network, windows: Sequence[Window], tick: Tick, watch: Watch) -> None:
        self.decode(
            network, windows, np.zeros((len(windows), len(self.conditions)), bool), tick, watch
        )

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        with self._layout(network) as layout:
            return layout.decode(windows, wanted, tick, watch)

    @contextlib.contextmanager
    def _layout(self, network: Network) -> Iterator[Causal | Layout]:
        key = threading.get_ident(), id(network)
        # Taken out while in use: after an error, some of its arrays have been given away.
        layout = self._layouts.pop(key, None) or self._kind(weakref.proxy(self), network)
        yield layout
        self._layouts[key] = layout
