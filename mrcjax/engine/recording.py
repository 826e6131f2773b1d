"""Keeps on the device what a baseline's zones and feed-forward blocks put out, row by row.

Patches are recorded so from the sources, once for all conditions. A `Recorder` is shown the
baseline's queries, keys and values, so it costs one more attention, and no second pass.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.engine.base import Engine, Projected
from mrcjax.engine.map_blocks import AttentionMap, Axis, MapBlock
from mrcjax.models.blocks import Block, Embeds
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, round_up
from mrcjax.runtime import devices
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention, cells
from mrcjax.zones.patches import Patches

States = Float[Array, "window row width"]
#: For each token of a batch, the patches take about as much memory as so many states.
_STATES_FOR_A_TOKEN = 12
#: Slots come in steps of this, since each number of them has programs of its own.
_SLOT_STEP = 512


@jax.jit
def _embed(embed: Embeds, ids: Int[Array, "window row"], rows: Axis) -> States:
    return jax.vmap(embed)(ids, rows.roles, rows.positions)


@functools.partial(jax.jit, donate_argnames="patches")
def _record(
    patches: Patches,
    block: Block,
    trained: Intervention,
    projected: Projected,
    layers: tuple[Array, Array],
    axes: tuple[Axis, Axis],
    slots: Int[Array, "window row"],
    x: States | None,
) -> tuple[Patches, States | None]:
    """`layers` count this layer in the model, and among those projected.

    Given the layer's input, it records the feed-forward block too, and gives the layer's output.
    """
    layer, shown = layers

    def in_zones(part: MapBlock) -> Float[Array, "head row zone head_dim"]:
        def in_zone(flags: UInt32[Array, " 3"]) -> Array:
            treated = part.treated()._replace(gains=cells(flags[None, None], part.sides))
            return part.attention.outputs(treated, part.value)[0]

        return jnp.moveaxis(jax.lax.map(in_zone, patches.zones), 0, 2)

    def in_window(qkv: Sequence[Array], axes: tuple[Axis, Axis], x: Array | None) -> Any:
        query, key, value = qkv
        whole = AttentionMap(block.attention(), query, key, value, *axes, trained)
        by_zone = whole.by_row(in_zones).swapaxes(1, 2)
        if x is None:
            return by_zone, None, None
        fed: list[Array] = []

        def noted(output: Array) -> Array:
            fed.append(output)
            return output

        x = block.feed(block.mix(x, whole.outputs()), treat=noted)
        return by_zone, fed[0], x

    qkv = [each[shown] for each in (projected.query, projected.key, projected.value)]
    by_zone, fed, x = jax.vmap(in_window)(qkv, axes, x)
    by_zone = by_zone.reshape(*by_zone.shape[:3], patches.heads.shape[-1])
    heads = patches.heads.at[layer, :, slots].set(by_zone.astype(jnp.float32))
    mlp = patches.mlp if fed is None else patches.mlp.at[layer, slots].set(fed.astype(jnp.float32))
    return dataclasses.replace(patches, heads=heads, mlp=mlp), x


class Recorder:
    """A `Watch` for a few windows at a time. Each `begin` overwrites what it held."""

    patches: Patches

    def __init__(
        self, engine: Engine, network: Network, zones: UInt32[np.ndarray, "zone 3"], mlp: bool
    ) -> None:
        self._launch, self._trained = engine.launch, engine.trained_mask
        self._network, self._stack = network, network.stack()
        self._zones, self._mlp = zones, mlp
        outputs = network.anatomy.layers * max(len(zones) + mlp, 1)
        self._usual_room = engine.tiling.tokens * _STATES_FOR_A_TOKEN // outputs
        #: It can hold so many rows.
        self.room = 0

    @classmethod
    def of_patches(cls, engine: Engine, network: Network) -> "Recorder":
        return cls(engine, network, engine.tables.patched_zones, engine.tables.patches_mlp)

    def reserve(self, rows: int) -> None:
        """Makes room for at least so many rows."""
        if rows <= self.room:
            return
        slots = round_up(max(rows + 1, self._usual_room), _SLOT_STEP)
        shape, device = self._network.shape, devices.whole_beside(self._network)
        heads = shape.layers, len(self._zones), slots, shape.heads * shape.head_dim
        self.room = slots - 1
        self.patches = Patches(
            zones=self._launch.put(self._zones, device),
            heads=self._launch.zeros(heads, device),
            mlp=self._launch.zeros((shape.layers, slots if self._mlp else 1, shape.width), device),
            head_dim=shape.head_dim,
        )

    def groups(self, rows: Int[np.ndarray, " window"]) -> Iterator[Int[np.ndarray, " place"]]:
        """Cuts windows with so many rows each into groups that fit, the shortest first."""
        self.reserve(int(rows.max()))
        order = np.argsort(rows, kind="stable")
        while len(order):
            count = np.searchsorted(rows[order].cumsum(), self.room, "right")
            yield order[:count]
            order = order[count:]

    def begin(self, windows: Sequence[Window], first_rows: Sequence[int] | None = None) -> None:
        """Gives slots to the prompts' rows, from each one's first on."""
        self._windows, self._first_rows = windows, first_rows or [0] * len(windows)
        #: For each window, the slot of each of its tokens.
        self.slots, used = list[Int[np.ndarray, " token"]](), 0
        for window, first in zip(windows, self._first_rows, strict=True):
            own, count = np.zeros(len(window), np.int32), window.prompt_length - first
            own[first : window.prompt_length] = 1 + used + np.arange(count)
            self.slots.append(own)
            used += count
        self.reserve(max(used, 1))
        self._states: dict[bytes, States | None] = {}

    def slots_for(self, window: Window, place: int) -> Int[np.ndarray, " token"]:
        """Gives the slots of a window's counterparts. Its source is the recorded one at `place`."""
        assert window.counterparts is not None
        return self.slots[place][window.counterparts] * (window.counterparts >= 0)

    def first_row(self, place: int) -> int:
        return self._first_rows[place]

    def __call__(
        self, layers: range, places: Int[np.ndarray, " window"], projected: Projected
    ) -> None:
        windows, first = [self._windows[at] for at in places], projected.first_row
        shape, width = projected.query.shape[1:3], projected.key.shape[2]
        rows = Axis.of_prompts(windows, first, shape)
        cols = Axis.of_prompts(windows, 0, (shape[0], width))
        slots = pad([self.slots[at][first : first + shape[1]] for at in places], shape)
        x = self._states.pop(places.tobytes(), None)
        if self._mlp and x is None:
            ids = pad([each.ids[first : each.prompt_length] for each in windows], shape)
            x = self._launch(_embed, self._stack.embed, ids, rows)
        for shown, layer in enumerate(layers):
            given = projected, (layer, shown), (rows, cols), slots, x
            block, trained = self._stack.blocks[layer], self._trained[layer]
            self.patches, x = self._launch(_record, self.patches, block, trained, *given)
        if layers.stop < len(self._stack.blocks):
            self._states[places.tobytes()] = x


def first_source_row(window: Window, first_row: int) -> int:
    """Gives the first row of the source that a window needs, from that row of its own on."""
    assert window.source and window.counterparts is not None
    later = window.counterparts[first_row:]
    return int(later[later >= 0].min(initial=window.source.prompt_length - 1))
