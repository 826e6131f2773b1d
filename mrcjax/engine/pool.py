"""Examples and conditions → rows of answers, on all of this host's devices."""

import concurrent.futures
import dataclasses
import functools
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float

from mrcjax.data.examples import Example
from mrcjax.engine.answer_table import answer_table
from mrcjax.engine.base import Engine, Tick, Tiling, is_out_of_memory
from mrcjax.engine.condition_tables import Means
from mrcjax.engine.dense import DenseEngine
from mrcjax.engine.fast.engine import FastEngine
from mrcjax.engine.means import mean_conditions, means_of, totals_of
from mrcjax.engine.patterns import Patterns
from mrcjax.engine.sharing import Shares, balance, deal_pairs
from mrcjax.engine.task import Task
from mrcjax.engine.watching import Watcher, watched
from mrcjax.errors import InputError
from mrcjax.models.arithmetic import state_type
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.readout import OwnAnswer, Readout
from mrcjax.runtime import devices
from mrcjax.settings.sections import Effort
from mrcjax.zones.conditions import BASELINE, Condition
from mrcjax.zones.reference import by_reference

_log = logging.getLogger(__name__)

Work = Callable[[Engine, Any, np.ndarray], np.ndarray]


def choose_engine(
    network: Network,
    conditions: Sequence[Condition],
    readout: Readout,
    effort: Effort,
    longest: int,
    platform: str,
    seed: int = 0,
    memory: int | None = None,
) -> Engine:
    """The fast engine's savings need a stack of blocks. `memory` is an accelerator's."""
    anatomy = network.anatomy
    if anatomy.causal:
        shape, number = network.shape, jnp.dtype(state_type(network.precision)).itemsize
        room = memory and memory // (shape.layers * 2 * shape.key_width * number)
        tiling = Tiling.causal(platform, longest, effort.batch_tokens, room)
    else:
        tiling = Tiling.suiting(platform, longest, effort.batch_tokens)
    has_function = any(each.function for each in conditions)
    suits = network.is_stack and (FastEngine.takes_functions(anatomy, tiling) or not has_function)
    kind = FastEngine if suits and effort.engine == "fast" else DenseEngine
    return kind(network, conditions, readout, tiling, seed)


def weight_split(
    network: Network, effort: Effort, among: Any = None, memory: int | None = None
) -> devices.Shardings | None:
    """Only the layout for causal attention runs on weights that are split over devices."""
    if network.anatomy.causal:
        return devices.split_weights(network, effort.shard_weights, among, memory)
    if effort.shard_weights:
        _log.warning("effort.shard_weights splits only a language model, and this is none.")
    return None


