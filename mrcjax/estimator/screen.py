"""The screen, by attribution patching: what each condition does to the margins, to first order.

A backward pass gives `g`, the gradient of a margin with respect to each head's output. A margin is
the answer's lead over some rivals, or the gold answer's log-odds. `d` is what a condition does to
that output. To first order the margin moves by `g·d`; `‖g‖‖d‖` bounds that, and hints at what the
first order misses. If the screen is wrong, intervals widen, and nothing is biased.

Under causal attention no condition changes the rows before its first. That *prefix* needs no
gradient, so the screen takes its keys and values from the engine's prefill, and runs only the rest.
"""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mrcjax.engine.base import Engine, Projected, Tick, Tiling
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.map_blocks import AttentionMap, Axis, MapBlock
from mrcjax.engine.patterns import Patterns
from mrcjax.engine.recording import Recorder, first_source_row
from mrcjax.models.blocks import Block, Embeds, Head
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.contests import Contest, Followed
from mrcjax.readouts.readout import Readout
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention, mlp_treatment
from mrcjax.zones.patches import Patching

States = Float[Array, "window token width"]
Gradients = Float[Array, "window kind token width"]

#: A prefix may cost a prefill of its own, and spares about four passes over its rows.
_LEAST_PREFIX = 0.25
#: Behind a prefix, few rows are padded to one of these numbers.
_FEW_ROWS = (32, 64)


@dataclasses.dataclass(frozen=True)
class Sensitivity:
    """What the screen finds in one window. The kinds are those of `Contest.slopes`."""

    contest: Contest
    #: `g·d`, summed over the rows, heads and layers that a condition touches.
    shift: Float[np.ndarray, "condition kind"]
    #: `‖g‖‖d‖`. Rows add in squares, as unrelated errors do; heads and layers add plainly.
    bound: Float[np.ndarray, "condition kind"]


class Prefix(NamedTuple):
    """One layer's keys and values of the tokens before those that the screen follows."""

    key: Float[Array, "*window col group head_dim"]
    value: Float[Array, "*window col group head_dim"]
    cols: Axis


def _map_of(
    block: Block, x: Array, tokens: Followed, prefix: Prefix | None, trained: Intervention
) -> AttentionMap:
    rows = Axis(tokens.positions, tokens.roles, tokens.sequences)
    if prefix is None:
        query, key, value = block.project(x, tokens.positions).swapaxes(0, 1)
        return AttentionMap(block.attention(), query, key, value, rows, rows, trained)
    query, key, value = block.project_grouped(x, tokens.positions)
    own = Prefix(key, value, rows)
    key, value, cols = jax.tree.map(lambda *both: jnp.concatenate(both), prefix, own)
    return AttentionMap(block.attention(), query, key, value, rows, cols, trained)


def _after_attention(block: Block, x: Array, outputs: Array, whole: AttentionMap) -> Array:
    treat = mlp_treatment([whole.trained], whole.rows.roles)
    return block.feed(block.mix(x, outputs), treat=treat)


@jax.jit
def _embed(embed: Embeds, tokens: Followed) -> States:
    return jax.vmap(embed)(tokens.ids, tokens.roles, tokens.positions)


@jax.jit
def _forward(
    block: Block, x: States, tokens: Followed, prefix: Prefix | None, trained: Intervention
) -> States:
    def one(x: Array, tokens: Followed, prefix: Prefix | None) -> Array:
        whole = _map_of(block, x, tokens, prefix, trained)
        return _after_attention(block, x, whole.outputs(), whole)

    return jax.vmap(one)(x, tokens, prefix)


@functools.partial(jax.jit, static_argnames="readout")
def _contenders(head: Head, x: States, tokens: Followed, readout: Readout) -> Any:
    def one(x: Array, tokens: Followed) -> Any:
        return readout.contenders(readout.evidence(head, x, tokens.target), tokens)

    return jax.vmap(one)(x, tokens)


@functools.partial(jax.jit, static_argnames="readout")
def _through_head(
    head: Head, x: States, tokens: Followed, slopes: Array, readout: Readout
) -> Gradients:
    def one(x: Array, target: Array, slopes: Array) -> Array:
        return jax.vmap(jax.vjp(lambda x: readout.evidence(head, x, target), x)[1])(slopes)[0]

    return jax.vmap(one)(x, tokens.target, slopes)


def _first_order(
    block: MapBlock,
    patterns: Sequence[Intervention],
    outputs: Float[Array, "row head head_dim"],
    gradients: Float[Array, "kind row head head_dim"],
    patching: Patching | None,
) -> Float[Array, "pattern head kind 2"]:
    """Sums `g·d` and `‖g‖²‖d‖²` over a block's rows."""
    before = block.selection.of(outputs.swapaxes(0, 1))
    g = block.selection.of(gradients.swapaxes(0, 2))
    squares = (g**2).sum(-1)

    def of_pattern(pattern: Intervention) -> Float[Array, "head kind 2"]:
        if patching:
            slots = block.selection.of_rows(patching.slots)
            (pattern,) = patching.patches.filled([pattern], patching.layer, slots)
        d = (block.outputs(pattern) - before)[:, :, None]
        return jnp.stack([(g * d).sum((1, 3)), (squares * (d**2).sum(-1)).sum(1)], -1)

    return jnp.concatenate([jax.lax.map(of_pattern, stack) for stack in patterns])


