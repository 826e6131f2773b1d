"""One piece of a run: which of its pairs are wanted, and their rows."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from mrcjax.estimator.sampling import draws
from mrcjax.filling.scheduler import Scheduler
from mrcjax.migrations.upgrades import conformed
from mrcjax.prompts.windows import Window
from mrcjax.store import writer
from mrcjax.store.parquet_files import notes_of, read_table
from mrcjax.store.pieces import Piece
from mrcjax.store.run import Run

Probabilities = Float[np.ndarray, "example condition"]
#: A piece and its examples' windows → the chance of each pair to be drawn.
Chances = Callable[[Piece, Sequence[Sequence[Window]]], Probabilities]


def decode_piece(
    scheduler: Scheduler,
    run: Run,
    chances: Chances | None,
    name: str,
    advance: Callable[[float], None],
) -> None:
    """Without `chances` it is exact. What the piece holds stays."""
    scheduler.check_schedule(run)
    piece = run.pieces[name]
    examples = scheduler.examples[piece.examples.start : piece.examples.stop]
    windows = scheduler.pool.windows(examples)
    ids, names = [each.id for each in examples], [each.name for each in run.conditions]
    probability = np.zeros((len(ids), len(names)))
    probability[:, piece.conditions] = 1
    # Functions are not screened, whether they are at hand or not.
    custom = np.array([each.custom for each in run.conditions])
    if chances:
        # Feed-forward blocks are few, and gradients predict them badly.
        is_whole = [any(part.site == "mlp" for part in each.parts) for each in run.conditions]
        probability *= np.where(custom, run.budget, np.maximum(chances(piece, windows), is_whole))
    numbers = draws(scheduler.task.seed, ids, names)

    def places(rows: pa.Table) -> tuple[np.ndarray, ...]:
        keys = ("id", ids), ("condition", names)
        return tuple(pc.index_in(rows[key], pa.array(known)).to_numpy() for key, known in keys)

    wanted, kept = numbers < probability, run.schema.empty_table()
    if (stored := read_table(run.piece_path(name))) is not None:
        # Version 0.1 could store a function's rows that it had neither drawn nor decoded.
        is_real = ~custom | (numbers < notes_of(stored)["sampling"]["budget"])
        kept = conformed(stored.filter(is_real[places(stored)]), run.schema)
        # A pair has one number for all draws, so its chance to be in any is the highest of theirs.
        before = np.where(custom[places(kept)[1]], 0, kept["probability"].to_numpy())
        np.maximum.at(probability, places(kept), before)
    wanted[places(kept)] = False
    for index in scheduler.absent:
        if wanted[:, index].any():
            raise scheduler.needing_function(index)
    rows = pa.concat_tables([kept, scheduler.pool.rows(windows, wanted, advance, attention=True)])
    # Another process may have finished this piece meanwhile, at a larger budget.
    scheduler.check_schedule(run)
    is_screened = chances is not None and scheduler.rater.is_useful
    # The rows get a fixed order, and the probabilities of the present budget.
    at = places(rows)
    column = rows.schema.get_field_index("probability")
    rows = rows.set_column(column, "probability", pa.array(probability[at]))
    writer.write_piece(run, name, rows.take(np.lexsort(at[::-1])), is_screened)
