"""The Parquet files of a run folder."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from mrcjax.data.examples import Example
from mrcjax.files.paths import replacing
from mrcjax.settings.identity import digest
from mrcjax.store.metrics import Metric

#: The columns of every run's `answers/`. New ones go at the end.
ANSWERS = pa.schema(
    [
        ("condition", pa.string()),
        ("id", pa.string()),
        ("answer", pa.string()),
        ("score", pa.float64()),
        ("em", pa.float64()),
        ("f1", pa.float64()),
        ("gold_logprob", pa.float64()),
        ("probability", pa.float64()),
        ("span_answer", pa.string()),
        ("span_score", pa.float64()),
        ("span_em", pa.float64()),
        ("span_f1", pa.float64()),
        ("no_answer_score", pa.float64()),
        ("attention", pa.float64()),
        ("truncated", pa.bool_()),
        ("logit_difference", pa.float64()),
    ]
)
#: The files in `screen/` hold every pair of a block. `estimator.ratings` explains their columns.
RATINGS = pa.schema(
    {"condition": "string", "id": "string"}
    | dict.fromkeys(("prediction", "doubt", "risk"), "float")
)
_EXAMPLE_COLUMNS = {
    "id": pa.string(),
    "passage_id": pa.string(),
    "question": pa.string(),
    "passage": pa.string(),
    "answers": pa.list_(pa.string()),
}
#: These are stored only where some example has them.
_RIVAL_COLUMNS = {
    "choices": pa.list_(pa.string()),
    "foil": pa.string(),
    "counterfactual_question": pa.string(),
    "counterfactual_passage": pa.string(),
    "counterfactual_answer": pa.string(),
}
_ROWS_AT_ONCE = 2048


def answers_schema(metrics: Iterable[Metric]) -> pa.Schema:
    """Gives the usual columns of `answers/`, then one for each metric that is not among them."""
    own = [(each.name, pa.float64()) for each in metrics if each.name not in ANSWERS.names]
    return pa.schema([*ANSWERS, *own])


def write_table(path: epath.Path, parts: Iterable[pa.Table], notes: dict[str, Any]) -> None:
    """Writes with checksums, so that damage is noticed. `notes` go into the file's metadata."""
    first = next(rest := iter(parts))
    schema = first.schema.with_metadata({"mrcjax": json.dumps(notes)})
    with (
        replacing(path) as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for part in itertools.chain([first], rest):
            writer.write_table(part)


def read_table(
    path: epath.Path, columns: Sequence[str] | None = None, ids: Collection[str] | None = None
) -> pa.Table | None:
    """Reads all rows, or those with one of `ids`. A missing or damaged file gives `None`."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, IsADirectoryError):
        return None
    wanted = None if ids is None else pa.array(ids, pa.string())
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        parts = (file.read_row_group(at, columns, False) for at in range(file.num_row_groups))
        table = pa.concat_tables(
            each if wanted is None else each.filter(pc.is_in(each["id"], wanted)) for each in parts
        )
        notes_of(table)
    except (OSError, ValueError, KeyError, pa.ArrowException):
        return None
    return table


def notes_of(table: pa.Table) -> dict[str, Any]:
    return json.loads((table.schema.metadata or {})[b"mrcjax"])


def examples_digest(identity: Mapping[str, Any], examples: Sequence[Example]) -> str:
    """It covers the data's other fields, which change no answer and so may be corrected later."""
    return digest([identity, [repr(each.scalar_fields) for each in examples]])


def example_tables(examples: Sequence[Example]) -> Iterator[pa.Table]:
    """Gives a few thousand rows at a time, so that the text is never held twice."""
    columns = dict(_EXAMPLE_COLUMNS)
    for name, kind in _RIVAL_COLUMNS.items():
        if any(getattr(example, name) for example in examples):
            columns[name] = kind
    fields: dict[str, pa.Array] = {}
    for field in dict.fromkeys(field for example in examples for field in example.scalar_fields):
        name = field
        while name in columns or name in fields:
            name = f"data_{name}"
        fields[name] = _field_column([example.scalar_fields.get(field) for example in examples])
    for at in range(0, len(examples), _ROWS_AT_ONCE):
        part = slice(at, at + _ROWS_AT_ONCE)
        own = {
            name: pa.array([_cell(example, name) for example in examples[part]], kind)
            for name, kind in columns.items()
        }
        yield pa.table(own | {name: column[part] for name, column in fields.items()})


def _cell(example: Example, column: str) -> Any:
    """An answer such as "B" is stored as the text of the choice that it means."""
    return example.meant_answers if column == "answers" else getattr(example, column)


def _field_column(values: list[Any]) -> pa.Array:
    """Numbers stay numbers, unless the field mixes them with something else."""
    try:
        if not any(isinstance(value, dict | list | tuple) for value in values):
            return pa.array(values)
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if value is None else str(value) for value in values], pa.string())
