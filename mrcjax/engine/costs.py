"""What a sweep costs, worked out before its examples are tokenized."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.data.examples import Example
from mrcjax.engine.base import Engine
from mrcjax.engine.task import Task

_PROBES = 16
#: What a pair costs the host, however small the model, as so much arithmetic.
_FLOPS_BESIDE_A_PAIR = 3e7


def pass_flops(task: Task, examples: Sequence[Example]) -> Float[np.ndarray, " example"]:
    """The cost of one whole forward pass over each example."""
    counts, lengths = task.prompt.sizes(examples)
    return counts * (task.model.network.flops(lengths) + _FLOPS_BESIDE_A_PAIR)


def passes(
    task: Task, engine: Engine, examples: Sequence[Example]
) -> Float[np.ndarray, " condition"]:
    """What each condition costs, in forward passes."""
    windows = task.windows(examples[:_PROBES])
    if engine.tables.needs_source.any():
        windows = list(map(task.paired, windows))
    flops = np.mean([engine.flops(own[0]) for own in windows], axis=0) + _FLOPS_BESIDE_A_PAIR
    return flops / flops[0]
