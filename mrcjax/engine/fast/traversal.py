"""The fast engine's way through an encoder, whatever the layout of its rows.

The baseline goes up one layer at a time. At each layer, the pairs that first differ there branch
off from its states. So only two layers of the baseline are ever kept, and memory depends neither
on the number of layers nor on that of the conditions.
"""

import abc
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from mrcjax.engine.base import Engine, Projected, Tick, Watch
from mrcjax.engine.recording import Recorder
from mrcjax.models.blocks import Stack
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, has_role
from mrcjax.readouts.readout import OnePassReadout

Readings = Float[Array, "pair field"]


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Of one form, and first changed in one layer."""

    #: By their place in the baseline's batch, shortest first.
    windows: Int[np.ndarray, " pair"]
    conditions: Int[np.ndarray, " pair"]
    #: What changes in that layer.
    heads: Bool[np.ndarray, "pair head"]
    rows: UInt32[np.ndarray, " pair"]

    def __getitem__(self, part: Any) -> "Pairs":
        return Pairs(*(array[part] for array in vars(self).values()))


class Layout(abc.ABC):
    """How the rows of a batch lie on one device, and the programs that suit that."""

    #: Its savings go by the roles of the rows, of which a mask function says nothing.
    takes_functions = False

    def __init__(self, engine: Engine, network: Network) -> None:
        self.engine, self.network, self.tiling = engine, network, engine.tiling
        self.stack, self.readout = network.stack(), cast(OnePassReadout, engine.readout)
        #: For the windows under way, where each token's patches lie in the recorder.
        self.patch_slots: dict[Window, Int[np.ndarray, " token"]] = {}

    @staticmethod
    def flops(engine: Engine, stack: Stack, window: Window) -> Float[np.ndarray, " condition"]:
        length, reach = len(window), engine.reach(window)
        cost = stack.blocks[0].flops(length)
        kinds, counts = np.unique(engine.tables.marked(window).roles, return_counts=True)
        changed = (reach.rows[:, None] & kinds != 0) @ counts
        later = engine.anatomy.layers - 1 - reach.layer
        unread = length - counts @ has_role(kinds, engine.readout.rows)
        first = reach.heads.mean(1) * (cost["attend"] + cost["mix"]) * length
        rest = later * length * sum(cost.values()) - (length - changed) * cost["project"]
        rest -= unread * (cost["mix"] + cost["feed"])
        flops = first + changed * cost["feed"] + np.where(later > 0, rest, 0)
        flops[0] = engine.network.flops(length)
        return flops

    def decode(
        self,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        if wanted[:, self.engine.tables.needs_source].any():
            queued = list(self._with_sources(windows, wanted, tick, watch))
        else:
            queued = [_traverse(self, windows, np.arange(len(windows)), wanted, tick, watch)]
        found = np.zeros((*wanted.shape, self.engine.readout.fields), np.float32)
        # Only now is anything waited for, so an accelerator has had its work queued all along.
        for baselines, branches in jax.device_get(queued):
            for chosen, readings in baselines:
                found[chosen] = readings[: len(chosen), None]
            for (chosen, conditions), readings in branches:
                found[chosen, conditions] = readings[: len(chosen)]
        return np.where(wanted[..., None], found, found[:, :1])

    def _with_sources(
        self,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """Takes as many windows at a time as there is room for their patches."""
        tables, recorder = self.engine.tables, self.recorder
        is_sourced = np.asarray(wanted[:, tables.needs_source].any(1))
        sources = [each.source or each for each in windows]
        for group in recorder.groups(is_sourced * [len(each) for each in sources]):
            sourced = group[is_sourced[group]]
            recorder.begin(own := [sources[at] for at in sourced])
            nothing = np.zeros((len(own), wanted.shape[1]), bool)
            read, _ = _traverse(
                self, own, np.arange(len(own)), nothing, lambda _: tick(0), recorder
            )
            self.patch_slots = {
                windows[at]: recorder.slots_for(windows[at], place)
                for place, at in enumerate(sourced)
            }
            baselines, branches = _traverse(self, windows, group, wanted, tick, watch)
            for condition in np.flatnonzero(tables.is_counterfactual):
                branches += [((sourced[chosen], condition), readings) for chosen, readings in read]
            yield baselines, branches

    @functools.cached_property
    def recorder(self) -> Recorder:
        return Recorder.of_patches(self.engine, self.network)

    @abc.abstractmethod
    def batches(self, lengths: Int[np.ndarray, " window"], most_tokens: int) -> Iterator[slice]:
        """Cuts the windows, shortest first. No layer's pairs have more than `most_tokens`."""

    @abc.abstractmethod
    def start(self, windows: Sequence[Window]) -> None:
        """Embeds a batch of the baseline."""

    @abc.abstractmethod
    def advance(self, layer: int) -> Array:
        """Takes the baseline through a layer, keeping what its branches need."""

    @abc.abstractmethod
    def projections(self) -> Iterator[tuple[slice, Float[Array, "window token 3*width"]]]:
        """The baseline's in that layer, for some of its windows at a time."""

    @abc.abstractmethod
    def split(self, pairs: Pairs) -> Iterator[Pairs]:
        """Into batches."""

    @abc.abstractmethod
    def branch(self, layer: int, pairs: Pairs) -> Iterator[Array]:
        """Takes a batch to the top. Yields each layer's states, and then the readings."""

    @abc.abstractmethod
    def read(self) -> Readings:
        """The baseline's."""