@jax.jit
def _backward(
    block: Block,
    x: States,
    tokens: Followed,
    prefix: Prefix | None,
    trained: Intervention,
    patterns: Sequence[Intervention],
    above: Gradients,
    patching: Patching | None,
) -> tuple[Gradients, Float[Array, "window pattern head kind 2"]]:
    """Gives the gradients below a layer, and shift and bound for each pattern in each head."""

    def one(
        x: Array, tokens: Followed, prefix: Prefix | None, above: Array, slots: Array | None
    ) -> tuple[Array, Array]:
        def run(x: Array, nudge: Array) -> tuple[Array, Any]:
            whole = _map_of(block, x, tokens, prefix, trained)
            outputs = whole.outputs()
            return _after_attention(block, x, outputs + nudge, whole), (whole, outputs)

        still = jnp.zeros((len(x), block.shape.heads, block.shape.head_dim))
        _, pull, (whole, outputs) = jax.vjp(run, x, still, has_aux=True)
        below, g = jax.vmap(pull)(above)
        own = patching and patching._replace(slots=slots)
        sums = whole.summed(lambda part: _first_order(part, patterns, outputs, g, own), patterns)
        return below, sums.at[..., 1].power(0.5)

    return jax.vmap(one)(x, tokens, prefix, above, patching and patching.slots)


@jax.jit
def _columns(projected: Projected, positions: Int[Array, " col"]) -> list[tuple[Array, Array]]:
    """Copies each layer's keys and values at those positions."""
    layers = zip(projected.key, projected.value, strict=True)
    return [(key[:, positions], value[:, positions]) for key, value in layers]


class _Prefixes:
    """A `Watch` that keeps each window's prefix, layer by layer."""

    def __init__(self, engine: Engine, windows: Sequence[Window], lengths: Sequence[int]) -> None:
        self._engine, self._windows, self._lengths = engine, windows, lengths
        self.by_place: dict[int, list[Prefix]] = {}

    def first_row(self, place: int) -> int:
        return self._windows[place].prompt_length - 1

    def __call__(
        self, layers: range, places: Int[np.ndarray, " window"], projected: Projected
    ) -> None:
        (place,) = places.tolist()
        if not (length := self._lengths[place]):
            return
        positions = np.arange(length, dtype=np.int32)
        own = Axis(positions, self._windows[place].roles[:length], np.zeros_like(positions))
        cols = pad([own], (1, self._engine.tiling.bucket(length)))
        found = self._engine.launch(_columns, projected, cols.positions[0])
        self.by_place.setdefault(place, []).extend(Prefix(key, value, cols) for key, value in found)


