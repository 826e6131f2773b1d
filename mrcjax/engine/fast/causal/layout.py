"""The fast engine's way through a language model's pairs.

The baseline's prompt is prefilled once. Attention is causal, so a pair computes only the rows from
its first changed one on, and only from its first masked layer up. The baseline's answer is its
draft, and it decodes only from the first token at which it chooses another.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from jaxtyping import Bool, Float, Int

from mrcjax.engine.base import Engine, Tick, Watch
from mrcjax.engine.fast.causal.answering import Answering, predict_trees
from mrcjax.engine.fast.causal.beginnings import Beginnings, function_beginning
from mrcjax.engine.fast.causal.pairs import Baselines, Pairs
from mrcjax.engine.fast.causal.prefill import Prefill
from mrcjax.models.blocks import Stack
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.causal import CausalReadout, Completions


class Causal:
    takes_functions = True

    def __init__(self, engine: Engine, network: Network) -> None:
        self._engine, self._network, self._prefill = engine, network, Prefill(engine, network)
        self._readout = cast(CausalReadout, engine.readout)

    @staticmethod
    def flops(engine: Engine, stack: Stack, window: Window) -> Float[np.ndarray, " condition"]:
        return Beginnings.of(engine, window).flops(engine, window)

    def decode(
        self,
        windows: Sequence[Window],
        wanted: Bool[np.ndarray, "window condition"],
        tick: Tick,
        watch: Watch | None,
    ) -> Float[np.ndarray, "window condition field"]:
        count, tables = len(windows), self._engine.tables
        sourced = set(np.flatnonzero(wanted[:, tables.needs_source].any(1)).tolist())
        if sourced:
            wanted = np.vstack([wanted, np.zeros_like(wanted)])
        found = Completions(
            logprobs=np.full((*wanted.shape, self._readout.most_continuations), np.nan),
            scores=np.zeros(wanted.shape),
            tokens=np.full((*wanted.shape, self._readout.new_tokens), -1),
        )
        for baselines in self._prefill.batches(windows, tick, watch, sourced):
            if not wanted.any():  # a watcher alone needs no answers
                continue
            cache = self._prefill.cache
            answering = Answering(cache, baselines, self._readout, found, tick)
            answering.answer_baselines()
            pairs = Pairs.joined(list(self._pairs(baselines, wanted)))
            kinds = cache.treatments.kinds[pairs.conditions]
            for kind in np.unique(kinds):
                answering.answer_pairs(pairs.at(kinds == kind))
        readings = self._readout.readings(found)
        places, conditions = np.nonzero(wanted & tables.is_counterfactual)
        readings[places, conditions] = readings[count + places, 0]
        return readings[:count]

    def answer_logprobs(
        self, window: Window, answers: Sequence[Int[np.ndarray, " token"]], tick: Tick
    ) -> Float[np.ndarray, " answer"]:
        window = dataclasses.replace(window, continuations=tuple(answers))
        (baselines,) = self._prefill.batches([window], tick)
        (predicted,) = predict_trees(self._prefill.cache, baselines)
        return baselines.members[0].tree.logprobs(predicted.asked[0])

    def _pairs(
        self, baselines: Baselines, wanted: Bool[np.ndarray, "window condition"]
    ) -> Iterator[Pairs]:
        """Lists each window's that change anything, by their first layer."""
        function_mask = self._prefill.cache.treatments.function_mask
        for owner, baseline in enumerate(baselines.members):
            window, (layers, rows, changes, is_function) = baseline.window, baseline.beginnings
            chosen = wanted[baseline.window_index] & changes
            for index in np.flatnonzero(chosen & is_function).tolist():
                mask = function_mask(index, window)
                layers[index], rows[index] = function_beginning(mask, window, self._network)
            live = np.flatnonzero(chosen & (layers < self._network.anatomy.layers))
            live = live[np.argsort(layers[live], kind="stable")]
            yield Pairs(np.full(len(live), owner), live, rows[live], layers[live])
