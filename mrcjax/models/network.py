"""What the rest of mrcjax asks of a network, and the arithmetic that all networks share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt8, UInt32

from mrcjax.prompts.windows import Role
from mrcjax.zones.conditions import Anatomy, Condition
from mrcjax.zones.masks import Hiding, Mask, ScoreRules, dense_mask

PRECISIONS = ("float32", "bfloat16")
#: Stands for minus infinity where that would turn into NaN.
VERY_LOW = -1e30


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Noise:
    """Dropout for one window. With no seed there is none.

    A unit's fate is a hash of the seed and its coordinates. So it does not depend on padding,
    batch or device, and it costs a fraction of what `jax.random` does on a CPU.
    """

    seed: UInt32[Array, ""] | None = None

    def at(self, site: ArrayLike) -> "Noise":
        """Independent noise for one place in the network."""
        return self if self.seed is None else Noise(_scramble(self.seed + _spread(site)))

    def drop(self, x: Float[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
        if self.seed is None or not rate:
            return x
        bits = self.seed
        for size in x.shape:
            bits = _scramble(bits[..., None] + _spread(jnp.arange(size)))
        return jnp.where(bits >= np.uint32(rate * 2**32), x * (1 / (1 - rate)), 0)


QUIET = Noise()


def _spread(index: ArrayLike) -> UInt32[Array, "*shape"]:
    return (jnp.asarray(index, jnp.uint32) + 1) * np.uint32(0x9E3779B9)


def _scramble(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class Backward(NamedTuple):
    """How a training step is compiled. Neither choice changes its result."""

    #: Recompute each layer in the backward pass, in place of keeping its activations.
    remat: bool = False
    #: Loop over one compiled layer. Unrolled, BERT takes minutes to compile for an accelerator,
    #: but a CPU would pay more for stacking the weights than it saves.
    rolled: bool = False


PLAIN = Backward()


class Forward(NamedTuple):
    #: Start and end logits. A network with one logit a token answers with one token.
    logits: Float[Array, "token edge"]
    attention: Float[Array, "layer head row col"]


class Network(nnx.Module):
    """Reads one window; `jax.vmap` it for more. It is a pytree, so `jit` and `grad` take it."""

    #: A dataclass of sizes and switches.
    shape: Any
    anatomy: Anatomy
    #: What the network was trained to do without. Every mask adds to it.
    trained_mask: Condition
    precision: str
    #: The names of the weights that training leaves alone.
    frozen: tuple[str, ...] = ()
    #: A CPU trains on larger microbatches more slowly, since they fall out of its cache.
    cpu_microbatch_tokens: int = 900
    #: Whether it has `Encoder`'s parts, which the fast engine and the screen run one by one.
    is_stepwise: bool = False

    def __call__(
        self,
        ids: Int[ArrayLike, "token ..."],
        roles: UInt8[ArrayLike, " token"],
        mask: Bool[ArrayLike, "#layer #head #row #col"] | None = None,
        rules: ScoreRules | None = None,
    ) -> Float[Array, "token edge"]:
        """Start and end logits. True in `mask` hides, and role 0 marks padding."""
        return self.read(jnp.asarray(ids), *self.masks(roles, mask, rules)).logits

    def attention(
        self,
        ids: Int[ArrayLike, "token ..."],
        roles: UInt8[ArrayLike, " token"],
        mask: Bool[ArrayLike, "#layer #head #row #col"] | None = None,
        rules: ScoreRules | None = None,
    ) -> Float[Array, "layer head row col"]:
        """Every head's attention map, after the softmax."""
        return self.read(jnp.asarray(ids), *self.masks(roles, mask, rules)).attention

    def masks(
        self, roles: Any, mask: Any = None, rules: ScoreRules | None = None
    ) -> tuple[UInt8[Array, " token"], list[Mask]]:
        """The roles, and all that applies to their window: the trained mask, then the given one."""
        roles = jnp.asarray(roles, jnp.uint8)
        masks = []
        if self.trained_mask.parts:
            trained = Hiding.of(self.trained_mask, self.anatomy)
            masks.append(Mask(dense_mask(trained.table, roles), trained.rules))
        if mask is not None or rules is not None:
            hidden = jnp.asarray(False if mask is None else mask)
            if hidden.dtype != bool:
                raise TypeError(f"A mask holds booleans, and True hides; this is {hidden.dtype}.")
            shape = (self.anatomy.layers, self.anatomy.heads, len(roles), len(roles))
            masks.append(Mask(jnp.broadcast_to(hidden, shape), rules))
        return roles, jax.tree.map(jnp.asarray, masks)

    def read(
        self,
        ids: Int[Array, "token ..."],
        roles: UInt8[Array, " token"],
        masks: Sequence[Mask],
        noise: Noise = QUIET,
        backward: Backward = PLAIN,
    ) -> Forward:
        """The forward pass."""
        raise NotImplementedError

    def flops(self, length: Any) -> Any:
        """The arithmetic of one forward pass, for a window's length or an array of them."""
        raise NotImplementedError

    def activation_bytes(self, length: int, remat: bool) -> int:
        """About how much memory one window takes in a training step."""
        raise NotImplementedError

    def without_heads(self, heads: Sequence[tuple[int, int]]) -> "Network":
        """With those (layer, head)s' weights zeroed, if that is the same as hiding them."""
        return self

    def settings(self) -> dict[str, Any]:
        """What decides the logits, besides the weights and the masks.

        Defaults are left out, so that a new field does not change an old model's fingerprint.
        """
        defaults = {field.name: field.default for field in dataclasses.fields(self.shape)}
        return {name: value for name, value in vars(self.shape).items() if value != defaults[name]}

    def tensors(self) -> dict[str, np.ndarray]:
        """The weights, as the model's folder stores them."""
        raise NotImplementedError


