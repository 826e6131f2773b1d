"""What the two engines have in common."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mrcjax.engine.condition_tables import ConditionTables
from mrcjax.engine.fused import Kernel
from mrcjax.engine.reach import Reach, ReachFinder
from mrcjax.models.network import Network
from mrcjax.prompts.counterparts import first_difference
from mrcjax.prompts.windows import Role, Window, round_up
from mrcjax.readouts.readout import Readout
from mrcjax.runtime.devices import length_buckets
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition
from mrcjax.zones.masks import Intervention

#: Told of the arithmetic just done. It raises to stop the work.
Tick = Callable[[float], None]
#: No default batch is larger, so only a batch that the user has enlarged is cut to its work.
_LEAST_CHUNKS = 32
#: Each length up to 512 divides it, so all lengths share the shapes of their matrix products.
_SMALL_BATCH = 15360
#: Padding costs an accelerator whole rows, so it has more lengths than whole tiles would give.
_BETWEEN = {"gpu": (160, 192, 320), "tpu": (192, 320)}
#: A language model's batch takes up to a tenth of an accelerator, within these bounds.
_CACHED_TOKENS = (4096, 32768)


class Projected(NamedTuple):
    """The baseline's queries, keys and values. Any finite numbers may pad the rows and columns."""

    query: Float[Array, "layer window row head head_dim"]
    key: Float[Array, "layer window col group head_dim"]
    value: Float[Array, "layer window col group head_dim"]
    #: The position of the first query. The columns begin at position 0.
    first_row: int = 0


class Watch(Protocol):
    """The fast engine shows it each baseline's layers in order. Places index the windows."""

    def first_row(self, place: int) -> int:
        """Gives the position of the first query that it needs."""

    def __call__(
        self, layers: range, places: Int[np.ndarray, " window"], projected: Projected
    ) -> None: ...


