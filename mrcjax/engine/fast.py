"""The fast engine: the dense one's answers, computing only what a condition can change.

The baseline goes through the stack one layer at a time. At each layer, the pairs that first differ
there branch off from its states. So only two layers of the baseline are ever kept, and memory
depends neither on the depth nor on the number of conditions.
"""

import collections
import dataclasses
import functools
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from mrcjax.engine import steps
from mrcjax.engine.base import Engine, Tick, Tiling, device_of, stacked
from mrcjax.engine.packing import Packing, fill_batches, fit
from mrcjax.engine.reach import Reach, kinds_of, kinds_with
from mrcjax.models.blocks import Stack
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window, has_role
from mrcjax.zones.masks import Hiding


@dataclasses.dataclass
class Buffers:
    """One stream's working memory. Reusing it spares a page fault for every 4 KB written."""

    #: The baseline in the current layer: before the feed-forward block, and after it.
    mixed: steps.States
    fed: steps.States
    qkv: steps.Projections
    next_qkv: steps.Projections
    outputs: steps.Outputs
    #: The batch of pairs that has branched off.
    branch: steps.States
    branch_qkv: steps.Projections
    branch_outputs: steps.Outputs

    @classmethod
    def shapes(cls, stack: Stack, tiling: Tiling) -> list[tuple[int, ...]]:
        heads = stack.blocks[0].shape.heads * stack.blocks[0].shape.depth
        x, qkv, outputs = ((tiling.tokens, width) for width in (stack.width, 3 * heads, heads))
        return [x, x, qkv, qkv, outputs, x, qkv, outputs]


class FastEngine(Engine):
    @functools.cached_property
    def _stack(self) -> Any:
        return self.network.stack()

    @functools.cached_property
    def _spare_buffers(self) -> dict[Any, Buffers]:
        """By thread. Each serves one device."""
        return {}

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        length = len(window)
        cost = self._stack.blocks[0].flops(length)
        reach = self.reach(window.roles)
        counts = np.bincount(kinds_of(window.roles), minlength=reach.rows.shape[1])
        changed, later = reach.rows @ counts, self.network.anatomy.layers - 1 - reach.layer
        unread = length - counts @ kinds_with(self.readout.rows)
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
    ) -> Float[np.ndarray, "window condition field"]:
        device, thread = device_of(network), threading.get_ident()
        stack: Any = network.stack()
        tiling = self.tiling.for_work(self._most_tokens(windows, wanted))
        # Taken out while in use: after an error, some of them have been given away.
        buffers = self._spare_buffers.pop(thread, None)
        if buffers is None or len(buffers.mixed) != tiling.tokens:
            shapes = Buffers.shapes(stack, tiling)
            buffers = Buffers(*(self.launch.zeros(shape, device) for shape in shapes))
        found = np.zeros((*wanted.shape, self.readout.fields), np.float32)
        order = np.argsort([len(window) for window in windows], kind="stable")
        for batch in fill_batches([len(windows[at]) for at in order], tiling):
            chosen = order[batch]
            traversal = Traversal(
                self, stack, tiling, buffers, [windows[at] for at in chosen], tick
            )
            found[chosen] = traversal.run(wanted[chosen])
        self._spare_buffers[thread] = buffers
        return found

    def _most_tokens(
        self, windows: Sequence[Window], wanted: Bool[np.ndarray, "window condition"]
    ) -> int:
        """Of the baseline, or of the pairs that branch off in one layer."""
        lengths, depth = np.array(list(map(len, windows))), self.network.anatomy.layers
        first = np.stack([self.reach(window.roles).layer for window in windows])
        by_layer = np.bincount(first.ravel(), (wanted * lengths[:, None]).ravel())[:depth]
        return int(by_layer.max(initial=lengths.sum()))