def product(
    spec: str, a: Float[Array, "..."], b: Float[Array, "..."], precision: str
) -> Float[Array, "..."]:
    """An einsum that sums in float32. By default, accelerators would round float32 inputs."""
    exact = jax.lax.Precision.HIGHEST if precision == "float32" else None
    a, b = a.astype(precision), b.astype(precision)
    return jnp.einsum(spec, a, b, precision=exact, preferred_element_type=jnp.float32)


class Linear(nnx.Module):
    """Unlike `nnx.Linear`, it keeps the bias and the result in float32 at any precision."""

    def __init__(self, inputs: int, outputs: int, precision: str) -> None:
        self.kernel = nnx.Param(jnp.zeros((inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.precision = precision

    def __call__(self, x: Float[Array, "*row inputs"]) -> Float[Array, "*row outputs"]:
        return product("...i,io->...o", x, self.kernel[...], self.precision) + self.bias[...]


def exponentials(
    scores: Float[Array, "*row col"], hidden: Bool[Array, "*#row col"]
) -> tuple[Float[Array, "*row col"], Float[Array, "*row 1"]]:
    """A softmax's numerator and denominator. A row with nothing left gives 0 over 1."""
    scores = scores + jnp.where(hidden, VERY_LOW, 0.0)
    highest = jnp.maximum(jax.lax.stop_gradient(scores).max(-1, keepdims=True), VERY_LOW / 2)
    weights = jnp.exp(scores - highest)
    total = weights.sum(-1, keepdims=True)
    return weights, jnp.where(total == 0, 1.0, total)


def has_role(roles: UInt8[Array, " token"], role: Role) -> Bool[Array, " token"]:
    return (roles & role.value) != 0


def abstract(kind: Callable[..., Network], *arguments: Any) -> Any:
    """A network with shapes in place of weights."""
    return jax.eval_shape(lambda: kind(*arguments))


def named_weights(network: Any) -> dict[str, Any]:
    """A network's arrays by their place in it, such as `layers.0.qkv.kernel`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(network)
    }


def with_weights(network: Any, weights: dict[str, Any]) -> Any:
    """A copy of the network with the arrays of `named_weights` replaced."""
    merged = named_weights(network) | weights
    return jax.tree.unflatten(jax.tree.structure(network), merged.values())