@dataclasses.dataclass(frozen=True)
class Tiling:
    """The static shapes of an engine's programs."""

    #: Tokens in a batch.
    tokens: int
    #: Rows in one matrix product; where windows are padded, the tokens in a smaller batch.
    chunk: int
    #: Windows that the screen takes at once.
    group: int
    #: The lengths to which windows are padded, if only for their attention.
    buckets: tuple[int, ...]
    #: Whether the fast engine pads whole windows, and runs all their rows.
    padded: bool = False
    #: The device's fused attention.
    kernel: Kernel | None = None
    #: Whether windows of one bucket share a batch. If not, a batch holds the pairs of one window.
    joins_windows: bool = True

    @classmethod
    def suiting(cls, platform: str, longest: int, tokens: int | None = None) -> "Tiling":
        """A CPU wants what fits its cache; an accelerator, long programs of static shapes."""
        usual, chunk, group, buckets = 8192, 256, 1, length_buckets(platform, longest)
        if padded := platform != "cpu":
            usual, chunk, group = 4 * _SMALL_BATCH, _SMALL_BATCH, 32
            buckets = tuple(
                sorted({*buckets, *(n for n in _BETWEEN.get(platform, ()) if n < buckets[-1])})
            )
        tokens = max(tokens or usual, buckets[-1])
        chunk, group = min(chunk, tokens), min(group, tokens // buckets[-1])
        tokens = tokens // chunk * chunk if padded else round_up(tokens, chunk)
        return cls(tokens, chunk, group, buckets, padded, Kernel.of(platform))

    @classmethod
    def causal(
        cls, platform: str, longest: int, tokens: int | None = None, room: int | None = None
    ) -> "Tiling":
        """For a language model. A batch is what its cache holds for pairs.

        `room` is the number of tokens whose keys and values would fill the device.
        """
        usual, chunk = (8192, 256) if platform == "cpu" else (16384, 2048)
        if room:
            usual = int(np.clip(2 ** (room // 10).bit_length() // 2, *_CACHED_TOKENS))
        tokens, buckets = max(tokens or usual, 16), [128, *range(256, 513, 64)]
        while buckets[-1] < 3 * longest + chunk:
            buckets.append(buckets[-1] + 2 ** (buckets[-1].bit_length() - 2))
        padded = platform != "cpu"
        return cls(
            tokens,
            min(chunk, 2 ** tokens.bit_length() // 2),  # tiles must divide it
            1,
            tuple(buckets),
            padded,
            Kernel.of(platform),
            joins_windows=False,
        )

    @property
    def windows(self) -> int:
        """The most windows in a batch."""
        return self.tokens // self.buckets[0]

    def for_work(self, tokens: int) -> "Tiling":
        """No larger than that work needs, in few sizes: each has programs of its own."""
        enough = self.chunk * max(_LEAST_CHUNKS, 1 << (tokens // self.chunk).bit_length())
        return dataclasses.replace(self, tokens=min(self.tokens, enough))

    def bucket(self, length: int) -> int:
        if length > self.buckets[-1]:  # a prompt with all its choices behind it may be
            return round_up(length, self.buckets[-1])
        return self.buckets[np.searchsorted(self.buckets, length)]


class Launcher:
    """Runs an engine's programs. `mrcjax plan` puts in one that only compiles them."""

    def __call__(self, program: Any, *arguments: Any) -> Any:
        return program(*arguments)

    def zeros(self, shape: tuple[int, ...], device: Any, dtype: str = "float32") -> Any:
        return jnp.zeros(shape, dtype, device=device)

    def put(self, arrays: Any, device: Any) -> Any:
        """Sends arrays that many programs will take."""
        return jax.device_put(arrays, device)

    def keep_pace(self, result: Any) -> None:
        # On a CPU a layer takes about a second, and waiting keeps progress and Ctrl-C prompt.
        # An accelerator must never wait for the host.
        if next(iter(result.devices())).platform == "cpu":
            result.block_until_ready()


class Engine:
    """Decodes (window, condition) pairs on one device. Condition 0 is the baseline."""

    def __init__(
        self,
        network: Network,
        conditions: Sequence[Condition],
        readout: Readout,
        tiling: Tiling,
        seed: int = 0,
    ) -> None:
        self.network = network
        self.conditions = conditions
        self.readout = readout
        self.tiling = tiling
        self.launch = Launcher()
        #: Given up on all devices, once it fails on one.
        self.kernel = tiling.kernel
        self.tables = ConditionTables(conditions, network.anatomy, seed)
        self.anatomy = self.tables.anatomy
        self._is_custom = np.array([each.custom for each in conditions])
        self.trained_mask = Intervention.of(network.trained_mask, self.anatomy)
        self._trained_acts: Any = self.trained_mask.heads.any(1)
        # In a stack of blocks, only the rows that are read can reach a logit from the last layer.
        last = readout.rows if network.is_stack else ~Role(0)
        self.finder = ReachFinder(conditions, self.anatomy, self.trained_mask, last)

    def reach(self, window: Window) -> Reach:
        found = self.finder(self.tables.marked(window))
        heads = found.heads.copy()
        for index in np.flatnonzero(self.tables.draws_heads & heads.any(1)).tolist():
            layer = found.layer[index]
            own = self.tables.whole(index)[layer].heads
            heads[index] &= own[self.tables.drawn_heads(index, window)[layer]]
        layers, rows, idle = found.layer.copy(), found.rows.copy(), self.tables.idle_in(window)
        layers[idle], heads[idle], rows[idle] = self.anatomy.layers, False, 0
        return Reach(layers, heads, rows)

    def flops(self, window: Window) -> Float[np.ndarray, " condition"]:
        """The arithmetic that each condition takes. 0 where it is sure to equal the baseline."""
        raise NotImplementedError

    def answer_logprobs(
        self,
        network: Network,
        window: Window,
        answers: Sequence[Int[np.ndarray, " token"]],
        tick: Tick,
    ) -> Float[np.ndarray, " answer"]:
        """Gives the baseline's log-probability of each answer behind a language model's prompt."""
        raise NotImplementedError

    def decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None = None,
    ) -> Float[np.ndarray, "window condition field"]:
        """The wanted pairs' readings, on the device that holds this copy of the network.

        A pair that changes nothing gets the baseline's own figures, so its delta is exactly zero.
        """
        for index in np.flatnonzero(wanted.any(0) & self._is_custom).tolist():
            if not self.computes(condition := self.conditions[index]):
                raise ValueError(f"This engine cannot compute the condition {condition.name!r}.")
        windows = list(map(self.tables.marked, windows))
        if self.tables.needs_source.any():
            wanted = wanted.copy()
            for own, window in zip(wanted, windows, strict=True):
                if window.source is None:
                    own &= ~self.tables.needs_source
                elif first_difference(window) is None:
                    own &= ~self.tables.is_counterfactual
        return self._decode(network, windows, wanted, tick, watch)

    def baseline(
        self, network: Network, windows: Sequence[Window], tick: Tick, watch: Watch | None = None
    ) -> Float[np.ndarray, "window field"]:
        wanted = np.zeros((len(windows), len(self.conditions)), bool)
        wanted[:, 0] = True
        return self.decode(network, windows, wanted, tick, watch)[:, 0]

    def show(self, network: Network, windows: Sequence[Window], tick: Tick, watch: Watch) -> None:
        """Takes the baselines through the layers for a `Watch` alone."""
        raise NotImplementedError

    def interventions_in(
        self, layer: int, conditions: Int[np.ndarray, " pair"], windows: Sequence[Window] = ()
    ) -> list[Intervention]:
        """For each pair, the trained mask and its own, unless they are idle in this layer."""
        found = []
        if self._trained_acts[layer]:
            found.append(self.trained_mask[None][np.zeros_like(conditions), layer])
        if self.tables.acts[conditions, layer].any():
            found.append(self.tables.in_layer(layer, conditions, windows))
        return found

    @classmethod
    def takes_functions(cls, anatomy: Anatomy, tiling: Tiling) -> bool:
        return True

    def computes(self, condition: Condition) -> bool:
        is_at_hand = condition.function is not None and self.takes_functions(
            self.anatomy, self.tiling
        )
        return is_at_hand or not condition.custom

    def _decode(
        self,
        network: Network,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        raise NotImplementedError


def is_out_of_memory(error: Exception) -> bool:
    text = str(error)
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "Out of memory" in text


def device_of(network: Any) -> Any:
    return getattr(jax.tree.leaves(network)[0], "device", None)
