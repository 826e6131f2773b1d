"""Attention kernels that never write the scores out. They hide nothing but padding."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

Projections = Float[Array, "window token 3 head depth"]
Outputs = Float[Array, "window token head depth"]
Roles = UInt32[Array, "window token"]
Kernel = Callable[[Projections, Roles], Outputs]

#: Both kernels are made for bfloat16, and for heads whose width is a multiple of this.
DEPTH = 64
_TPU_LANES, _LARGEST_BLOCK = 128, 640


def cudnn(qkv: Projections, roles: Roles) -> Outputs:
    # A window that only fills its batch has no token, and would give NaN.
    lengths = (roles != 0).sum(-1, dtype=jnp.int32).clip(1)
    query, key, value = jnp.unstack(qkv, axis=2)
    return jax.nn.dot_product_attention(
        query, key, value, key_value_seq_lengths=lengths, implementation="cudnn"
    )


def splash(qkv: Projections, roles: Roles, interpret: bool = False) -> Outputs:
    """Its sequences are whole tiles long, so neighbouring windows share one, as segments."""
    from jax.experimental.pallas.ops.tpu import splash_attention as tpu

    count, length, _, heads, depth = qkv.shape
    together = _TPU_LANES // math.gcd(length, _TPU_LANES)
    size, filling = together * length, [(0, -count % together)]
    # Padding is segment 0, where each row has at least itself to attend to.
    segments = jnp.where(roles != 0, jnp.arange(1, count + 1)[:, None], 0)
    segments = jnp.pad(segments, [*filling, (0, 0)]).reshape(-1, size)
    qkv = jnp.pad(qkv, filling + [(0, 0)] * 4).reshape(-1, size, 3, heads, depth)
    query, key, value = qkv.transpose(2, 0, 3, 1, 4)
    block = max(
        each for each in range(_TPU_LANES, _LARGEST_BLOCK + 1, _TPU_LANES) if size % each == 0
    )
    kernel = tpu.make_splash_mha_single_device(
        tpu.MultiHeadMask([tpu.FullMask((size, size))] * heads),
        block_sizes=tpu.BlockSizes(block_q=block, block_kv=block),
        interpret=interpret,
    )
    outputs = jax.vmap(kernel)(query * depth**-0.5, key, value, tpu.SegmentIds(segments, segments))
    return outputs.swapaxes(1, 2).reshape(-1, length, heads, depth)[:count]


#: By JAX's name for the platform.
KERNELS: dict[str, Kernel] = {"gpu": cudnn, "tpu": splash}
