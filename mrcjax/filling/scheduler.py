"""A request, and what a run folder already holds → that folder's plan."""

import dataclasses
import functools
import logging
from collections.abc import Sequence

import jax
from etils import epath

from mrcjax import devices
from mrcjax.data.examples import Example
from mrcjax.engine.costs import pass_flops, passes
from mrcjax.engine.functions import fingerprint_masks
from mrcjax.engine.pool import DevicePool, Task
from mrcjax.errors import InputError
from mrcjax.estimator.ratings import Rater
from mrcjax.estimator.sampling import Sampling
from mrcjax.progress import Progress
from mrcjax.settings import Effort
from mrcjax.store import writer
from mrcjax.store.header import Header, SamplingFacts
from mrcjax.store.pieces import Workload, extend
from mrcjax.store.run import Run
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)
#: The examples on which an estimated sweep sets its scale. A few near ties take most of a budget,
#: so with fewer examples it is missed widely.
_PILOT = 256
#: Pieces keep their size when the budget grows, so a small budget does not enlarge them in full.
_LEAST_PLANNED_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Request:
    """A sweep, as it was asked for."""

    task: Task
    conditions: Sequence[Condition]
    limit: int | None
    seed: int
    budget: float
    effort: Effort
    #: With no plan yet.
    header: Header


class Overruled(Exception):
    """Another process has changed the folder's plan meanwhile."""


class Scheduler:
    """The run that a folder is to hold: all that it held before, and the request."""

    def __init__(self, request: Request, pool: DevicePool, earlier: Run | None) -> None:
        self.request, self.pool, self.earlier = request, pool, earlier
        self.task = request.task
        asked = min(request.limit or len(self.task.data), len(self.task.data))
        size = max(asked, earlier.size if earlier else 0)
        self.examples = self.task.data.sample(size, request.seed)
        self.budget = max(request.budget, earlier.budget if earlier else 0)
        held = size, len(pool.conditions), self.budget
        if held != (asked, len(request.conditions), request.budget):
            _log.info(
                "With what the folder already holds, the run has %d examples, %d conditions "
                "and a budget of %g.",
                *held,
            )

    @functools.cached_property
    def rater(self) -> Rater:
        return Rater(self.pool)

    @functools.cached_property
    def seconds(self) -> Workload:
        """Of exact decoding on one host, roughly."""
        each_example = pass_flops(self.task, self.examples) / devices.host_speed()
        return Workload(each_example, passes(self.task, self.pool.engine, self.examples))

    def check_functions(self) -> None:
        """Each mask function must be the one that made the folder's rows, and be at hand."""
        if not self.earlier:
            return
        stored = self.earlier.header.masks
        given = self._masks(self.examples[: self.earlier.size]) if stored else {}
        is_growing = (len(self.examples), self.budget) != (self.earlier.size, self.earlier.budget)
        for name in stored:
            if given.get(name, stored[name]) != stored[name]:
                raise InputError(
                    f"The run folder has another condition named {name!r}: its function gave "
                    "other masks. Rename yours, or choose another folder."
                )
            if name not in given and (is_growing or self._has_rows_left(self.earlier, name)):
                raise InputError(
                    f"The folder's mask {name!r} has rows left to decode. "
                    "Pass its function again, or choose another folder."
                )

    def _has_rows_left(self, run: Run, name: str) -> bool:
        index = [condition.name for condition in run.conditions].index(name)
        return any(index in run.pieces[each].conditions for each in writer.pending_pieces(run))

    def _masks(self, examples: Sequence[Example]) -> dict[str, str]:
        task = self.task
        return fingerprint_masks(self.pool.conditions, task.model, task.windowing, examples)

    def check_plan(self, run: Run) -> None:
        """The run must be the one that was planned here, and its folder must still hold it."""
        planned = len(self.examples), self.pool.conditions, self.budget
        if (run.size, run.conditions, run.budget) != planned or not writer.still_holds(run):
            raise Overruled

    def write_plan(self, folder: epath.Path, progress: Progress) -> None:
        examples = self.seconds.examples * max(self.budget, _LEAST_PLANNED_SHARE)
        piece = self.request.effort.piece_seconds
        if jax.process_count() > 1:
            total = examples.sum() * self.seconds.conditions.sum()
            piece = min(piece, total / (4 * jax.process_count()))
        workload = Workload(examples / piece, self.seconds.conditions)
        before = self.earlier.header if self.earlier else self.request.header
        header = dataclasses.replace(
            self.request.header,
            sampling=SamplingFacts(**vars(self._sampling(progress))),
            masks={**before.masks, **self._masks(self.examples)},
            conditions=[condition.to_json() for condition in self.pool.conditions],
            plan=extend(before.plan, workload),
        )
        # The pilot may have taken minutes, and another process's pieces must stay in the plan.
        now = writer.earlier_run(folder, header.identity)
        if now and not writer.has_same_plan(now.header, before):
            raise Overruled
        writer.write_run(folder, header, self.examples)

    def _sampling(self, progress: Progress) -> Sampling:
        before = Sampling(**vars(self.earlier.header.sampling)) if self.earlier else Sampling(0)
        earlier, examples = self.earlier, self.examples[:_PILOT]
        had = earlier and (before.budget, len(earlier.conditions), min(earlier.size, _PILOT))
        if self.budget == 1 or had == (self.budget, len(self.pool.conditions), len(examples)):
            return Sampling(self.budget, before.scale)
        pilot = self.task.windows(examples)
        return before.raised_to(self.budget, self.rater.rate_pilot(pilot, progress))
