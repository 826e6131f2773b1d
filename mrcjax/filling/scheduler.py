"""A request, and what a run folder already holds → that folder's schedule."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath

from mrcjax.engine.costs import pass_flops, passes
from mrcjax.engine.functions import fingerprint_masks
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.estimator.ratings import Rater
from mrcjax.migrations.run_folders import check_leftovers
from mrcjax.runtime import devices
from mrcjax.settings.sections import Effort
from mrcjax.store import writer
from mrcjax.store.header import Header
from mrcjax.store.pieces import Workload, extend
from mrcjax.store.run import Run
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)
#: The first examples of an estimated sweep, to whose decoded pairs the draw of the rest is fitted.
PILOT = 32
#: Those on whose ratings it shares out its budget. A few near ties take most of that, so with
#: fewer examples it is missed widely.
SURVEYED = 256
#: Pieces keep their size when the budget grows, so a small budget does not enlarge them in full.
_LEAST_SCHEDULED_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Request:
    """A sweep, as it was asked for."""

    task: Task
    conditions: Sequence[Condition]
    limit: int | None
    budget: float
    effort: Effort
    #: It has no schedule yet.
    header: Header
    #: Those that were given. They are laid over the folder's, or else over the header's.
    labels: Mapping[str, Any]


class Overruled(Exception):
    """Another process has changed the folder's schedule meanwhile."""


class Scheduler:
    """The run that a folder is to hold: all that it held before, and the request."""

    def __init__(self, request: Request, pool: DevicePool, earlier: Run | None) -> None:
        self.request, self.pool, self.earlier = request, pool, earlier
        self.task = request.task
        asked = min(request.limit or len(self.task.data), len(self.task.data))
        size = max(asked, earlier.size if earlier else 0)
        self.examples = self.task.data.sample(size, self.task.seed)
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
        """Roughly how long exact decoding takes on one host."""
        each_example = pass_flops(self.task, self.examples) / devices.host_speed()
        return Workload(each_example, passes(self.task, self.pool.engine, self.examples))

    @functools.cached_property
    def masks(self) -> dict[str, str]:
        return fingerprint_masks(self.pool.conditions, self.task, self.examples)

    @functools.cached_property
    def absent(self) -> list[int]:
        """The folder's conditions whose function is not at hand. Their rows can only be kept."""
        conditions = self.pool.conditions
        return [at for at, each in enumerate(conditions) if each.custom and not each.function]

    def check_functions(self) -> None:
        """Each mask function must be the one that made the folder's rows, or not be needed."""
        earlier = self.earlier
        if not (earlier and any(each.custom for each in earlier.conditions)):
            return
        held = {each.name for each in earlier.conditions}
        masks = fingerprint_masks(self.pool.conditions, self.task, self.examples[: earlier.size])
        for name, fingerprint in masks.items():
            if name in held and fingerprint != earlier.header.masks.get(name):
                raise InputError(
                    f"The run folder has another condition named {name!r}: its function gave "
                    "other masks. Rename yours, or choose another folder."
                )
        if self.absent and (len(self.examples), self.budget) != (earlier.size, earlier.budget):
            raise self.needing_function(self.absent[0])
        # A function's pairs are drawn by the budget alone, so only a larger one asks for new ones.
        for index in self.absent:
            for name, budget in writer.pending_pieces(earlier).items():
                if budget < self.budget and index in earlier.pieces[name].conditions:
                    raise self.needing_function(index)

    def needing_function(self, index: int) -> InputError:
        return InputError(
            f"The folder's mask {self.pool.conditions[index].name!r} has rows left to decode. "
            "Pass its function again, or choose another folder."
        )

    def check_schedule(self, run: Run) -> None:
        """The run must be the one that was scheduled here, and its folder must still hold it."""
        scheduled = len(self.examples), self.pool.conditions, self.budget
        is_ours = (run.size, run.conditions, run.budget) == scheduled
        is_ours = is_ours and self.masks.items() <= run.header.masks.items()
        if not (is_ours and writer.still_holds(run)):
            raise Overruled

    def write_schedule(self, folder: epath.Path) -> None:
        examples = self.seconds.examples * max(self.budget, _LEAST_SCHEDULED_SHARE)
        piece = self.request.effort.piece_seconds
        if jax.process_count() > 1:
            total = examples.sum() * self.seconds.conditions.sum()
            piece = min(piece, total / (4 * jax.process_count()))
        workload = Workload(examples / piece, self.seconds.conditions)
        before = self.earlier.header if self.earlier else self.request.header
        model, data = self.request.header.model, self.task.data
        notes = self.task.notes(self.examples)
        if self.pool.engine.tables.patches.any():
            notes += self.task.pairing_notes(self.examples)
        header = dataclasses.replace(
            self.request.header,
            identity=before.identity,  # it may lack a field, and the pieces are named by it
            model=dataclasses.replace(model, training=model.training or before.model.training),
            labels=before.labels.updated(self.request.labels),
            sampling=dataclasses.replace(before.sampling, budget=self.budget),
            notes=notes,
            masks={**before.masks, **self.masks},
            spans={n: data.span_fingerprint(n) for c in self.pool.conditions for n in c.spans},
            conditions=[condition.to_json() for condition in self.pool.conditions],
            plan=extend(before.plan, workload, self._breaks(folder)),
        )
        # Another process's pieces must stay in the schedule.
        now = writer.earlier_run(folder, header.identity)
        if now and not writer.has_same_schedule(now.header, before):
            raise Overruled
        if not now:
            in_order = self.task.data.sample(None, self.task.seed)
            check_leftovers(Run(folder, header.to_json()), in_order)
        writer.write_run(folder, header, self.examples)

    def _breaks(self, folder: epath.Path) -> set[int]:
        """Where an estimate's pieces must begin, so that each host has a part in its first steps.

        Pieces that version 0.1 left without a record are found again only without these.
        """
        if self.budget == 1 or (not self.earlier and (folder / "answers").exists()):
            return set()
        steps = (0, PILOT), (PILOT, SURVEYED)
        return {int(at) for each in steps for at in np.linspace(*each, jax.process_count() + 1)}


@contextlib.contextmanager
def open_scheduler(request: Request, folder: epath.Path) -> Iterator[Scheduler]:
    """Refuses a request that the folder cannot take. It writes nothing."""
    writer.check_span_ranges(folder, request.header)
    earlier = writer.earlier_run(folder, request.header.identity)
    conditions = writer.unite_conditions(earlier, request.conditions)
    with DevicePool(request.task, conditions, request.effort) as pool:
        scheduler = Scheduler(request, pool, earlier)
        scheduler.check_functions()
        yield scheduler
