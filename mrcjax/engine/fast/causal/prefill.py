"""The baselines' prompts: how much cache they and their pairs need, and computing them into it."""

import collections
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Int

from mrcjax.engine.base import Engine, Projected, Tick, Watch
from mrcjax.engine.fast.causal.beginnings import Beginnings
from mrcjax.engine.fast.causal.kv_cache import KVCache, Room, Watched
from mrcjax.engine.fast.causal.pairs import Baseline, Baselines
from mrcjax.engine.fast.causal.speculation import GreedyAnswer, PromptLookup
from mrcjax.engine.fast.causal.token_tree import TokenTree
from mrcjax.engine.fast.causal.tokens import FreeSlots, Slots, Tokens
from mrcjax.engine.recording import Recorder, first_source_row
from mrcjax.models.network import Network
from mrcjax.prompts.counterparts import first_difference
from mrcjax.prompts.windows import Role, Window, round_up
from mrcjax.readouts.causal import CausalReadout
from mrcjax.zones.zones import EVERY

#: Below so many tokens, a smaller step between sizes of cache saves nothing.
_LEAST_STEP = 128


class _Plan(NamedTuple):
    """A window, with what decides the slots that it needs."""

    window: Window
    place: int
    beginnings: Beginnings
    #: Only where that is to be computed too. Its rows from the first recorded one give patches.
    source: Window | None = None
    first_recorded: int = 0

    @property
    def recorded_rows(self) -> int:
        return self.source.prompt_length - self.first_recorded if self.source else 0