class Pairs(Packing):
    """Pairs of one form, packed. Their windows are given by their place in the baseline's batch."""

    def __init__(
        self,
        engine: FastEngine,
        tiling: Tiling,
        windows: Sequence[Window],
        pairs: Int[np.ndarray, "pair 2"],
    ) -> None:
        super().__init__([windows[at] for at in pairs[:, 0]], tiling)
        size = self.tiling.windows
        self.pairs = pairs
        self.all = self.rows()
        self.padded_roles = self.per_token(self.roles)
        self.each_window = self.segments(np.arange(len(pairs)), size)
        self.padded_positions = self.per_token(self.positions)
        self.targets = fit(np.array([engine.readout.target(each) for each in self.windows]), size)
        self.read_rows = self.rows(has_role(self.roles, engine.readout.rows))
        self._last = engine.network.anatomy.layers - 1
        self._trained = stacked([engine.trained_mask] * len(pairs), size)
        self._own = stacked([engine.hidings[at] for at in pairs[:, 1]], size)

    def needed_after(self, layer: int) -> steps.Rows:
        return self.read_rows if layer == self._last else self.all

    def hidings(self, layer: int) -> list[Hiding]:
        """Those that hide something in this layer: attention is faster without the others."""
        here = (hiding[:, layer] for hiding in (self._trained, self._own))
        return [each for each in here if not each.is_empty]


