"""One transformer encoder with a span head, for every family."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, UInt8

from mrcjax.errors import unknown
from mrcjax.models.families import FAMILIES, Architecture, checkpoint_names
from mrcjax.models.network import (
    PLAIN,
    QUIET,
    Backward,
    Forward,
    Linear,
    Network,
    Noise,
    exponentials,
    has_role,
    named_weights,
    product,
    with_weights,
)
from mrcjax.prompts.windows import Role
from mrcjax.zones.conditions import BASELINE, Anatomy
from mrcjax.zones.masks import Mask, apply_masks


def _exact_gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which takes over twice as long on a CPU.
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _exact_gelu,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


def _norm(width: int, shape: Architecture) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=shape.epsilon, use_fast_variance=False, rngs=nnx.Rngs(0))


class Embedding(nnx.Module):
    def __init__(self, shape: Architecture, precision: str) -> None:
        width = shape.embedding_width or shape.width
        self.shape = shape
        self.words = nnx.Embed(shape.vocabulary, width, rngs=nnx.Rngs(0))
        self.positions = nnx.Embed(shape.positions, width, rngs=nnx.Rngs(0))
        if shape.segments:
            self.segments = nnx.Embed(shape.segments, width, rngs=nnx.Rngs(0))
        self.norm = _norm(width, shape)
        if shape.embedding_width:
            self.projection = Linear(width, shape.width, precision)

    def __call__(
        self,
        ids: Int[Array, " token"],
        roles: UInt8[Array, " token"],
        positions: Int[Array, " token"],
        noise: Noise = QUIET,
    ) -> Float[Array, "token width"]:
        shape = self.shape
        # Only padding can lie beyond the table.
        positions = jnp.minimum(positions + shape.first_position, shape.positions - 1)
        x = self.words(ids) + self.positions(positions)
        if shape.segments:
            second = has_role(roles, Role.PASSAGE | Role.END_SEP)
            x += self.segments((second & shape.marks_segments).astype(jnp.int32))
        x = noise.drop(self.norm(x), shape.hidden_dropout)
        return self.projection(x) if shape.embedding_width else x


class Layer(nnx.Module):
    """In four steps. All but `attend` treat each row alone, which the fast engine relies on."""

    def __init__(self, shape: Architecture, precision: str) -> None:
        if shape.activation not in _ACTIVATIONS:
            raise unknown("activation", shape.activation, _ACTIVATIONS)
        self.shape = shape
        self.precision = precision
        self.qkv = Linear(shape.width, 3 * shape.width, precision)
        self.out = Linear(shape.width, shape.width, precision)
        self.attention_norm = _norm(shape.width, shape)
        self.up = Linear(shape.width, shape.inner_width, precision)
        self.down = Linear(shape.inner_width, shape.width, precision)
        self.output_norm = _norm(shape.width, shape)

    def project(self, x: Float[Array, "token width"]) -> Float[Array, "token 3 head depth"]:
        return self.qkv(x).reshape(len(x), 3, self.shape.heads, -1)

    def scores(self, qkv: Float[Array, "token 3 head depth"]) -> Float[Array, "head row col"]:
        query, key, _ = qkv.transpose(1, 2, 0, 3)
        return product("hrd,hcd->hrc", query * qkv.shape[-1] ** -0.5, key, self.precision)

    def attend(
        self,
        qkv: Float[Array, "token 3 head depth"],
        roles: UInt8[Array, " token"],
        masks: Sequence[Mask],
        noise: Noise = QUIET,
    ) -> tuple[Float[Array, "token head depth"], Float[Array, "head row col"]]:
        """Each head's output and its attention map."""
        padding = (roles == 0)[None, None]
        weights, total = exponentials(*apply_masks(self.scores(qkv), padding, roles, masks))
        kept = noise.drop(weights, self.shape.attention_dropout)
        values = qkv[:, 2].swapaxes(0, 1)
        outputs = product("hrc,hcd->hrd", kept, values, self.precision) / total
        return outputs.swapaxes(0, 1), weights / total

    def mix(
        self,
        x: Float[Array, "token width"],
        outputs: Float[Array, "token head depth"],
        noise: Noise = QUIET,
    ) -> Float[Array, "token width"]:
        return x + noise.drop(self.out(outputs.reshape(x.shape)), self.shape.mix_dropout)

    def mix_head(
        self, output: Float[Array, "token depth"], head: Int[Array, ""]
    ) -> Float[Array, "token width"]:
        """What one head's output adds in `mix`."""
        kernel = self.out.kernel[...].reshape(self.shape.heads, -1, self.shape.width)
        return product("td,dw->tw", output, kernel[head], self.precision)

    def feed(
        self, mixed: Float[Array, "token width"], noise: Noise = QUIET
    ) -> Float[Array, "token width"]:
        x = self.attention_norm(mixed)
        change = self.down(_ACTIVATIONS[self.shape.activation](self.up(x)))
        return self.output_norm(x + noise.drop(change, self.shape.hidden_dropout))

    def __call__(
        self,
        x: Float[Array, "token width"],
        roles: UInt8[Array, " token"],
        masks: Sequence[Mask],
        noise: Noise = QUIET,
    ) -> tuple[Float[Array, "token width"], Float[Array, "head row col"]]:
        outputs, attention = self.attend(self.project(x), roles, masks, noise.at(0))
        return self.feed(self.mix(x, outputs, noise.at(1)), noise.at(2)), attention