class Screen:
    """Follows operations on attention through a stack of blocks.

    It is silent on mask functions, feed-forward blocks, and operations that bring their own data.
    With `gold_only` it follows no rivals, and their shifts and bounds are zero.
    """

    def __init__(self, engine: Engine, gold_only: bool = False) -> None:
        self._engine = engine
        self._stack = engine.network.stack() if engine.network.is_stack else None
        self._patterns = Patterns(engine.tables, engine.trained_mask)
        self._skipped = engine.readout.margin_kinds if gold_only else 0
        is_beyond = engine.tables.brings_data | [
            each.custom or any(part.site == "mlp" for part in each.parts)
            for each in engine.conditions
        ]
        self.rates: Bool[np.ndarray, " condition"] = ~is_beyond & engine.network.is_stack

    @property
    def is_useful(self) -> bool:
        return bool(self._stack and self._patterns.count)

    def flops(self, window: Window) -> float:
        """Counts a pass up, most of a second, one down for each margin, and each pattern's map."""
        if not (self._stack and self.is_useful):
            return 0.0
        engine, length, prefix = self._engine, window.prompt_length, self._prefix_length(window)
        kinds = engine.readout.margin_kinds + 1 - self._skipped
        steps = self._stack.blocks[0].flops(length)
        row = (2 + kinds) * sum(steps.values()) - steps["feed"] / 2
        row += (kinds + self._patterns.count) * steps["attend"]
        baseline = engine.flops(window)[0] if engine.readout.generates or prefix else 0
        return len(self._stack.blocks) * (length - prefix) * row + baseline

    def kept_bytes(self, window: Window) -> int:
        """For the way down it keeps each layer's input, and the prefix's keys and values."""
        tiling, shape = self._engine.tiling, self._engine.network.shape
        prefix = self._prefix_length(window)
        states = tiling.group * tiling.bucket(len(window) - prefix) * shape.width
        columns = 2 * tiling.bucket(prefix) * shape.key_width if prefix else 0
        return shape.layers * (states + columns) * np.dtype(np.float32).itemsize

    def _prefix_length(self, window: Window) -> int:
        """The dense engine has no prefill to take a prefix from."""
        first = self._patterns.first_row(window) if isinstance(self._engine, FastEngine) else 0
        return first if first >= _LEAST_PREFIX * window.prompt_length else 0

    def sensitivities(
        self, engine: Engine, network: Network, windows: Sequence[Window], tick: Tick
    ) -> list[Sensitivity]:
        """`engine` is the pool's present one, whose batches may have shrunk."""
        lengths, group = list(map(len, windows)), engine.tiling.group
        order = np.argsort(lengths, kind="stable").tolist()
        # Baselines are decoded together, but only a batch's prefixes are kept at a time.
        count = group * max(engine.tiling.tokens // (group * max(lengths)), 1)
        found: list[Sensitivity] = []
        recorder = Recorder.of_patches(engine, network) if engine.tables.patches.any() else None
        for at in range(0, len(order), count):
            batch = [engine.tables.marked(windows[each]) for each in order[at : at + count]]
            found += self._in_batch(engine, network, batch, recorder, tick)
        return [found[at] for at in np.argsort(order)]

    def _in_batch(
        self,
        engine: Engine,
        network: Network,
        windows: Sequence[Window],
        recorder: Recorder | None,
        tick: Tick,
    ) -> Iterator[Sensitivity]:
        first_rows, readings = list(map(self._prefix_length, windows)), [None] * len(windows)
        prefixes = _Prefixes(engine, windows, first_rows)
        if engine.readout.generates or any(first_rows):
            watch = prefixes if any(first_rows) else None
            readings = list(engine.baseline(network, windows, lambda _: tick(0), watch))
        followed = list(map(engine.readout.followed, windows, readings, first_rows))
        # Only a language model has a prefix, and its windows go one by one.
        for at in range(0, len(windows), engine.tiling.group):
            group = slice(at, at + engine.tiling.group)
            tokens = _padded(followed[group], engine.tiling, is_tail=first_rows[at] > 0)
            prefix, patching = prefixes.by_place.pop(at, None), None
            if recorder:
                slots = _record_sources(engine, network, windows[group], first_rows[at], recorder)
                patching = Patching(recorder.patches, 0, pad(slots, tokens.roles.shape))
            yield from self._screen(network, windows[group], tokens, prefix, patching)
            tick(sum(map(self.flops, windows[group])))

    def _screen(
        self,
        network: Network,
        windows: Sequence[Window],
        tokens: Followed,
        prefix: Sequence[Prefix] | None,
        patching: Patching | None,
    ) -> Iterator[Sensitivity]:
        stack, readout, launch = network.stack(), self._engine.readout, self._engine.launch
        before: Sequence[Prefix | None] = [None] * len(stack.blocks) if prefix is None else prefix
        trained = [self._engine.trained_mask[layer] for layer in range(len(stack.blocks))]
        states = [launch(_embed, stack.embed, tokens)]
        for layer, block in enumerate(stack.blocks):
            states.append(
                launch(_forward, block, states[-1], tokens, before[layer], trained[layer])
            )
        contenders = jax.device_get(launch(_contenders, stack.head, states[-1], tokens, readout))
        own = (jax.tree.map(operator.itemgetter(at), contenders) for at in range(len(windows)))
        contests = list(map(readout.contest, windows, own))
        slopes = pad([each.slopes[self._skipped :] for each in contests], len(tokens.ids))
        gradients = launch(_through_head, stack.head, states.pop(), tokens, slopes, readout)
        terms = []
        for layer, block in reversed(list(enumerate(stack.blocks))):
            x, patterns = states.pop(), self._patterns.in_layer(layer)
            here = block, x, tokens, before[layer], trained[layer], patterns
            own_patching = patching and patching._replace(layer=layer)
            gradients, found = launch(_backward, *here, gradients, own_patching)
            terms.append(found)
        by_window = np.stack(terms[::-1], 1)
        for window, contest, found in zip(windows, contests, by_window, strict=False):
            sums = np.pad(
                self._patterns.add_up(window, found), [(0, 0), (self._skipped, 0), (0, 0)]
            )
            yield Sensitivity(contest, shift=sums[..., 0], bound=sums[..., 1])


def _record_sources(
    engine: Engine, network: Network, windows: Sequence[Window], first_row: int, recorder: Recorder
) -> list[Int[np.ndarray, " row"]]:
    """Gives the slots of the patches for each prompt's rows, from the first one on."""
    paired = [each for each in windows if each.source]
    sources = [each.source for each in windows if each.source]
    recorder.begin(sources, [first_source_row(each, first_row) for each in paired])
    if sources:
        engine.show(network, sources, lambda _: None, recorder)
    slots = {each: recorder.slots_for(each, place) for place, each in enumerate(paired)}
    none = np.zeros(0, np.int32)
    return [slots.get(each, none)[first_row : each.prompt_length] for each in windows]


def _padded(group: Sequence[Followed], tiling: Tiling, is_tail: bool) -> Followed:
    longest = max(len(each.ids) for each in group)
    few = [rows for rows in _FEW_ROWS if is_tail and rows >= longest]
    length = min(few, default=tiling.bucket(longest))
    tokens = pad([each._replace(target=None) for each in group], (tiling.group, length))
    return tokens._replace(target=pad([each.target for each in group], tiling.group))
