"""What was measured of each question's units, and the pieces of a folder that keep it."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
from etils import epath

from mrcjax.files.paths import find_paths, is_draft
from mrcjax.settings.identity import digest
from mrcjax.store.parquet_files import read_table, write_table

#: In nats. After a smaller fall, the answer keeps over three quarters of its probability.
LEAST_FALL = 0.25
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "answer": pa.string(),
        "followed": pa.string(),
        "is_truncated": pa.bool_(),
        "logprob": pa.float64(),
        "starts": pa.list_(pa.int64()),
        "ends": pa.list_(pa.int64()),
        "effects": pa.list_(pa.float64()),
        "deletions": pa.list_(pa.float64()),
        "together": pa.float64(),
        "without_passage": pa.float64(),
    }
)


@dataclasses.dataclass(frozen=True)
class Attributed:
    """One question. All figures but `logprob` are falls in it, and NaN where not measured."""

    id: str
    #: The model's own answer, or the logged one.
    answer: str
    #: The target, whose log-probability at the baseline is `logprob`.
    followed: str
    is_truncated: bool
    logprob: float
    #: For each unit: its characters, and the falls from hiding it and from deleting it.
    starts: Sequence[int]
    ends: Sequence[int]
    effects: Sequence[float]
    deletions: Sequence[float]
    #: From deleting the best units together, and from deleting them all.
    together: float
    without_passage: float

    @property
    def best(self) -> list[int]:
        """The units that were deleted, by what that cost, and then by their effect."""
        deleted = np.flatnonzero(~np.isnan(self.deletions)).tolist()
        return sorted(deleted, key=lambda at: (-self.deletions[at], -self.effects[at]))

    @property
    def rests_on(self) -> Literal["one", "several", "none", "unknown"]:
        """`several` can stand in for each other. An encoder cannot weigh every answer."""
        if not self.best:
            return "unknown"
        if self.deletions[self.best[0]] >= LEAST_FALL:
            return "one"
        return "several" if max(self.together, self.without_passage) >= LEAST_FALL else "none"

    @property
    def evidence(self) -> int | None:
        """The unit whose deletion costs most, unless the answer rests on none."""
        return self.best[0] if self.rests_on in ("one", "several") else None

    def characters(self, unit: int) -> tuple[int, int]:
        return self.starts[unit], self.ends[unit]


def piece_name(ids: Sequence[str]) -> str:
    return f"{digest(list(ids))}.parquet"


def write_piece(folder: epath.Path, found: Sequence[Attributed]) -> None:
    table = pa.Table.from_pylist(list(map(vars, found)), _SCHEMA)
    write_table(folder / "pieces" / piece_name([each.id for each in found]), [table], {})


def read_pieces(folder: epath.Path) -> dict[str, Attributed]:
    """Gives the finished questions by their ids. A damaged piece counts as not done."""
    tables = map(read_table, (e for e in find_paths(folder, "pieces/*") if not is_draft(e.name)))
    rows = (row for table in tables if table is not None for row in table.to_pylist())
    return {row["id"]: Attributed(**row) for row in rows}