@functools.partial(jax.jit, static_argnames="heads")
def _split(
    projections: Float[Array, "window token 3*width"], heads: int
) -> list[Float[Array, "1 window token head head_dim"]]:
    by_head = projections.reshape(1, *projections.shape[:2], 3, heads, -1)
    return [by_head[:, :, :, at] for at in range(3)]


def _traverse(
    layout: Layout,
    windows: Sequence[Window],
    among: Int[np.ndarray, " place"],
    wanted: Bool[np.ndarray, "window condition"],
    tick: Tick,
    watch: Watch | None,
) -> tuple[list[Any], list[Any]]:
    """Decodes the windows at the places `among`.

    Gives the readings of each batch of the baseline and of pairs, with their places in `wanted`.
    """
    if not len(among):
        return [], []
    engine, layers = layout.engine, len(layout.stack.blocks)
    windows, wanted = [windows[at] for at in among], wanted[among]
    reaches = [engine.reach(window) for window in windows]
    first, heads, rows = map(np.stack, zip(*reaches, strict=True))
    first = np.where(wanted, first, layers)
    flops = np.stack([engine.flops(window) for window in windows])
    lengths = np.array([len(window) for window in windows])
    by_layer = np.bincount(first.ravel(), lengths.repeat(first.shape[1]))[:layers]

    def report(result: Array, done: float) -> None:
        engine.launch.keep_pace(result)
        tick(done)

    order, baselines, branches = np.argsort(lengths, kind="stable"), [], []
    for batch in layout.batches(lengths[order], int(by_layer.max(initial=lengths.sum()))):
        chosen = order[batch]
        layout.start([windows[at] for at in chosen])
        for layer in range(layers):
            report(layout.advance(layer), flops[chosen, 0].sum() / layers)
            if watch:
                for part, projections in layout.projections():
                    split = engine.launch(_split, projections, engine.anatomy.heads)
                    watch(range(layer, layer + 1), among[chosen[part]], Projected(*split))
            own, conditions = np.nonzero(first[chosen] == layer)
            places, forms = (chosen[own], conditions), engine.tables.forms[conditions]
            starting = Pairs(own, conditions, heads[places], rows[places])
            for pairs in (p for f in np.unique(forms) for p in layout.split(starting[forms == f])):
                places = chosen[pairs.windows], pairs.conditions
                steps, share = layout.branch(layer, pairs), flops[places].sum() / (layers - layer)
                for _ in range(layer, layers):
                    report(next(steps), share)
                branches.append(((among[places[0]], places[1]), next(steps)))
        baselines.append((among[chosen], layout.read()))
    return baselines, branches
