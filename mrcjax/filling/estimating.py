"""The steps of an estimated sweep: screen, decode a pilot, fit the draw to it, decode the rest.

No pair's chance depends on its own draw: the pilot's rest on the screen alone, and the others' on
the screen and the pilot. So the estimates are unbiased, however the fit turns out.
"""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mrcjax.estimator.advice import advice
from mrcjax.estimator.calibration import USUAL, Calibration, fitted
from mrcjax.estimator.ratings import Ratings
from mrcjax.estimator.sampling import Costs, Sampling
from mrcjax.filling.decoding import Probabilities, decode_piece
from mrcjax.filling.scheduler import PILOT, SURVEYED, Scheduler
from mrcjax.filling.shares import own_share, work_through
from mrcjax.prompts.windows import Window
from mrcjax.runtime import devices
from mrcjax.runtime.progress import Meter, Progress
from mrcjax.store import writer
from mrcjax.store.parquet_files import RATINGS
from mrcjax.store.pieces import Piece
from mrcjax.store.run import Run

_log = logging.getLogger(__name__)


def estimate(
    scheduler: Scheduler, run: Run, pending: Mapping[str, float], progress: Progress
) -> None:
    """`pending` has each piece's seconds. Hosts share every step, and the folder keeps it."""
    ratings = _survey(scheduler, run, progress)
    windows = scheduler.pool.paired(scheduler.task.windows(scheduler.examples[:SURVEYED]))
    costs = Costs(scheduler.pool.flops(windows), scheduler.rater.flops(windows).sum())
    first = {name: pending[name] for name in pending if run.pieces[name].examples.start < PILOT}
    pilot = own_share(first)
    rest = own_share({name: pending[name] for name in pending if name not in first})
    meter = Meter("Decoding", sum(pilot.values()) + sum(rest.values()), progress)

    def decode(own: Mapping[str, float], sampling: Sampling) -> None:
        def chances(piece: Piece, windows: Sequence[Sequence[Window]]) -> Probabilities:
            rated = _ratings(scheduler, run, run.block_name(piece), lambda _: None)
            return sampling.probabilities(rated, scheduler.pool.flops(windows))

        work_through(own, functools.partial(decode_piece, scheduler, run, chances), meter)

    decode(pilot, Sampling.meeting(run.budget, USUAL, ratings, costs))
    devices.wait_for_hosts("piloted")
    calibration = _calibration(run, ratings)
    said = advice(run.budget, calibration, ratings, costs, run.header.readout, str(run.folder))
    if said and devices.is_first_host():
        _log.warning("%s", said)
    decode(rest, Sampling.meeting(run.budget, calibration, ratings, costs))


def _survey(scheduler: Scheduler, run: Run, progress: Progress) -> Ratings:
    """Rates the first examples, on which the budget is shared out."""
    blocks = {name: each for name, each in run.blocks.items() if each.examples.start < SURVEYED}
    if scheduler.rater.is_useful:
        # An example's time in the screen is in proportion to its time in decoding.
        seconds = {name: scheduler.seconds.examples[b.examples].sum() for name, b in blocks.items()}
        own = own_share({name: seconds[name] for name in blocks if run.read_ratings(name) is None})
        devices.wait_for_hosts("listed the screen")
        if own:
            meter = Meter("Screening", sum(own.values()), progress)
            work_through(own, functools.partial(_ratings, scheduler, run), meter)
        devices.wait_for_hosts("screened")
    found = run.ratings(RATINGS.names[2:], SURVEYED)
    return Ratings(**{name: matrix.T for name, matrix in found.items()})


def _ratings(
    scheduler: Scheduler, run: Run, name: str, advance: Callable[[float], None]
) -> Ratings:
    """Gives a block's ratings under all of the run's conditions. The folder keeps them."""
    block = run.blocks[name]
    if (stored := run.read_ratings(name)) is None:
        examples = scheduler.examples[block.examples.start : block.examples.stop]
        found = scheduler.rater.screen(scheduler.pool.windows(examples), advance)
        stored = {field: each[:, block.conditions] for field, each in vars(found).items()}
        if scheduler.rater.is_useful:
            writer.write_ratings(run, name, [each.id for each in examples], stored)
    wide = np.full((len(stored), len(block.examples), len(run.conditions)), np.nan, np.float32)
    wide[..., block.conditions] = list(stored.values())
    return Ratings(*wide)


def _calibration(run: Run, ratings: Ratings) -> Calibration:
    readout = run.header.readout
    found = run.matrices([each.name for each in readout.metrics], PILOT)
    with np.errstate(invalid="ignore"):
        changes = {name: (matrix - matrix[0]).T for name, matrix in found.items()}
    finest = changes[readout.finest.name]
    shares = [abs(changes[each.name]) for each in readout.metrics if each.is_share]
    return fitted(ratings[:PILOT], np.max([np.zeros_like(finest), *shares], 0), finest)