def _unrolled(step: Callable[..., Any], x: Array, layers: Sequence[Any]) -> tuple[Array, Array]:
    maps = []
    for layer in layers:
        x, attention = step(x, layer)
        maps.append(attention)
    return x, jnp.stack(maps)


def _rolled(step: Callable[..., Any], x: Array, layers: Sequence[Any]) -> tuple[Array, Array]:
    return jax.lax.scan(step, x, jax.tree.map(lambda *each: jnp.stack(each), *layers))


class Encoder(Network):
    is_stepwise = True

    def __init__(self, shape: Architecture, precision: str) -> None:
        self.shape = shape
        self.precision = precision
        self.anatomy = Anatomy(shape.layers, shape.heads)
        self.trained_mask = BASELINE
        self.embedding = Embedding(shape, precision)
        self.layers = nnx.List(Layer(shape, precision) for _ in range(shape.groups or shape.layers))
        # Two columns cost nothing, and the logits decide the answer.
        self.span = Linear(shape.width, 2, "float32")

    def layer(self, index: int) -> Layer:
        """The weights of one position in the stack. ALBERT shares them between positions."""
        return self.layers[index * len(self.layers) // self.shape.layers]

    def read(
        self,
        ids: Int[Array, " token"],
        roles: UInt8[Array, " token"],
        masks: Sequence[Mask],
        noise: Noise = QUIET,
        backward: Backward = PLAIN,
    ) -> Forward:
        def step(x: Array, here: tuple[Layer, Any]) -> tuple[Array, Array]:
            layer, index = here
            return layer(x, roles, [mask[index] for mask in masks], noise.at(2 + index))

        x = self.embedding(ids, roles, jnp.arange(len(ids)), noise.at(0))
        layers = [(self.layer(index), index) for index in range(self.shape.layers)]
        over = _rolled if backward.rolled else _unrolled
        x, maps = over(jax.checkpoint(step) if backward.remat else step, x, layers)
        return Forward(self.span(noise.at(1).drop(x, self.shape.head_dropout)), maps)

    def step_flops(self, length: Any) -> dict[str, Any]:
        """The arithmetic of each of a layer's steps, for one row of a window of that length."""
        width = float(self.shape.width)
        return {
            "project": 6 * width**2,
            "attend": 4 * width * length,
            "mix": 2 * width**2,
            "feed": 4 * width * self.shape.inner_width,
        }

    def flops(self, length: Any) -> Any:
        return self.shape.layers * length * sum(self.step_flops(length).values())

    def activation_bytes(self, length: int, remat: bool) -> int:
        shape = self.shape
        layer = 12 * shape.width + 3 * shape.inner_width + 3 * shape.heads * length
        kept = shape.width if remat else layer
        return 4 * length * (shape.layers * kept + 2 * layer)

    def without_heads(self, heads: Sequence[tuple[int, int]]) -> Network:
        if len(self.layers) < self.shape.layers:
            return self
        kept = np.ones((self.shape.layers, self.shape.heads), np.float32)
        kept[[layer for layer, _ in heads], [head for _, head in heads]] = 0
        weights, zeroed = named_weights(self), {}
        for index, units in enumerate(kept.repeat(self.shape.width // self.shape.heads, axis=1)):
            factors = {"out.kernel": units[:, None]}
            factors |= dict.fromkeys(("qkv.kernel", "qkv.bias"), np.tile(units, 3))
            for name, factor in factors.items():
                zeroed[f"layers.{index}.{name}"] = weights[f"layers.{index}.{name}"] * factor
        return with_weights(self, zeroed)

    def tensors(self) -> dict[str, np.ndarray]:
        family = FAMILIES[self.shape.family]
        stored = {}
        for ours, array in named_weights(self).items():
            names = checkpoint_names(family, ours)
            array = np.asarray(array).T if ours.endswith("kernel") else np.asarray(array)
            prefix = "" if ours.startswith("span") else f"{family.prefix}."
            for name, part in zip(names, np.split(array, len(names)), strict=True):
                stored[prefix + name] = np.ascontiguousarray(part)
        return stored