class DevicePool:
    """Each device has a copy of the weights, and threads that each decode windows of their own.

    The devices work as one on a language model whose weights are split over them.
    """

    def __init__(self, task: Task, conditions: Sequence[Condition], effort: Effort) -> None:
        self.task, self.conditions, self._effort = task, conditions, effort
        self._means: Means = {}
        #: By example, the baseline's log-probability of each wording of its answers.
        self._wordings: dict[str, Float[np.ndarray, " candidate"]] = {}
        self._taking_means = threading.Lock()
        self.engine = self._engine(effort)
        network = task.model.network
        if split := weight_split(network, effort):
            streams, places = 1, [split.state(network)]
        else:
            streams, places = devices.streams(), jax.local_devices()
        self._streams = streams * [
            (concurrent.futures.ThreadPoolExecutor(streams), jax.device_put(network, place))
            for place in places
        ]
        self._stopped = threading.Event()
        #: For work that the progress does not count.
        self._untold = self.ticker(lambda _: None, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._stopped.set()
        for threads, _ in self._streams:
            threads.shutdown(cancel_futures=True)

    def windows(self, examples: Sequence[Example]) -> list[list[Window]]:
        """Gives each example's own, following the target. The baseline may have a say in that."""
        windows = self._with_likeliest_wording(self.task.windows(examples))
        if self.task.target == "own":
            readout, answers = self.task.readout, self._own_answers(windows)
            windows = [
                [readout.with_own_answer(each, answers[each.example.id]) for each in own]
                for own in windows
            ]
        return self.paired(windows)

    def paired(self, windows: list[list[Window]]) -> list[list[Window]]:
        """Gives the windows their sources, if any condition needs those."""
        is_needed = self.task.reverse or self.engine.tables.needs_source.any()
        return list(map(self.task.paired, windows)) if is_needed else windows

    def _with_likeliest_wording(self, windows: list[list[Window]]) -> list[list[Window]]:
        """Each example is weighed by itself, so that no batch can tip a near tie in one piece."""
        readout = self.task.readout
        if self.task.target == "own" and readout.generates:
            return windows
        candidates = {own[0]: readout.candidates(own[0]) for own in windows}
        undecided = [
            window
            for window, answers in candidates.items()
            if len(answers) > 1 and window.example.id not in self._wordings
        ]

        def weigh(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            for window in (undecided[at] for at in share):
                found = engine.answer_logprobs(network, window, candidates[window], self._untold)
                self._wordings[window.example.id] = found
            return share

        if undecided:
            self.spread(weigh, np.array(list(map(len, undecided)), float))
        for own in windows:
            if (logprobs := self._wordings.get(own[0].example.id)) is not None:
                own[0] = readout.following(own[0], logprobs)
        return windows

    def _own_answers(self, windows: Sequence[Sequence[Window]]) -> Mapping[str, OwnAnswer]:
        task = self.task.original or self.task
        known = task.own_answers
        if not (unknown := [own for own in windows if own[0].example.id not in known]):
            return known
        if self.task.original:
            with DevicePool(task, [BASELINE], self._effort) as pool:
                pool.windows([own[0].example for own in unknown])
            return known

        def answer(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            # A near tie would change all that follows it, so no batch may tip one.
            for batch in share[:, None] if task.readout.generates else [share]:
                flat = [each for at in batch for each in unknown[at]]
                readings = iter(engine.baseline(network, flat, self._untold))
                for own in (unknown[at] for at in batch):
                    found = np.stack([next(readings) for _ in own])[:, None]
                    known[own[0].example.id] = task.readout.own_answer(own, found)
            return share

        self.spread(answer, np.array([sum(map(len, own)) for own in unknown], float))
        return known

    def rows(
        self,
        windows: Sequence[Sequence[Window]],
        wanted: Bool[np.ndarray, "example condition"],
        advance: Callable[[float], None],
        attention: bool = False,
    ) -> pa.Table:
        """The wanted pairs' rows of `answers/`. `advance` hears of each share of the work done."""
        self.take_means()
        windows = [list(map(self.engine.tables.marked, own)) for own in windows]
        counted = np.stack([self.engine.tables.counted(own) for own in windows])
        flat = [window for own in windows for window in own]
        pairs = np.repeat(wanted & counted, list(map(len, windows)), axis=0)
        flops = np.stack([self.engine.flops(window) for window in flat])
        lengths = np.array(list(map(len, flat))) if self.engine.tiling.padded else None
        movable = np.array([not each.custom for each in self.conditions])
        dealt = deal_pairs(pairs, flops, movable, len(self._streams), lengths)
        costs = flops[dealt.windows]
        tick = self.ticker(advance, costs[:, 0].sum() + (costs * dealt.wanted)[:, 1:].sum())
        patterns = self._patterns if attention else None

        def decode(engine: Engine, network: Any, share: np.ndarray) -> np.ndarray:
            own, wanted = [flat[at] for at in dealt.windows[share]], dealt.wanted[share]
            watcher = Watcher(patterns, engine, network, own) if patterns else None
            found = engine.decode(network, own, wanted, tick, watcher)
            shares = watcher.shares() if watcher else np.zeros((*wanted.shape, 2))
            return np.concatenate([found, shares], -1, dtype=np.float32)

        readings = self._on_streams(decode, dealt.shares)
        for item in range(len(flat), len(readings)):
            readings[dealt.windows[item], dealt.wanted[item]] = readings[item, dealt.wanted[item]]
        return answer_table(self.engine, windows, readings[: len(flat)], wanted, counted)

    def flops(self, windows: Sequence[Sequence[Window]]) -> Float[np.ndarray, "example condition"]:
        """Of decoding each pair. One that lacks a span costs nothing."""
        engine = self.engine
        return np.stack(
            [sum(map(engine.flops, own)) * engine.tables.counted(own) for own in windows]
        )

    def ticker(self, advance: Callable[[float], None], flops: float) -> Tick:
        """Reports work as shares of `flops`, and ends it once the decoder is closed."""

        def tick(done: float) -> None:
            if self._stopped.is_set():
                raise concurrent.futures.CancelledError
            advance(done / flops)

        return tick

    def spread(self, work: Work, costs: Float[np.ndarray, " item"]) -> np.ndarray:
        """Calls `work(engine, network, items)` on each stream, and joins the results in order."""
        return self._on_streams(work, balance(costs, len(self._streams)))

    def _on_streams(self, work: Work, shares: Shares) -> np.ndarray:
        shares = [share for share in shares if len(share)]
        futures = [
            threads.submit(self._shrinking, work, network, share)
            for (threads, network), share in zip(self._streams, shares, strict=False)
        ]
        results = np.concatenate([future.result() for future in futures])
        return results[np.argsort(np.concatenate(shares))]

    def _engine(self, effort: Effort) -> Engine:
        task = self.task
        where = task.prompt.longest, jax.default_backend(), task.seed, devices.device_memory()
        engine = choose_engine(task.model.network, self.conditions, task.readout, effort, *where)
        engine.tables.means = self._means
        return engine

    @functools.cached_property
    def _patterns(self) -> Patterns | None:
        """Unless there is nothing to watch."""
        patterns = self.engine.network.is_stack and watched(self.conditions, self.engine)
        return patterns if patterns and patterns.count else None

    def take_means(self) -> None:
        """Every host takes its own, which come out the same."""
        with self._taking_means:
            if self._means or not (conditions := mean_conditions(self.engine.tables)):
                return
            in_order = self.task.data.sample(None, self.task.seed)
            means: Means = {}
            for examples, own in by_reference(conditions, in_order, self.task.has_span):
                _log.info("Taking the baseline's means on %d examples.", len(examples))
                means |= self._means_on(examples, own)
            self._means |= means

    def _means_on(self, examples: Sequence[Example], conditions: Mapping[Any, Condition]) -> Means:
        windows = [each for own in self.windows(examples) for each in own]
        totals = {}

        def add_up(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            own = [windows[at] for at in share]
            totals[share[0]] = totals_of(conditions, engine, network, own, self._untold)
            return share

        self.spread(add_up, np.array(list(map(len, windows)), float))
        return means_of([totals[first] for first in sorted(totals)])

    def _shrinking(self, work: Work, network: Any, share: np.ndarray) -> Any:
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
                raise InputError(self.task.prompt.memory_advice)
            _log.warning("Out of memory; going on with %d tokens a batch.", smaller.tiling.tokens)