class Traversal:
    """One batch of windows on its way through the stack, with all its branches."""

    def __init__(
        self,
        engine: FastEngine,
        stack: Stack,
        tiling: Tiling,
        buffers: Buffers,
        windows: Sequence[Window],
        tick: Tick,
    ) -> None:
        self.engine, self.stack, self.buffers, self.tick = engine, stack, buffers, tick
        self.tiling = tiling
        self.depth = len(stack.blocks)
        self.reaches = [engine.reach(window.roles) for window in windows]
        self.flops = np.stack([engine.flops(window) for window in windows])
        baseline = np.column_stack([np.arange(len(windows)), np.zeros(len(windows), int)])
        self.base = Pairs(engine, tiling, windows, baseline)

    def run(
        self, wanted: Bool[np.ndarray, "window condition"]
    ) -> Float[np.ndarray, "window condition field"]:
        branches = []
        self._embed()
        for layer in range(self.depth):
            self._advance_baseline(layer)
            branches += [
                (each.pairs, self._branch(layer, each)) for each in self._batches(layer, wanted)
            ]
            held = self.buffers
            held.mixed, held.fed = held.fed, held.mixed
            held.qkv, held.next_qkv = held.next_qkv, held.qkv
        baseline = np.asarray(self._read(self.buffers.mixed, self.base))[: len(wanted)]
        found = np.repeat(baseline[:, None], wanted.shape[1], axis=1)
        for pairs, rows in branches:
            found[tuple(pairs.T)] = np.asarray(rows)[: len(pairs)]
        return found

    def _embed(self) -> None:
        base, held = self.base, self.buffers
        ids = np.concatenate([window.ids for window in base.windows])
        tokens = base.per_token(ids), base.padded_roles, base.padded_positions
        held.mixed = self._do(steps.embed, held.mixed, self.stack.embed, tokens)
        held.qkv = self._project(held.qkv, 0, held.mixed, base, base.all)

    def _advance_baseline(self, index: int) -> None:
        base, held = self.base, self.buffers
        block, rows = self.stack.blocks[index], base.needed_after(index)
        held.outputs = self._attend(held.outputs, index, held.qkv, base)
        held.mixed = self._do(steps.mix, held.mixed, block, held.outputs, rows)
        held.fed = self._do(steps.copy, held.fed, held.mixed, base.all.index, rows)
        held.fed = self._do(steps.feed, held.fed, block, rows)
        if index + 1 < self.depth:
            held.next_qkv = self._project(held.next_qkv, index + 1, held.fed, base, rows)
        self._report(held.fed, base, self.depth)

    def _batches(self, layer: int, wanted: Bool[np.ndarray, "window condition"]) -> Iterator[Pairs]:
        starts_here = np.stack([reach.layer == layer for reach in self.reaches])
        by_form: dict[Hashable, list[list[int]]] = collections.defaultdict(list)
        for pair in np.argwhere(wanted & starts_here).tolist():
            by_form[self.engine.forms[pair[1]]].append(pair)
        for pairs in map(np.array, by_form.values()):
            for part in fill_batches(self.base.lengths[pairs[:, 0]].tolist(), self.tiling):
                yield Pairs(self.engine, self.tiling, self.base.windows, pairs[part])

    def _branch(self, first: int, batch: Pairs) -> Float[jax.Array, "pair field"]:
        held = self.buffers
        rows = self._leave_baseline(first, batch)
        self._report(held.branch, batch, self.depth - first)
        for index in range(first + 1, self.depth):
            block = self.stack.blocks[index]
            held.branch_qkv = self._project(held.branch_qkv, index, held.branch, batch, rows)
            held.branch_outputs = self._attend(held.branch_outputs, index, held.branch_qkv, batch)
            rows = batch.needed_after(index)
            held.branch = self._do(steps.mix, held.branch, block, held.branch_outputs, rows)
            held.branch = self._do(steps.feed, held.branch, block, rows)
            self._report(held.branch, batch, self.depth - first)
        return self._read(held.branch, batch)

    def _leave_baseline(self, index: int, batch: Pairs) -> steps.Rows:
        """A batch's first masked layer. Gives the rows that differ from the baseline's."""
        held, block = self.buffers, self.stack.blocks[index]
        reach = _of_pairs(self.reaches, batch.pairs)
        changed = reach.rows[batch.owner, kinds_of(batch.roles)]
        changed_rows, same_rows = batch.rows(changed), batch.rows(~changed)
        starts = self.base.starts[batch.pairs[:, 0]]
        source = batch.per_token(starts[batch.owner] + batch.positions)
        pair, head = np.nonzero(reach.heads)
        size = self.tiling.windows * reach.heads.shape[1]

        held.branch = self._do(steps.copy, held.branch, held.mixed, source, changed_rows)
        held.branch = self._do(steps.copy, held.branch, held.fed, source, same_rows)
        held.branch = self._do(
            steps.amend,
            held.branch,
            block,
            (held.qkv, held.outputs),
            batch.padded_roles,
            batch.per_token(changed),
            batch.segments(pair, size),
            steps.Amendments(fit(pair, size), fit(head, size), fit(starts[pair], size)),
            batch.hidings(index),
        )
        held.branch = self._do(steps.feed, held.branch, block, changed_rows)
        if index + 1 < self.depth:
            held.branch_qkv = self._do(
                steps.copy, held.branch_qkv, held.next_qkv, source, same_rows
            )
        return changed_rows

    def _project(
        self, into: steps.Projections, index: int, x: steps.States, batch: Pairs, rows: steps.Rows
    ) -> steps.Projections:
        block = self.stack.blocks[index]
        return self._do(steps.project, into, block, x, batch.padded_positions, rows)

    def _attend(
        self, into: steps.Outputs, index: int, qkv: steps.Projections, batch: Pairs
    ) -> steps.Outputs:
        block, hidings = self.stack.blocks[index], batch.hidings(index)
        return self._do(
            steps.attend, into, block, qkv, batch.padded_roles, batch.each_window, hidings
        )

    def _read(self, x: steps.States, batch: Pairs) -> Float[jax.Array, "pair field"]:
        where = batch.read_rows, batch.padded_roles, batch.each_window, batch.targets
        return self._do(steps.read, self.stack.head, x, *where, self.engine.readout)

    def _do(self, step: Any, *arguments: Any) -> Any:
        return self.engine.launch(step, *arguments, self.tiling)

    def _report(self, result: jax.Array, batch: Pairs, layers: int) -> None:
        self.engine.launch.keep_pace(result)
        self.tick(self.flops[tuple(batch.pairs.T)].sum() / layers)


def _of_pairs(reaches: Sequence[Reach], pairs: Int[np.ndarray, "pair 2"]) -> Reach:
    fields = ("layer", "heads", "rows")
    return Reach(*(np.stack([getattr(reaches[w], name)[c] for w, c in pairs]) for name in fields))
