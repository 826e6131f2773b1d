"""What the two engines have in common."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from mrcjax.devices import length_buckets
from mrcjax.engine.reach import ReachFinder
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Role, Window, round_up
from mrcjax.readouts.readout import Readout
from mrcjax.zones.conditions import Condition
from mrcjax.zones.masks import Hiding

#: Told of the arithmetic just done. It raises to stop the work.
Tick = Callable[[float], None]
#: No default batch is larger, so only a batch that the user has enlarged is cut to its work.
_LEAST_CHUNKS = 32


@dataclasses.dataclass(frozen=True)
class Tiling:
    """The static shapes of an engine's programs."""

    #: Tokens in a batch.
    tokens: int
    #: Rows in one matrix product.
    chunk: int
    #: Windows whose attention is computed at once.
    group: int
    #: The lengths to which attention is padded.
    buckets: tuple[int, ...]

    @classmethod
    def suiting(cls, platform: str, longest: int, tokens: int | None = None) -> "Tiling":
        """A CPU wants what fits its cache; an accelerator, whole tiles of its matrix unit."""
        usual, chunk, group = (8192, 256, 1) if platform == "cpu" else (65536, 4096, 32)
        buckets = length_buckets(platform, longest)
        tokens = max(tokens or usual, buckets[-1])
        chunk, group = min(chunk, tokens), min(group, tokens // buckets[-1])
        return cls(round_up(tokens, chunk), chunk, group, buckets)

    @property
    def windows(self) -> int:
        """The most windows in a batch."""
        return self.tokens // self.buckets[0]

    def for_work(self, tokens: int) -> "Tiling":
        """No larger than that work needs, in few sizes: each has programs of its own."""
        enough = self.chunk * max(_LEAST_CHUNKS, 1 << (tokens // self.chunk).bit_length())
        return dataclasses.replace(self, tokens=min(self.tokens, enough))

    def bucket(self, length: int) -> int:
        return self.buckets[np.searchsorted(self.buckets, length)]


class Launcher:
    """Runs an engine's programs. `mrcjax plan` puts in one that only compiles them."""

    def __call__(self, program: Any, *arguments: Any) -> Any:
        return program(*arguments)

    def zeros(self, shape: tuple[int, ...], device: Any) -> Any:
        return jnp.zeros(shape, device=device)

    def keep_pace(self, result: Any) -> None:
        # On a CPU a layer takes about a second, and waiting keeps progress and Ctrl-C prompt.
        # An accelerator must never wait for the host.
        if result.device.platform == "cpu":
            result.block_until_ready()


class Engine:
    """Decodes (window, condition) pairs on one device. Condition 0 is the baseline."""

    def __init__(
        self, network: Network, conditions: Sequence[Condition], readout: Readout, tiling: Tiling
    ) -> None:
        self.network = network
        self.conditions = conditions
        self.readout = readout
        self.tiling = tiling
        self.launch = Launcher()
        self.hidings = [Hiding.of(condition, network.anatomy) for condition in conditions]
        self.trained_mask = Hiding.of(network.trained_mask, network.anatomy)
        #: Conditions of one form can be stacked, and share their compiled programs.
        self.forms = [jax.tree.structure(hiding) for hiding in self.hidings]
        # In a stack of blocks, only the rows that are read can reach a logit from the last layer.
        last = readout.rows if network.stack() else ~Role(0)
        self.reach = ReachFinder(conditions, network.anatomy, self.trained_mask, last)

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        """The arithmetic that each condition takes. 0 where it is sure to equal the baseline."""
        raise NotImplementedError

    def decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
    ) -> Float[np.ndarray, "window condition field"]:
        """The wanted pairs' readings, on the device that holds this copy of the network.

        A pair that changes nothing gets the baseline's own figures, so its delta is exactly zero.
        """
        for index in np.flatnonzero(wanted.any(0)).tolist():
            if not self.computes(condition := self.conditions[index]):
                raise ValueError(f"This engine cannot compute the condition {condition.name!r}.")
        return self._decode(network, windows, wanted, tick)

    def computes(self, condition: Condition) -> bool:
        return not condition.custom

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
    ) -> Float[np.ndarray, "window condition field"]:
        raise NotImplementedError


def device_of(network: Any) -> Any:
    return getattr(jax.tree.leaves(network)[0], "device", None)


def stacked(trees: Sequence[Any], count: int) -> Any:
    """Stacks pytrees of one form, filled up with zeros to `count`."""

    def join(*arrays: np.ndarray) -> np.ndarray:
        out = np.zeros((count, *np.shape(arrays[0])), np.asarray(arrays[0]).dtype)
        out[: len(arrays)] = arrays
        return out

    return jax.tree.map(join, *trees)
