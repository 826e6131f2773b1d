"""Fills a run folder, piece by piece, on every host."""

import collections
import concurrent.futures
import logging
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath
from jaxtyping import Float

from mrcjax import devices
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.sharing import balance
from mrcjax.errors import InputError
from mrcjax.estimator.sampling import Sampling, draws
from mrcjax.filling.scheduler import Overruled, Request, Scheduler
from mrcjax.progress import Meter, Progress
from mrcjax.store import writer
from mrcjax.store.parquet_files import ANSWERS, conformed, notes_of, read_table
from mrcjax.store.run import Run, open_run

_log = logging.getLogger(__name__)
_LONG_RUN_SECONDS = 1200


def fill_folder(request: Request, folder: epath.Path, progress: Progress) -> Run:
    """Does what the folder lacks, of this request and of the earlier ones on it.

    The result is the finished run. Another process may have enlarged the folder's since.
    """
    writer.check_run_folder(folder)
    while True:
        try:
            return _fill_once(request, folder, progress)
        except Overruled:
            if jax.process_count() > 1:
                raise InputError(
                    f"Another job has just changed {folder}. Run this again."
                ) from None
            _log.info("Another process has changed the folder's schedule; adding to that one.")


def _fill_once(request: Request, folder: epath.Path, progress: Progress) -> Run:
    earlier = writer.earlier_run(folder, request.header.identity)
    conditions = writer.unite_conditions(earlier, request.conditions)
    with DevicePool(request.task, conditions, request.effort) as pool:
        scheduler = Scheduler(request, pool, earlier)
        scheduler.check_functions()
        devices.wait_for_hosts("checked")
        if devices.is_first_host():
            scheduler.write_schedule(folder, progress)
        devices.wait_for_hosts("scheduled")
        run = writer.earlier_run(folder, request.header.identity) or open_run(folder)
        scheduler.check_schedule(run)
        pending = list(writer.pending_pieces(run))
        # No host may write before all have seen the same pending pieces.
        devices.wait_for_hosts("listed")
        _fill(scheduler, run, pending, progress)
    devices.wait_for_hosts("filled")
    scheduler.check_schedule(run)
    if devices.is_first_host():
        writer.mend_examples(writer.tidy(run), request.task.data)
    return run


def _fill(scheduler: Scheduler, run: Run, pending: Sequence[str], progress: Progress) -> None:
    if not pending:
        return
    costs = np.array([scheduler.seconds.of(run.pieces[name]) for name in pending])
    own = balance(costs, jax.process_count())[jax.process_index()]
    _announce(scheduler, run, len(pending), costs[own].sum())
    meter = Meter("Decoding", costs[own].sum(), progress)
    # Two at a time, so that no device waits while a piece is tokenized, scored or written.
    threads = concurrent.futures.ThreadPoolExecutor(2)
    started: collections.deque[concurrent.futures.Future[None]] = collections.deque()
    try:
        for at in own:
            started.append(
                threads.submit(_do_piece, scheduler, run, pending[at], meter.part(costs[at]))
            )
            if len(started) == 2:
                started.popleft().result()
        for future in started:
            future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _announce(scheduler: Scheduler, run: Run, pending: int, seconds: float) -> None:
    if finished := len(run.pieces) - pending:
        _log.info("%d of %d pieces are already done.", finished, len(run.pieces))
    if run.budget == 1 and seconds > _LONG_RUN_SECONDS and scheduler.rater.screen.is_useful:
        _log.info(
            "This exact sweep may take about %.1f hours. With --budget 0.125 it gives "
            "unbiased estimates in about a sixth of that time, and can be refined later.",
            seconds / 3600,
        )


def _do_piece(scheduler: Scheduler, run: Run, name: str, advance: Callable[[float], None]) -> None:
    scheduler.check_schedule(run)
    piece = run.pieces[name]
    examples = scheduler.examples[piece.examples.start : piece.examples.stop]
    windows = scheduler.task.windows(examples)
    ids, names = [each.id for each in examples], [each.name for each in run.conditions]
    probability = np.zeros((len(ids), len(names)))
    probability[:, piece.conditions] = 1
    # Functions are not screened, whether they are at hand or not.
    custom = np.array([each.custom for each in run.conditions])
    if run.budget < 1:
        ratings = scheduler.rater.rate(windows)
        rated = Sampling(**vars(run.header.sampling)).probabilities(ratings)
        probability *= np.where(custom, run.budget, rated)
    numbers = draws(scheduler.request.seed, ids, names)

    def places(rows: pa.Table) -> tuple[np.ndarray, ...]:
        keys = ("id", ids), ("condition", names)
        return tuple(pc.index_in(rows[key], pa.array(known)).to_numpy() for key, known in keys)

    wanted, kept = numbers < probability, ANSWERS.empty_table()
    if (stored := read_table(run.piece_path(name))) is not None:
        # Version 0.1 could store a function's rows that it had neither drawn nor decoded.
        is_real = ~custom | (numbers < notes_of(stored)["sampling"]["budget"])
        kept = conformed(stored.filter((wanted & is_real)[places(stored)]))
    wanted[places(kept)] = False
    for index in scheduler.absent:
        if wanted[:, index].any():
            raise scheduler.needing_function(index)
    rows = pa.concat_tables([kept, scheduler.pool.rows(windows, wanted, advance, attention=True)])
    # Another process may have finished this piece meanwhile, at a larger budget.
    scheduler.check_schedule(run)
    writer.write_piece(run, name, _finished(rows, places(rows), probability))


def _finished(
    rows: pa.Table,
    places: tuple[np.ndarray, ...],
    probability: Float[np.ndarray, "example condition"],
) -> pa.Table:
    """In a fixed order, and with the probabilities of the present budget."""
    index = ANSWERS.get_field_index("probability")
    rows = rows.set_column(index, "probability", pa.array(probability[places]))
    return rows.take(np.lexsort(places[::-1]))
