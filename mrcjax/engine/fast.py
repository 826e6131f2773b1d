"""The fast engine: the dense one's answers, computing only what a condition can change.

The baseline climbs the stack one layer at a time. At each layer, the pairs that first differ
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
from mrcjax.engine.base import Engine, Tick, Tiling, device_of, form_of, stack
from mrcjax.engine.packing import Packing, fill_batches, fit
from mrcjax.engine.reach import Reach, kinds_of, kinds_with
from mrcjax.models.encoder import Encoder
from mrcjax.prompts.windows import Role, Window
from mrcjax.readouts.spans import SPAN_FIELDS, candidates, gold_span
from mrcjax.zones.conditions import Condition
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
    def shapes(cls, network: Encoder, tiling: Tiling) -> list[tuple[int, ...]]:
        x, qkv = ((tiling.tokens, copies * network.shape.width) for copies in (1, 3))
        return [x, x, qkv, qkv, x, x, qkv, x]


class FastEngine(Engine):
    network: Encoder

    def read_last(self) -> Role:
        return candidates(self.decoding)

    @functools.cached_property
    def _spare_buffers(self) -> dict[Any, Buffers]:
        """By thread. Each serves one device."""
        return {}

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        shape, length = self.network.shape, len(window)
        cost = self.network.step_flops(length)
        reach = self.reach(window.roles)
        counts = np.bincount(kinds_of(window.roles), minlength=reach.rows.shape[1])
        changed, later = reach.rows @ counts, shape.layers - 1 - reach.layer
        unread = length - counts @ kinds_with(candidates(self.decoding))
        first = reach.heads.mean(1) * (cost["attend"] + cost["mix"]) * length
        rest = later * length * sum(cost.values()) - (length - changed) * cost["project"]
        rest -= unread * (cost["mix"] + cost["feed"])
        flops = first + changed * cost["feed"] + np.where(later > 0, rest, 0)
        flops[0] = self.network.flops(length)
        return flops

    def computes(self, condition: Condition) -> bool:
        return not condition.custom

    def _decode(
        self,
        network: Any,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
    ) -> Float[np.ndarray, "window condition field"]:
        device, thread = device_of(network), threading.get_ident()
        tiling = self.tiling.for_work(self._most_tokens(windows, wanted))
        # Taken out while in use: after an error, some of them have been given away.
        buffers = self._spare_buffers.pop(thread, None)
        if buffers is None or len(buffers.mixed) != tiling.tokens:
            shapes = Buffers.shapes(network, tiling)
            buffers = Buffers(*(self.launch.zeros(shape, device) for shape in shapes))
        spans = np.zeros((*wanted.shape, len(SPAN_FIELDS)), np.float32)
        order = np.argsort([len(window) for window in windows], kind="stable")
        for batch in fill_batches([len(windows[at]) for at in order], tiling):
            chosen = order[batch]
            traversal = Traversal(
                self, network, tiling, buffers, [windows[at] for at in chosen], tick
            )
            spans[chosen] = traversal.run(wanted[chosen])
        self._spare_buffers[thread] = buffers
        return spans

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
        self.gold = fit(np.array([gold_span(each, engine.decoding) for each in self.windows]), size)
        self._read = self.rows((self.roles & candidates(engine.decoding).value) != 0)
        self._last = engine.network.shape.layers - 1
        self._trained = stack([engine.trained_mask] * len(pairs), size)
        self._own = stack([engine.hidings[at] for at in pairs[:, 1]], size)

    def needed_after(self, layer: int) -> steps.Rows:
        return self._read if layer == self._last else self.all

    def hidings(self, layer: int) -> list[Hiding]:
        """Those that hide something in this layer: attention is faster without the others."""
        here = (hiding[:, layer] for hiding in (self._trained, self._own))
        return [each for each in here if each.rules or each.table.any()]


class Traversal:
    """One batch of windows on its way through the stack, with all its branches."""

    def __init__(
        self,
        engine: FastEngine,
        network: Encoder,
        tiling: Tiling,
        buffers: Buffers,
        windows: Sequence[Window],
        tick: Tick,
    ) -> None:
        self.engine, self.network, self.buffers, self.tick = engine, network, buffers, tick
        self.tiling = tiling
        self.depth = network.shape.layers
        self.reaches = [engine.reach(window.roles) for window in windows]
        self.flops = np.stack([engine.flops(window) for window in windows])
        baseline = np.column_stack([np.arange(len(windows)), np.zeros(len(windows), int)])
        self.base = Pairs(engine, tiling, windows, baseline)

    def run(
        self, wanted: Bool[np.ndarray, "window condition"]
    ) -> Float[np.ndarray, "window condition field"]:
        found = []
        self._embed()
        for layer in range(self.depth):
            self._advance_baseline(layer)
            found += [
                (each.pairs, self._branch(layer, each)) for each in self._batches(layer, wanted)
            ]
            held = self.buffers
            held.mixed, held.fed = held.fed, held.mixed
            held.qkv, held.next_qkv = held.next_qkv, held.qkv
        baseline = np.asarray(self._pick(self.buffers.mixed, self.base))[: len(wanted)]
        spans = np.repeat(baseline[:, None], wanted.shape[1], axis=1)
        for pairs, rows in found:
            spans[tuple(pairs.T)] = np.asarray(rows)[: len(pairs)]
        return spans

    def _embed(self) -> None:
        base, held = self.base, self.buffers
        ids = np.concatenate([window.ids for window in base.windows])
        tokens = base.per_token(ids), base.padded_roles, base.per_token(base.positions)
        held.mixed = self._do(steps.embed, held.mixed, self.network.embedding, tokens, base.all)
        held.qkv = self._do(steps.project, held.qkv, self.network.layer(0), held.mixed, base.all)

    def _advance_baseline(self, index: int) -> None:
        base, held = self.base, self.buffers
        layer, rows = self.network.layer(index), base.needed_after(index)
        held.outputs = self._attend(held.outputs, index, held.qkv, base)
        held.mixed = self._do(steps.mix, held.mixed, layer, held.outputs, rows)
        held.fed = self._do(steps.copy, held.fed, held.mixed, base.all.index, rows)
        held.fed = self._do(steps.feed, held.fed, layer, rows)
        if index + 1 < self.depth:
            following = self.network.layer(index + 1)
            held.next_qkv = self._do(steps.project, held.next_qkv, following, held.fed, rows)
        self._report(held.fed, base, self.depth)

    def _batches(self, layer: int, wanted: Bool[np.ndarray, "window condition"]) -> Iterator[Pairs]:
        starts_here = np.stack([reach.layer == layer for reach in self.reaches])
        by_form: dict[Hashable, list[list[int]]] = collections.defaultdict(list)
        for pair in np.argwhere(wanted & starts_here).tolist():
            by_form[form_of(self.engine.hidings[pair[1]])].append(pair)
        for pairs in map(np.array, by_form.values()):
            for part in fill_batches(self.base.lengths[pairs[:, 0]].tolist(), self.tiling):
                yield Pairs(self.engine, self.tiling, self.base.windows, pairs[part])

    def _branch(self, first: int, batch: Pairs) -> Float[jax.Array, "pair field"]:
        held = self.buffers
        rows = self._leave_baseline(first, batch)
        self._report(held.branch, batch, self.depth - first)
        for index in range(first + 1, self.depth):
            layer = self.network.layer(index)
            held.branch_qkv = self._do(steps.project, held.branch_qkv, layer, held.branch, rows)
            held.branch_outputs = self._attend(held.branch_outputs, index, held.branch_qkv, batch)
            rows = batch.needed_after(index)
            held.branch = self._do(steps.mix, held.branch, layer, held.branch_outputs, rows)
            held.branch = self._do(steps.feed, held.branch, layer, rows)
            self._report(held.branch, batch, self.depth - first)
        return self._pick(held.branch, batch)

    def _leave_baseline(self, index: int, batch: Pairs) -> steps.Rows:
        """A batch's first masked layer. Gives the rows that differ from the baseline's."""
        held, layer = self.buffers, self.network.layer(index)
        reach = _of_pairs(self.reaches, batch.pairs)
        changed = reach.rows[batch.owner, kinds_of(batch.roles)]
        changed_rows, same_rows = batch.rows(changed), batch.rows(~changed)
        starts = self.base.starts[batch.pairs[:, 0]]
        source = batch.per_token(starts[batch.owner] + batch.positions)
        pair, head = np.nonzero(reach.heads)
        size = self.tiling.windows * self.network.shape.heads

        held.branch = self._do(steps.copy, held.branch, held.mixed, source, changed_rows)
        held.branch = self._do(steps.copy, held.branch, held.fed, source, same_rows)
        held.branch = self._do(
            steps.amend,
            held.branch,
            layer,
            (held.qkv, held.outputs),
            batch.padded_roles,
            batch.per_token(changed),
            batch.segments(pair, size),
            steps.Amendments(fit(pair, size), fit(head, size), fit(starts[pair], size)),
            batch.hidings(index),
        )
        held.branch = self._do(steps.feed, held.branch, layer, changed_rows)
        if index + 1 < self.depth:
            held.branch_qkv = self._do(
                steps.copy, held.branch_qkv, held.next_qkv, source, same_rows
            )
        return changed_rows

    def _attend(
        self, into: steps.Outputs, index: int, qkv: steps.Projections, batch: Pairs
    ) -> steps.Outputs:
        layer, hidings = self.network.layer(index), batch.hidings(index)
        return self._do(
            steps.attend, into, layer, qkv, batch.padded_roles, batch.each_window, hidings
        )

    def _pick(self, x: steps.States, batch: Pairs) -> Float[jax.Array, "pair field"]:
        where = batch.padded_roles, batch.each_window, batch.gold
        return self._do(steps.pick, self.network.span, x, *where, self.engine.decoding)

    def _do(self, step: Any, *arguments: Any) -> Any:
        return self.engine.launch(step, *arguments, self.tiling)

    def _report(self, result: jax.Array, batch: Pairs, layers: int) -> None:
        self.engine.launch.keep_pace(result)
        self.tick(self.flops[tuple(batch.pairs.T)].sum() / layers)


def _of_pairs(reaches: Sequence[Reach], pairs: Int[np.ndarray, "pair 2"]) -> Reach:
    fields = ("layer", "heads", "rows")
    return Reach(*(np.stack([getattr(reaches[w], name)[c] for w, c in pairs]) for name in fields))
