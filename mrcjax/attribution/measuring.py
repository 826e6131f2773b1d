"""Examples → what their answers lose without each unit.

Every unit is hidden, which is cheap. Later tokens of the passage have read a hidden unit and can
leak it, so the best few are then really deleted.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mrcjax.data.examples import Example
from mrcjax.data.named_spans import Ranges
from mrcjax.data.units import Unit, units_of, without_units
from mrcjax.engine.base import Engine, Tick
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.store.attributions import Attributed
from mrcjax.zones.conditions import BASELINE, Condition, Part
from mrcjax.zones.operations import HideUnit
from mrcjax.zones.zones import EVERY, Zone

#: So many of the best units are also deleted together.
TOGETHER = 3


def unit_conditions(task: Task, count: int) -> list[Condition]:
    """Gives the baseline, and a condition for each of the first so many units of any passage."""
    slots = task.model.template.slots if task.model.template else ()
    # The passage's own rows then stay the baseline's, so that it is read only once.
    is_passage_first = "question" in slots[slots.index("passage") :] if slots else False
    zone = Zone("unit", EVERY, Role.PASSAGE, unless=Role.PASSAGE if is_passage_first else Role(0))
    parts = (Part(zone, operation=HideUnit(index)) for index in range(count))
    return [BASELINE, *(Condition(part.operation.name, (part,)) for part in parts)]


class _Question(NamedTuple):
    units: Ranges
    #: They follow the target.
    windows: list[Window]
    answer: str
    is_truncated: bool


@dataclasses.dataclass(frozen=True)
class Measurer:
    """The pool has `unit_conditions`."""

    pool: DevicePool
    unit: Unit
    #: So many of the units with the largest effects are deleted.
    candidates: int
    #: Whether the gold answers are a system's replies, so that the model need not answer.
    follows_replies: bool

    def measure(
        self, examples: Sequence[Example], advance: Callable[[float], None]
    ) -> list[Attributed]:
        found: dict[str, Attributed] = {}
        tick = self.pool.ticker(lambda _: None, 1)

        def work(engine: Engine, network: Network, share: np.ndarray) -> np.ndarray:
            # A language model's cache keeps one passage, so its questions go one by one.
            for batch in share[:, None] if engine.anatomy.causal else [share]:
                stream = _Stream(self, engine, network, tick)
                found.update((e.id, e) for e in stream.measure([examples[at] for at in batch]))
                advance(len(batch) / len(examples))
            return share

        self.pool.spread(work, np.array([len(each.passage) + 1.0 for each in examples]))
        return [found[each.id] for each in examples]


@dataclasses.dataclass(frozen=True)
class _Stream:
    """The three steps, on one device."""

    measurer: Measurer
    engine: Engine
    network: Network
    tick: Tick

    @property
    def _task(self) -> Task:
        return self.measurer.pool.task

    def measure(self, examples: Sequence[Example]) -> list[Attributed]:
        questions = list(map(self._asked, examples))
        counts = [1 + len(each.units) for each in questions]
        hidden = self._logprobs([each.windows for each in questions], counts)
        return list(map(self._with_deletions, questions, hidden))

    def _asked(self, example: Example) -> _Question:
        task, readout = self._task, self._task.readout
        units = units_of(example, self.measurer.unit, task.data.language)
        windows = [_with_units(each, units) for each in task.windows([example])[0]]
        answer, is_truncated = next(iter(example.answers), ""), False
        if not self.measurer.follows_replies:
            readings = self.engine.baseline(self.network, windows, self.tick)[:, None]
            own = readout.own_answer(windows, readings)
            answer, is_truncated = (
                own.text,
                readout.answers(windows, readings).get("truncated", [False])[0],
            )
        if task.target == "own":
            windows = [readout.with_own_answer(each, own) for each in windows]
        elif len(wordings := readout.candidates(windows[0])) > 1:
            weighed = self.engine.answer_logprobs(self.network, windows[0], wordings, self.tick)
            windows = [readout.following(windows[0], weighed)]
        return _Question(units, windows, answer, bool(is_truncated))

    def _with_deletions(
        self, question: _Question, hidden: Float[np.ndarray, " condition"]
    ) -> Attributed:
        window, units = question.windows[0], question.units
        logprob, effects = hidden[0], hidden[0] - hidden[1:]
        deletions, together, without_passage = np.full(len(units), np.nan), np.nan, np.nan
        if units and not np.isnan(logprob):
            best = np.argsort(-effects, kind="stable")[: self.measurer.candidates]
            deletions[best] = logprob - self._without(window, [[units[at]] for at in best])
            first = best[np.argsort(-deletions[best], kind="stable")[:TOGETHER]]
            groups = [[units[at] for at in first], [(0, len(window.example.passage))]]
            together, without_passage = logprob - self._without(window, groups)
        return Attributed(
            id=window.example.id,
            answer=question.answer,
            followed=self._task.readout.followed_text(window),
            is_truncated=question.is_truncated,
            logprob=float(logprob),
            starts=[start for start, _ in units],
            ends=[end for _, end in units],
            effects=effects.tolist(),
            deletions=deletions.tolist(),
            together=float(together),
            without_passage=float(without_passage),
        )

    def _without(
        self, window: Window, groups: Sequence[Sequence[tuple[int, int]]]
    ) -> Float[np.ndarray, " group"]:
        """An encoder gives no chance at all to an answer that has gone with its unit."""
        task = self._task
        shortened = task.prompt.windows(without_units(window.example, each) for each in groups)
        windows = [[task.readout.prepared_like(each, window) for each in own] for own in shortened]
        found = np.concatenate(self._logprobs(windows, [1] * len(groups)))
        return np.where(np.isnan(found), -np.inf, found)

    def _logprobs(
        self, windows: Sequence[Sequence[Window]], counts: Sequence[int]
    ) -> list[Float[np.ndarray, " condition"]]:
        """Gives each example's target's log-probability, under its first so many conditions."""
        flat = [dataclasses.replace(each, generates=False) for own in windows for each in own]
        sizes = list(map(len, windows))
        wanted = np.arange(len(self.engine.conditions)) < np.repeat(counts, sizes)[:, None]
        readings = np.split(
            self.engine.decode(self.network, flat, wanted, self.tick), np.cumsum(sizes)
        )
        return [
            self._task.readout.target_logprobs(each[:, :count]).astype(float)
            for each, count in zip(readings, counts, strict=False)
        ]


def _with_units(window: Window, units: Ranges) -> Window:
    """A unit has the tokens that overlap it, as a span does."""
    places = np.flatnonzero(has_role(window.roles, Role.PASSAGE))
    starts, ends = np.reshape(units, (-1, 2)).T
    firsts = np.searchsorted(window.offsets[places, 1], starts, "right")
    stops = np.searchsorted(window.offsets[places, 0], ends, "left")
    first = places[0] if len(places) else 0
    tokens: Int[np.ndarray, "unit 2"] = first + np.stack([firsts, stops], 1)
    return dataclasses.replace(window, units=tokens, lasting=int(first + len(places)))
