"""Opening a run folder. It needs no model and no dataset."""

import concurrent.futures
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath
from jaxtyping import Float

from mrcjax.errors import InputError
from mrcjax.files.paths import NewerFormat, PathLike, as_path, read_versioned
from mrcjax.migrations.upgrades import conformed
from mrcjax.settings.identity import digest
from mrcjax.settings.values import checks_arguments
from mrcjax.store.header import FORMAT, Header, read_conditions, read_header
from mrcjax.store.metrics import USUAL
from mrcjax.store.parquet_files import RATINGS, answers_schema, read_table
from mrcjax.store.pieces import Piece, extent
from mrcjax.zones.conditions import Condition

PIECE_NAME = re.compile(r"\d+-\d+-[0-9a-f]{16}\.parquet")
_READ_AHEAD = 16
T = TypeVar("T")
Matrices = dict[str, Float[np.ndarray, "condition example"]]


def margins_of(rows: pa.Table) -> pa.ChunkedArray:
    """Says by how much "no answer" beats the best span. Above the threshold, it wins."""
    return pc.subtract(rows["no_answer_score"], rows["span_score"])


#: Figures of a pair that are not stored as numbers, with the columns that they are worked out from.
_DERIVED: dict[str, tuple[list[str], Callable[[pa.Table], pa.ChunkedArray]]] = {
    "margin": (["no_answer_score", "span_score"], margins_of),
    "abstained": (["answer"], lambda rows: pc.equal(rows["answer"], "").cast(pa.float32())),
    "thinks": (
        ["answer"],
        lambda rows: pc.starts_with(rows["answer"], "<think>").cast(pa.float32()),
    ),
    "truncated": (["truncated"], lambda rows: rows["truncated"].cast(pa.float32())),
}


def figures_of(rows: pa.Table, field: str) -> Float[np.ndarray, " row"]:
    """Gives a numeric column, or one of the figures that are worked out from others."""
    column = _DERIVED[field][1](rows) if field in _DERIVED else rows[field]
    return column.to_numpy()


def unknown_figures(field: str, *shape: int) -> Float[np.ndarray, "..."]:
    """Margins keep every digit, since a threshold may fall between any two of them."""
    return np.full(shape, np.nan, np.float64 if field == "margin" else np.float32)


