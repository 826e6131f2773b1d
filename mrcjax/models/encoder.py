"""A transformer encoder: an embedding, blocks and a head. Families may replace each."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.models.architecture import Architecture, Family
from mrcjax.models.arithmetic import QUIET, Linear, Noise
from mrcjax.models.attention import Maps, Masks
from mrcjax.models.blocks import Block, Place, Stack, States, layer_norm
from mrcjax.models.network import PLAIN, Backward, Forward, Network, named_weights, with_weights
from mrcjax.prompts.windows import Role, has_role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import BASELINE


class Embedding(nnx.Module):
    def __init__(self, shape: Architecture, precision: str) -> None:
        width = shape.embedding_width or shape.width
        self.shape = shape
        self.words = nnx.Embed(shape.vocabulary, width, rngs=nnx.Rngs(0))
        if shape.absolute_positions:
            self.positions = nnx.Embed(shape.positions, width, rngs=nnx.Rngs(0))
        if shape.segments:
            self.segments = nnx.Embed(shape.segments, width, rngs=nnx.Rngs(0))
        self.norm = layer_norm(shape, width)
        if shape.embedding_width:
            self.projection = Linear(width, shape.width, precision)

    def __call__(
        self,
        ids: Int[Array, " token"],
        roles: UInt32[Array, " token"],
        positions: Int[Array, " token"],
        noise: Noise = QUIET,
    ) -> States:
        shape, x = self.shape, self.words(ids)
        if shape.absolute_positions:
            # Only padding can lie beyond the table.
            x += self.positions(jnp.minimum(positions + shape.first_position, shape.positions - 1))
        if shape.segments:
            second = has_role(roles, Role.PASSAGE | Role.END_SEP)
            x += self.segments((second & shape.marks_segments).astype(jnp.int32))
        rate = shape.hidden_dropout if shape.embedding_dropout is None else shape.embedding_dropout
        x = noise.drop(self.norm(x), rate)
        return self.projection(x) if shape.embedding_width else x


class LinearHead(Linear):
    def __init__(self, shape: Architecture, precision: str) -> None:
        # Two columns cost nothing in float32, and the logits decide the answer.
        super().__init__(shape.width, 2, "float32")
        self.dropout = shape.head_dropout

    def __call__(self, x: States, noise: Noise = QUIET) -> Float[Array, "token logit"]:
        return super().__call__(noise.drop(x, self.dropout))


class Encoder(Network):
    embedding_class: ClassVar[Any] = Embedding
    block_class: ClassVar[Any] = Block
    head_class: ClassVar[Any] = LinearHead

    def __init__(self, family: Family, shape: Architecture, precision: str) -> None:
        self.family, self.shape, self.precision = family, shape, precision
        self.anatomy = Anatomy(shape.layers, shape.heads, radii=shape.radii)
        self.trained_mask = BASELINE
        # These names are in every checkpoint, and their order is in the fingerprint.
        self.embedding = self.embedding_class(shape, precision)
        indices = range(shape.groups or shape.layers)
        self.layers = nnx.List(self.block_class(shape, precision, index) for index in indices)
        self.span = self.head_class(shape, precision)

    def place(self, index: int) -> Place:
        shape, frequencies = self.shape, None
        if shape.rotary_bases:
            exponents = np.arange(0, shape.depth, 2, dtype=np.float32) / shape.depth
            frequencies = 1 / np.float32(shape.rotary_bases[index]) ** exponents
        return Place(frequencies, np.int32(shape.radii[index]) if shape.radii else None)

    def stack(self) -> Stack:
        # ALBERT shares weights between places.
        depth, layers = self.shape.layers, self.layers
        blocks = [layers[at * len(layers) // depth].at(self.place(at)) for at in range(depth)]
        return Stack(self.embedding, blocks, self.span, self.shape.width)

    def read(
        self,
        ids: Int[Array, " token"],
        roles: UInt32[Array, " token"],
        masks: Masks,
        noise: Noise = QUIET,
        backward: Backward = PLAIN,
        maps: bool = False,
    ) -> Forward:
        def step(x: States, here: tuple[Block, Any]) -> tuple[States, Maps | None]:
            block, index = here
            x, attention = block(x, roles, [mask[index] for mask in masks], noise.at(2 + index))
            return x, attention if maps else None

        stack, found = self.stack(), []
        x = stack.embed(ids, roles, jnp.arange(len(ids)), noise.at(0))
        run: Any = jax.checkpoint(step) if backward.remat else step
        for alike in _runs_alike(stack.blocks):
            if backward.rolled:
                x, attention = jax.lax.scan(run, x, jax.tree.map(lambda *a: jnp.stack(a), *alike))
                found += list(attention) if maps else []
            for here in () if backward.rolled else alike:
                x, attention = run(x, here)
                found.append(attention)
        return Forward(stack.head(x, noise.at(1)), jnp.stack(found) if maps else None)

    def flops(self, length: Any) -> Any:
        return self.shape.layers * length * sum(self.layers[0].flops(length).values())

    def activation_bytes(self, length: int, remat: bool) -> int:
        shape = self.shape
        inner = shape.inner_width * (1 + shape.gated)
        layer = 12 * shape.width + 3 * inner + 3 * shape.heads * length
        kept = shape.width if remat else layer
        return 4 * length * (shape.layers * kept + 2 * layer)

    def without_heads(self, heads: Sequence[tuple[int, int]]) -> Network:
        if len(self.layers) < self.shape.layers:
            return self
        kept = np.ones((self.shape.layers, self.shape.heads), np.float32)
        kept[[layer for layer, _ in heads], [head for _, head in heads]] = 0
        factors = {}
        for index, units in enumerate(kept.repeat(self.shape.depth, axis=1)):
            factors[f"layers.{index}.out.kernel"] = units[:, None]
            factors |= {f"layers.{index}.qkv.{n}": np.tile(units, 3) for n in ("kernel", "bias")}
        weights = named_weights(self).items()
        return with_weights(self, {n: each * factors[n] for n, each in weights if n in factors})

    def tensors(self) -> dict[str, np.ndarray]:
        stored: dict[str, np.ndarray] = {}
        for ours, array in named_weights(self).items():
            names = self.family.names(ours)
            array = np.asarray(array).T if ours.endswith("kernel") else np.asarray(array)
            stored |= zip(
                names, map(np.ascontiguousarray, np.split(array, len(names))), strict=True
            )
        return stored


def _runs_alike(blocks: Sequence[Block]) -> Iterator[list[tuple[Block, int]]]:
    """Neighbours of one form, each with its index. One compiled loop serves such a run."""
    numbered = zip(blocks, itertools.count())
    for _, run in itertools.groupby(numbered, lambda each: jax.tree.structure(each[0])):
        yield list(run)
