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
from mrcjax.errors import InputError
from mrcjax.progress import Meter, Progress
from mrcjax.store import writer
from mrcjax.store.run import Run, open_run
from mrcjax.store.tables import ANSWERS, read_table
from mrcjax.sweep.decoder import Decoder, balance
from mrcjax.sweep.planner import Overruled, Planner, Request
from mrcjax.sweep.sampling import Sampling, draws

_log = logging.getLogger(__name__)
_LONG_RUN_SECONDS = 1200


def fill_folder(request: Request, folder: epath.Path, progress: Progress) -> Run:
    """Does what the folder lacks, of this request and of the earlier ones on it."""
    while True:
        try:
            return _fill_once(request, folder, progress)
        except Overruled:
            if jax.process_count() > 1:
                raise InputError(
                    f"Another job has just changed {folder}. Run this again."
                ) from None
            _log.info("Another process has changed the folder's plan; adding to that one.")


def _fill_once(request: Request, folder: epath.Path, progress: Progress) -> Run:
    earlier = writer.earlier_run(folder, request.description["identity"])
    conditions = writer.unite_conditions(earlier, request.conditions)
    with Decoder(request.task, conditions, request.effort) as decoder:
        planner = Planner(request, decoder, earlier)
        planner.check_functions()
        devices.wait_for_hosts("checked")
        if devices.is_first_host():
            planner.write_plan(folder, progress)
        devices.wait_for_hosts("planned")
        run = writer.earlier_run(folder, request.description["identity"]) or open_run(folder)
        planner.check_plan(run)
        pending = writer.pending_pieces(run)
        # No host may write before all have seen the same pending pieces.
        devices.wait_for_hosts("listed")
        _fill(planner, run, pending, progress)
    devices.wait_for_hosts("filled")
    planner.check_plan(run)
    return writer.tidy(run) if devices.is_first_host() else run


def _fill(planner: Planner, run: Run, pending: Sequence[str], progress: Progress) -> None:
    if not pending:
        return
    costs = np.array([planner.seconds.of(run.pieces[name]) for name in pending])
    own = balance(costs, jax.process_count())[jax.process_index()]
    _announce(planner, run, len(pending), costs[own].sum())
    meter = Meter("Decoding", costs[own].sum(), progress)
    # Two at a time, so that no device waits while a piece is tokenized, scored or written.
    pool = concurrent.futures.ThreadPoolExecutor(2)
    started: collections.deque[concurrent.futures.Future[None]] = collections.deque()
    try:
        for at in own:
            started.append(pool.submit(_do_piece, planner, run, pending[at], meter.part(costs[at])))
            if len(started) == 2:
                started.popleft().result()
        for future in started:
            future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _announce(planner: Planner, run: Run, pending: int, seconds: float) -> None:
    if finished := len(run.pieces) - pending:
        _log.info("%d of %d pieces are already done.", finished, len(run.pieces))
    if run.budget == 1 and seconds > _LONG_RUN_SECONDS and planner.rater.screen.is_useful:
        _log.info(
            "This exact sweep may take about %.1f hours. With --budget 0.125 it gives "
            "unbiased estimates in about a sixth of that time, and can be refined later.",
            seconds / 3600,
        )


def _do_piece(planner: Planner, run: Run, name: str, advance: Callable[[float], None]) -> None:
    planner.check_plan(run)
    piece = run.pieces[name]
    examples = planner.examples[piece.examples.start : piece.examples.stop]
    windows = planner.task.windows(examples)
    ids, names = [each.id for each in examples], [each.name for each in run.conditions]
    probability = np.zeros((len(ids), len(names)))
    probability[:, piece.conditions] = 1
    if run.budget < 1:
        ratings = planner.rater.rate(windows)
        probability *= Sampling(**run.record["sampling"]).probabilities(ratings)
    drawn = draws(planner.request.seed, ids, names) < probability

    def places(rows: pa.Table) -> tuple[np.ndarray, ...]:
        keys = ("id", ids), ("condition", names)
        return tuple(pc.index_in(rows[key], pa.array(known)).to_numpy() for key, known in keys)

    kept = read_table(run.piece_path(name)) or ANSWERS.empty_table()
    kept = kept.filter(drawn[places(kept)]).cast(ANSWERS)
    drawn[places(kept)] = False
    rows = pa.concat_tables([kept, planner.decoder.rows(windows, drawn, advance)])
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