@dataclasses.dataclass(frozen=True)
class RunScores:
    """A run's figures as matrices. Condition 0 is the baseline.

    They are NaN where a pair has no row, or where the example lacks the condition's span.
    """

    em: Float[np.ndarray, "condition example"]
    f1: Float[np.ndarray, "condition example"]
    #: Also NaN where no window holds the gold answer.
    gold_logprob: Float[np.ndarray, "condition example"]
    #: Also NaN where the example has no rival.
    logit_difference: Float[np.ndarray, "condition example"]
    #: The chance of being decoded: 0 for a pair that was not drawn, NaN for one still to do.
    probability: Float[np.ndarray, "condition example"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Run:
    """One model × one dataset × one sweep."""

    folder: epath.Path
    #: The content of `run.json`.
    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    @functools.cached_property
    def header(self) -> Header:
        return read_header(self.record, self.folder / "run.json")

    @functools.cached_property
    def conditions(self) -> list[Condition]:
        """The baseline comes first."""
        return read_conditions(self.record, self.folder / "run.json")

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The columns of its `answers/`."""
        return answers_schema(self.header.readout.metrics)

    @functools.cached_property
    def pieces(self) -> dict[str, Piece]:
        """A piece's file name depends on all that decides its rows, so no other job writes it."""
        return self._by_name(piece for stage in self.header.plan for piece in stage.pieces())

    @functools.cached_property
    def blocks(self) -> dict[str, Piece]:
        """What each file of `screen/` holds, by its name."""
        return self._by_name(block for stage in self.header.plan for block in stage.blocks())

    def block_name(self, piece: Piece) -> str:
        stages = (range(*stage.conditions) for stage in self.header.plan if stage.holds(piece))
        return next(iter(self._by_name([Piece(piece.examples, next(stages))])))

    def _by_name(self, pieces: Iterable[Piece]) -> dict[str, Piece]:
        name = "{0.start:07}-{0.stop:07}-{1}.parquet".format
        return {name(each.examples, self._tag(each.conditions)): each for each in pieces}

    @functools.cached_property
    def _tag(self) -> Callable[[range], str]:
        identity, conditions = self.header.identity, self.header.conditions
        return functools.cache(lambda chosen: digest([identity, [conditions[at] for at in chosen]]))

    @property
    def size(self) -> int:
        """The number of examples."""
        return extent(self.header.plan)[0]

    @property
    def budget(self) -> float:
        """Below 1, only some pairs are decoded and the figures are estimates."""
        return self.header.sampling.budget

    @property
    def threshold(self) -> float | None:
        """The threshold for "no answer". None where that is off, or is a word that is written."""
        identity = self.header.identity
        competes = identity.get("decoding.no_answer") and not self.header.readout.generates
        return identity.get("decoding.threshold", 0.0) if competes else None

    def examples(
        self, columns: Sequence[str] | None = None, ids: Collection[str] | None = None
    ) -> pd.DataFrame:
        """Gives the examples, or those with `ids`, in the order of the run's random sample."""
        return self._example_table(columns, ids).to_pandas()

    def answers(self, examples: bool = False) -> pd.DataFrame:
        """Gives one row per decoded condition and example.

        With `examples`, each also has its question, passage, `gold_answers` and the data's fields.
        A field that is named as a column of the answers gets the prefix `data_`.
        """
        tables = [table for _, table in self.read_pieces()]
        rows = pa.concat_tables([self.schema.empty_table(), *tables]).to_pandas()
        if not examples:
            return rows
        own = self.examples().set_index("id")
        taken = {name: f"data_{name}" for name in (*rows, "gold_answers")}
        return rows.join(own.rename(columns=taken | {"answers": "gold_answers"}), on="id")

    def scores(self) -> RunScores:
        """Gives the usual metrics. `matrices` also reads one that is the readout's own."""
        return RunScores(**self.matrices([each.name for each in USUAL]))

    def matrices(self, fields: Sequence[str], first: int | None = None) -> Matrices:
        """Reads `probability` and `fields`: numeric columns of `answers/`, or derived figures.

        With `first`, it reads only so many examples.
        """
        ids = self._example_table(["id"])["id"].combine_chunks()
        names = pa.array([condition.name for condition in self.conditions])
        found = {e: unknown_figures(e, len(names), len(ids)) for e in (*fields, "probability")}
        stored = [name for e in found for name in (_DERIVED[e][0] if e in _DERIVED else [e])]
        for name, table in self.read_pieces(["condition", "id", *dict.fromkeys(stored)], first):
            piece = self.pieces[name]
            start, stop = piece.examples.start, piece.examples.stop
            found["probability"][piece.conditions, start:stop] = 0
            rows = pc.index_in(table["condition"], names).to_numpy()
            cols = pc.index_in(table["id"], ids[start:stop]).to_numpy() + start
            for field, matrix in found.items():
                matrix[rows, cols] = figures_of(table, field)
        return {field: matrix[:, :first] for field, matrix in found.items()}

    def ratings(self, fields: Sequence[str], first: int | None = None) -> Matrices:
        """Reads columns of `screen/`. They are NaN where the screen has said nothing."""
        found = {e: unknown_figures(e, len(self.conditions), self.size) for e in fields}
        names = _begun(self.blocks, first) if fields else []
        for name, own in _read_ahead(self.read_ratings, names):
            block = self.blocks[name]
            for field, matrix in found.items():
                matrix[np.ix_(block.conditions, block.examples)] = own[field].T
        return {field: matrix[:, :first] for field, matrix in found.items()}

    def read_ratings(self, name: str) -> dict[str, Float[np.ndarray, "example condition"]] | None:
        """Gives a block's ratings, or `None` if they are missing or damaged."""
        table = read_table(self.folder / "screen" / name, fields := RATINGS.names[2:])
        examples = len(self.blocks[name].examples)
        return table and {each: table[each].to_numpy().reshape(examples, -1) for each in fields}

    def read_pieces(
        self, columns: Sequence[str] | None = None, first: int | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """Gives the name and rows of each finished, whole piece, in the schedule's order."""
        present = set(self.list_answers())
        schema = pa.schema(map(self.schema.field, columns or self.schema.names))
        names = [name for name in _begun(self.pieces, first) if name in present]
        for name, table in _read_ahead(lambda e: read_table(self.piece_path(e), columns), names):
            yield name, conformed(table, schema)

    def piece_path(self, name: str) -> epath.Path:
        return self.folder / "answers" / name

    def list_answers(self) -> list[str]:
        folder = self.folder / "answers"
        return [path.name for path in folder.iterdir()] if folder.exists() else []

    def _example_table(
        self, columns: Sequence[str] | None, ids: Collection[str] | None = None
    ) -> pa.Table:
        table = read_table(self.folder / "examples.parquet", columns, ids)
        if table is None or (ids is None and len(table) < self.size):
            raise InputError(
                f"{self.folder}/examples.parquet is missing or damaged. "
                "Run the sweep's command again: it writes the file anew, and keeps the answers."
            )
        return table.slice(0, self.size)


def _begun(pieces: dict[str, Piece], first: int | None) -> list[str]:
    """Names the pieces that hold any of the `first` examples."""
    return [name for name, each in pieces.items() if first is None or each.examples.start < first]


def _read_ahead(read: Callable[[str], T | None], names: Sequence[str]) -> Iterator[tuple[str, T]]:
    """Reads several files at once, and leaves out those for which `read` gives `None`."""
    with concurrent.futures.ThreadPoolExecutor(_READ_AHEAD) as pool:
        for at in range(0, len(names), _READ_AHEAD):
            some = names[at : at + _READ_AHEAD]
            found = zip(some, pool.map(read, some), strict=True)
            yield from ((name, each) for name, each in found if each is not None)


@checks_arguments
def open_run(folder: PathLike) -> Run:
    """Opens a run folder, finished or not."""
    path = as_path(folder) / "run.json"
    if not path.exists():
        raise InputError(f"{folder} is not a run folder: it has no run.json.")
    try:
        record = read_versioned(path, FORMAT)
        read_header(record, path)
    except NewerFormat:
        raise
    except InputError as error:
        # Another program's run.json must not be deleted on our advice.
        if read_table(path.parent / "examples.parquet", ids=()) is None:
            raise InputError(f"{error} Name another folder.") from None
        raise InputError(
            f"{error} Delete that file alone, and run the sweep's command again: "
            "it writes the file anew, and keeps the answers."
        ) from None
    return Run(path.parent, record)
