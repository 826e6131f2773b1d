"""A CPU's layout: windows end to end, and each step run on just the rows that need it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Int

from mrcjax.engine.base import Tiling, device_of
from mrcjax.engine.fast import packed_steps as steps
from mrcjax.engine.fast.packing import Packing, fill_batches
from mrcjax.engine.fast.traversal import Layout, Pairs, Readings
from mrcjax.models.blocks import Block, Stack
from mrcjax.prompts.windows import Window, has_role, round_up
from mrcjax.runtime.padding import pad
from mrcjax.zones.masks import Intervention
from mrcjax.zones.patches import Patching, has_patch

#: Few lengths, since each is compiled.
_WATCHED_LENGTHS = 128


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
        heads = stack.blocks[0].shape.heads * stack.blocks[0].shape.head_dim
        x, qkv, outputs = ((tiling.tokens, width) for width in (stack.width, 3 * heads, heads))
        return [x, x, qkv, qkv, outputs, x, qkv, outputs]


class Acting(NamedTuple):
    """What is done to a batch in one layer."""

    interventions: Sequence[Intervention]
    patching: Patching | None


class Packed(Layout):
    buffers: Buffers

    def batches(self, lengths: Int[np.ndarray, " window"], most_tokens: int) -> Iterator[slice]:
        tiling = self.engine.tiling.for_work(most_tokens)
        if not hasattr(self, "buffers") or tiling != self.tiling:
            shapes, device = Buffers.shapes(self.stack, tiling), device_of(self.network)
            self.buffers = Buffers(*(self.engine.launch.zeros(shape, device) for shape in shapes))
            self.tiling = tiling
        return fill_batches(lengths.tolist(), tiling)

    def start(self, windows: Sequence[Window]) -> None:
        base, held = Packing(windows, self.tiling), self.buffers
        ids = np.concatenate([window.ids for window in windows])
        tokens = base.per_token(ids), base.padded_roles, base.padded_positions
        held.fed = self._do(steps.embed, held.fed, self.stack.embed, tokens)
        held.next_qkv = self._project(held.next_qkv, 0, held.fed, base, base.all)
        self.base = base

    def advance(self, layer: int) -> Array:
        base, held = self.base, self.buffers
        held.mixed, held.fed, held.qkv, held.next_qkv = (
            held.fed,
            held.mixed,
            held.next_qkv,
            held.qkv,
        )
        block, rows = self.stack.blocks[layer], self._needed_after(layer, base)
        trained = self._acting(np.zeros(1, int), base, layer)
        held.outputs = self._attend(held.outputs, block, held.qkv, base, trained)
        held.mixed = self._do(steps.mix, held.mixed, block, held.outputs, rows)
        held.fed = self._do(steps.copy, held.fed, held.mixed, base.all.index, rows)
        held.fed = self._feed(held.fed, block, rows, base, trained)
        if layer + 1 < len(self.stack.blocks):
            held.next_qkv = self._project(held.next_qkv, layer + 1, held.fed, base, rows)
        return held.fed

    def projections(self) -> Iterator[tuple[slice, Array]]:
        for at, (start, length) in enumerate(zip(self.base.starts, self.base.lengths, strict=True)):
            rows = start + np.arange(round_up(length, _WATCHED_LENGTHS)).clip(max=length - 1)
            yield slice(at, at + 1), steps.take(self.buffers.qkv, rows[None].astype(np.int32))

    def split(self, pairs: Pairs) -> Iterator[Pairs]:
        lengths = self.base.lengths[pairs.windows].tolist()
        return (pairs[part] for part in fill_batches(lengths, self.tiling))

    def branch(self, layer: int, pairs: Pairs) -> Iterator[Array]:
        held = self.buffers
        batch = Packing([self.base.windows[at] for at in pairs.windows], self.tiling)
        rows = self._leave_baseline(layer, batch, pairs)
        yield held.branch
        for index, block in list(enumerate(self.stack.blocks))[layer + 1 :]:
            qkv = held.branch_qkv = self._project(held.branch_qkv, index, held.branch, batch, rows)
            acting = self._acting(pairs.conditions, batch, index)
            held.branch_outputs = self._attend(held.branch_outputs, block, qkv, batch, acting)
            rows = self._needed_after(index, batch)
            held.branch = self._do(steps.mix, held.branch, block, held.branch_outputs, rows)
            held.branch = self._feed(held.branch, block, rows, batch, acting)
            yield held.branch
        yield self._read(held.branch, batch)

    def read(self) -> Readings:
        return self._read(self.buffers.fed, self.base)

    def _needed_after(self, layer: int, batch: Packing) -> steps.Rows:
        is_last = layer == len(self.stack.blocks) - 1
        return batch.rows(has_role(batch.roles, self.readout.rows)) if is_last else batch.all

    def _acting(self, conditions: Int[np.ndarray, " pair"], batch: Packing, layer: int) -> Acting:
        filled = np.resize(conditions, self.tiling.windows)
        interventions = self.engine.interventions_in(layer, filled, batch.windows)
        if not has_patch(interventions):
            return Acting(interventions, None)
        slots = batch.per_token(np.concatenate([self.patch_slots[e] for e in batch.windows]))
        return Acting(interventions, Patching(self.recorder.patches, layer, slots))

    def _leave_baseline(self, index: int, batch: Packing, pairs: Pairs) -> steps.Rows:
        """A batch's first masked layer. Gives the rows that differ from the baseline's."""
        held, block = self.buffers, self.stack.blocks[index]
        changed = pairs.rows[batch.owner] & batch.roles != 0
        changed_rows, same_rows = batch.rows(changed), batch.rows(~changed)
        starts = self.base.starts[pairs.windows]
        source = batch.per_token(starts[batch.owner] + batch.positions)
        pair, head = np.nonzero(pairs.heads)
        size = self.tiling.windows * pairs.heads.shape[1]
        acting = self._acting(pairs.conditions, batch, index)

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
            steps.Amendments(pad(pair, size), pad(head, size), pad(starts[pair], size)),
            *acting,
        )
        held.branch = self._feed(held.branch, block, changed_rows, batch, acting)
        if index + 1 < len(self.stack.blocks):
            held.branch_qkv = self._do(
                steps.copy, held.branch_qkv, held.next_qkv, source, same_rows
            )
        return changed_rows

    def _project(
        self, into: steps.Projections, index: int, x: steps.States, batch: Packing, rows: steps.Rows
    ) -> steps.Projections:
        block = self.stack.blocks[index]
        return self._do(steps.project, into, block, x, batch.padded_positions, rows)

    def _attend(
        self,
        into: steps.Outputs,
        block: Block,
        qkv: steps.Projections,
        batch: Packing,
        acting: Acting,
    ) -> steps.Outputs:
        roles = batch.padded_roles
        return self._do(steps.attend, into, block, qkv, roles, batch.each_window, *acting)

    def _feed(
        self,
        x: steps.States,
        block: Block,
        rows: steps.Rows,
        batch: Packing,
        acting: Acting,
    ) -> steps.States:
        # All that leave the feed-forward block alone share one program.
        if not any(rule.site == "mlp" for each in acting.interventions for rule in each.rules):
            acting = Acting([], None)
        return self._do(
            steps.feed, x, block, rows, batch.padded_roles, batch.padded_owners, *acting
        )

    def _read(self, x: steps.States, batch: Packing) -> Readings:
        readout, rows = self.readout, self._needed_after(len(self.stack.blocks) - 1, batch)
        targets = pad([readout.target(window) for window in batch.windows], self.tiling.windows)
        roles, segments = batch.padded_roles, batch.each_window
        return self._do(steps.read, self.stack.head, x, rows, roles, segments, targets, readout)

    def _do(self, step: Any, *arguments: Any) -> Any:
        return self.engine.launch(step, *arguments, self.tiling)
