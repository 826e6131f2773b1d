"""Examples and conditions → rows of answers, on all of this host's devices."""

import concurrent.futures
import dataclasses
import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float

from mrcjax import devices
from mrcjax.data.examples import Dataset, Example
from mrcjax.data.metrics import Metric, metric_for
from mrcjax.engine.base import Engine, Tick, Tiling, is_out_of_memory
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.errors import InputError
from mrcjax.models.model import Model
from mrcjax.models.network import Network
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.windows import Prompt, Window
from mrcjax.readouts.readout import Readout
from mrcjax.settings import Decoding, Effort
from mrcjax.store.parquet_files import ANSWERS
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Task:
    """All that decides an answer, besides the condition."""

    model: Model
    data: Dataset
    windowing: Windowing
    decoding: Decoding
    metric: Metric

    @classmethod
    def of(cls, model: Model, data: Dataset, windowing: Windowing, decoding: Decoding) -> "Task":
        """Settles the defaults that depend on the model or the data."""
        if decoding.no_answer is None:
            decoding = dataclasses.replace(decoding, no_answer=data.has_unanswerable)
        metric = metric_for(data.language, name=decoding.metric, no_answer=data.has_unanswerable)
        decoding = dataclasses.replace(decoding, metric=metric.name)
        return cls(model, data, model.prompt(windowing).windowing, decoding, metric)

    @property
    def prompt(self) -> Prompt:
        return self.model.prompt(self.windowing)

    @property
    def readout(self) -> Readout:
        return self.model.network.readout(self.decoding, self.metric)

    def windows(self, examples: Sequence[Example]) -> list[list[Window]]:
        return list(self.prompt.windows(examples))


def choose_engine(
    network: Network,
    conditions: Sequence[Condition],
    readout: Readout,
    effort: Effort,
    longest: int,
    platform: str,
) -> Engine:
    """The fast engine's savings need a stack of blocks, and conditions made of roles."""
    can_be_fast = network.stack() and not any(each.function for each in conditions)
    kind = FastEngine if can_be_fast and effort.engine == "fast" else DenseEngine
    return kind(
        network, conditions, readout, Tiling.suiting(platform, longest, effort.batch_tokens)
    )


class DevicePool:
    """Each device has a copy of the weights, and threads that each decode windows of their own."""

    def __init__(self, task: Task, conditions: Sequence[Condition], effort: Effort) -> None:
        self.task, self.conditions, self._effort = task, conditions, effort
        self.engine = self._engine(effort)
        streams = devices.streams()
        each_device = [
            (concurrent.futures.ThreadPoolExecutor(streams), jax.device_put(task.model.network, to))
            for to in jax.local_devices()
        ]
        self._streams = each_device * streams
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._stopped.set()
        for threads, _ in self._streams:
            threads.shutdown(cancel_futures=True)

    def rows(
        self,
        windows: Sequence[Sequence[Window]],
        wanted: Bool[np.ndarray, "example condition"],
        advance: Callable[[float], None],
    ) -> pa.Table:
        """The wanted pairs' rows of `answers/`. `advance` hears of each share of the work done."""
        flat = [window for own in windows for window in own]
        pairs = np.repeat(wanted, list(map(len, windows)), axis=0)
        flops = np.stack([self.engine.flops(window) for window in flat])
        costs = flops[:, 0] + (flops * pairs)[:, 1:].sum(1)
        tick = self.ticker(advance, costs.sum())

        def decode(engine: Engine, network: Any, share: np.ndarray) -> np.ndarray:
            return engine.decode(network, [flat[at] for at in share], pairs[share], tick)

        readings = self.spread(decode, costs, list(map(len, flat)))
        found = np.split(readings, np.cumsum(list(map(len, windows)))[:-1])
        return self._table(windows, found, wanted)

    def ticker(self, advance: Callable[[float], None], flops: float) -> Tick:
        """Reports work as shares of `flops`, and ends it once the decoder is closed."""

        def tick(done: float) -> None:
            if self._stopped.is_set():
                raise concurrent.futures.CancelledError
            advance(done / flops)

        return tick

    def spread(
        self,
        work: Callable[[Engine, Any, np.ndarray], np.ndarray],
        costs: Float[np.ndarray, " item"],
        lengths: Sequence[int] = (),
    ) -> np.ndarray:
        """Calls `work(engine, network, items)` on each stream, and joins the results in order."""
        shares = balance(costs, len(self._streams))
        if lengths and self.engine.tiling.padded:  # like lengths fill one another's batches
            order = np.argsort(lengths, kind="stable")
            middles = (np.cumsum(costs[order]) - costs[order] / 2) / costs.sum()
            shares = np.split(order, np.searchsorted(middles * len(shares), range(1, len(shares))))
        shares = [share for share in shares if len(share)]
        futures = [
            threads.submit(self._shrinking, work, network, share)
            for (threads, network), share in zip(self._streams, shares, strict=False)
        ]
        results = np.concatenate([future.result() for future in futures])
        return results[np.argsort(np.concatenate(shares))]

    def _engine(self, effort: Effort) -> Engine:
        task = self.task
        where = task.prompt.longest, jax.default_backend()
        return choose_engine(task.model.network, self.conditions, task.readout, effort, *where)

    def _shrinking(self, work: Callable[..., np.ndarray], network: Any, share: np.ndarray) -> Any:
        while True:
            engine = self.engine
            try:
                return work(engine, network, share)
            except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
                if not is_out_of_memory(error):
                    raise
            effort = dataclasses.replace(self._effort, batch_tokens=engine.tiling.tokens // 2)
            smaller = self.engine = self._engine(effort)
            if smaller.tiling == engine.tiling:
                raise InputError(
                    "The device runs out of memory on a single window. Try --precision bfloat16, "
                    "or shorter windows (--config.windows.length)."
                )
            _log.warning("Out of memory; going on with %d tokens a batch.", smaller.tiling.tokens)

    def _table(
        self,
        windows: Sequence[Sequence[Window]],
        found: Sequence[Float[np.ndarray, "window condition field"]],
        wanted: Bool[np.ndarray, "example condition"],
    ) -> pa.Table:
        parts = [
            self.engine.readout.answers(own, each[:, chosen])
            for own, each, chosen in zip(windows, found, wanted, strict=True)
            if chosen.any()
        ]
        if not parts:
            return ANSWERS.empty_table()
        example, condition = np.nonzero(wanted)
        columns = {
            "condition": pa.array([each.name for each in self.conditions]).take(condition),
            "id": pa.array([own[0].example.id for own in windows]).take(example),
            **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
            "probability": np.ones(len(example)),
        }
        return pa.table(columns, schema=ANSWERS)


def balance(costs: Float[np.ndarray, " item"], workers: int) -> list[np.ndarray]:
    """Deals items out so that loads are even: the dearest first, each to the idlest worker."""
    loads, owner = np.zeros(workers), np.zeros(len(costs), int)
    for item in np.argsort(-costs, kind="stable"):
        owner[item] = loads.argmin()
        loads[owner[item]] += costs[item]
    return [np.flatnonzero(owner == worker) for worker in range(workers)]