class Prefill:
    """Owns the cache, whose first slots for baselines hold the text that prompts begin with.

    That is the template's opening, or the tokens that a window has asked to last.
    """

    cache: KVCache

    def __init__(self, engine: Engine, network: Network) -> None:
        self._engine, self._network = engine, network
        self._readout = cast(CausalReadout, engine.readout)
        self._opening = np.zeros((0, 2), int)

    def batches(
        self,
        windows: Sequence[Window],
        tick: Tick,
        watch: Watch | None = None,
        sourced: Collection[int] = (),
    ) -> Iterator[Baselines]:
        """Computes the prompts and continuations of as many baselines at a time as have room.

        The windows at the places `sourced` each bring their source, whose patches are recorded.
        """
        plans = [self._plan(each, at, at in sourced) for at, each in enumerate(windows)]
        self._allocate(plans, tick)
        waiting = collections.deque(sorted(plans, key=lambda each: len(each.window)))
        while waiting:
            free = FreeSlots(self.cache.room.for_baselines[len(self._opening) :])
            admitted = list(self._admit(waiting, free, watch))
            members = [baseline for _, baseline in admitted]
            watches = [(watch, each.window_index) for each in members]
            if with_source := [(plan, own) for plan, own in admitted if plan.source]:
                members += self._sources(with_source, free, len(windows))
                watches += [(self._recorder, place) for place in range(len(with_source))]
            baselines = Baselines(members)
            watched = [
                Watched(
                    places=range(start, start + each.window.prompt_length),
                    first_row=own.first_row(place),
                    show=functools.partial(_show, own, place),
                )
                for each, start, (own, place) in zip(
                    members, baselines.starts, watches, strict=True
                )
                if own
            ]
            flops = sum(each.flops[0] for _, each in admitted)
            treatment = self.cache.treatments.of_baselines
            self.cache.compute([baselines.to_prefill()], treatment, flops, tick, watched)
            self.cache.treatments.patches = self._recorder.patches if with_source else None
            yield baselines

    @functools.cached_property
    def _recorder(self) -> Recorder:
        return Recorder.of_patches(self._engine, self._network)

    def _plan(self, window: Window, place: int, is_sourced: bool) -> _Plan:
        beginnings = Beginnings.of(self._engine, window)
        if not is_sourced:
            return _Plan(window, place, beginnings)
        patching = beginnings.changes & self._engine.tables.patches
        first_row = beginnings.rows[patching].min(initial=window.prompt_length - 1)
        return _Plan(window, place, beginnings, window.source, first_source_row(window, first_row))

    def _allocate(self, plans: Sequence[_Plan], tick: Tick) -> None:
        """Each size of cache has programs of its own, so sizes grow in steps, and never shrink."""
        tokens = max(self._engine.tiling.tokens, _LEAST_STEP)
        kept, baselines, pairs = np.max(list(map(self._room_for, plans)), 0).tolist()
        if recorded := max(each.recorded_rows for each in plans):
            self._recorder.reserve(recorded)
        # A window may share nothing with the cache's opening, be it the old one or a new one.
        opening = _opening(first := plans[0].window)
        needs = kept, baselines + max(len(opening), len(self._opening)), pairs
        room = Room(*map(round_up, needs, (tokens // 16, tokens // 4, tokens)))
        if (
            hasattr(self, "cache")
            and (room := Room(*map(max, room, self.cache.room))) != self.cache.room
        ):
            del self.cache
        if not hasattr(self, "cache"):
            self.cache = KVCache(self._engine, self._network, room)
        elif not first.lasting or np.array_equal(opening, self._opening):
            return
        self._opening = opening
        if count := len(opening):
            places = np.arange(count)
            first_tokens = Tokens.blank(count)._replace(
                ids=first.ids[:count],
                positions=places,
                roles=first.roles[:count],
                slots=room.for_baselines.start + places,
                is_new=np.ones(count, bool),
                earlier=places,
                followers=count - places,
            )
            self.cache.compute([first_tokens], self.cache.treatments.of_baselines, 0, tick)

    def _room_for(self, plan: _Plan) -> Room:
        """Gives the slots that its baseline and its source need, and those of any one pair."""
        length, new_tokens = plan.window.prompt_length, self._readout.new_tokens
        answers = new_tokens + sum(map(len, plan.window.continuations))
        first_kept, first_row = plan.beginnings.first_kept, plan.beginnings.first_changed
        return Room(
            kept=1 if first_kept is None else length - first_kept + answers,
            baselines=length
            + answers
            + (plan.source.prompt_length + answers if plan.source else 0),
            pairs=0 if first_row is None else length - first_row + answers + new_tokens,
        )

    def _count(self, window: Window) -> int:
        """Counts the tokens of a prompt, of its tree, and of the longest answer."""
        nodes = len(TokenTree((), window.continuations))
        return window.prompt_length + nodes - 1 + self._readout.new_tokens

    def _admit(
        self, waiting: collections.deque[_Plan], free: FreeSlots, watch: Watch | None
    ) -> Iterator[tuple[_Plan, Baseline]]:
        """Gives slots to the next windows that wait, until the cache is full."""
        for_kept, for_others = self.cache.room.for_kept, self.cache.room.for_baselines
        # All of a baseline's tokens count here, since each takes a place in the batch.
        used, recorded, kept = len(self._opening), 0, FreeSlots(for_kept)
        while waiting:
            plan, count = waiting[0], self._count(window := waiting[0].window)
            first_kept = count if plan.beginnings.first_kept is None else plan.beginnings.first_kept
            places = count + (self._count(plan.source) if plan.source else 0)
            recorded += plan.recorded_rows
            is_full = used + places > len(for_others) or count - first_kept > len(kept)
            if is_full or (plan.source and recorded > self._recorder.room):
                assert used > len(self._opening), "`_room_for` leaves room for any one baseline"
                return
            # Of the opening's tokens, neither the states nor the queries are at hand.
            own_tokens = _tokens(window)[: len(self._opening)]
            is_same = (own_tokens == self._opening[: len(own_tokens)]).all(1)
            shared = min(int(is_same.cumprod().sum()), first_kept)
            shared = min(shared, watch.first_row(plan.place)) if watch else shared
            own = free.take(first_kept - shared), kept.take(count - first_kept)
            slots = np.concatenate([for_others.start + np.arange(shared), *own])
            yield plan, self._baseline(window, plan.place, plan.beginnings, slots, shared)
            waiting.popleft()
            used += places

    def _sources(
        self, admitted: Sequence[tuple[_Plan, Baseline]], free: FreeSlots, count: int
    ) -> list[Baseline]:
        """A source shares its window's slots as far as the two are the same."""
        sources = [cast(Window, plan.source) for plan, _ in admitted]
        self._recorder.begin(sources, [plan.first_recorded for plan, _ in admitted])
        found = []
        for at, ((plan, own), source) in enumerate(zip(admitted, sources, strict=True)):
            own.patch_slots = self._recorder.slots_for(plan.window, at)
            differs = first_difference(plan.window)
            shared = plan.first_recorded if differs is None else min(differs, plan.first_recorded)
            rest = free.take(self._count(source) - shared)
            slots = np.concatenate([own.slots[:shared], rest])
            idle = plan.beginnings.idle()
            found.append(self._baseline(source, count + plan.place, idle, slots, shared))
        return found

    def _baseline(
        self, window: Window, index: int, beginnings: Beginnings, slots: Slots, computed: int
    ) -> Baseline:
        forced = len(slots) - self._readout.new_tokens
        return Baseline(
            window=window,
            window_index=index,
            beginnings=beginnings,
            flops=beginnings.flops(self._engine, window),
            answer=GreedyAnswer(self._readout, PromptLookup(window), window.generates),
            tree=TokenTree((), window.continuations),
            slots=slots[:forced],
            computed=computed,
            spare_slots=slots[forced:],
        )


def _show(watch: Watch, place: int, layers: range, projected: Projected) -> None:
    watch(layers, np.array([place]), projected)


def _opening(window: Window) -> Int[np.ndarray, "token 2"]:
    """By default, the template's first tokens, up to one with another role or in a span."""
    is_fixed = (window.roles | Role.FIRST.value) == (Role.TEMPLATE | Role.FIRST).value
    return _tokens(window)[: window.lasting or is_fixed.argmin()]


def _tokens(window: Window) -> Int[np.ndarray, "token 2"]:
    """Gives the id and the roles of all but the prompt's last token, which each must compute.

    A trained mask goes by those roles. No baseline depends on where the answer or a span lies.
    """
    return np.column_stack([window.ids, window.roles & EVERY.value])[: window.prompt_length - 1]
