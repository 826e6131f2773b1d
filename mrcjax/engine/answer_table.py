"""Readings → rows of a run folder's `answers/`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float

from mrcjax.engine.base import Engine
from mrcjax.prompts.windows import Window
from mrcjax.readouts.readout import Columns, Readings
from mrcjax.store.parquet_files import answers_schema

_MAY_BE_EMPTY = ("attention", "logit_difference")


def answer_table(
    engine: Engine,
    windows: Sequence[Sequence[Window]],
    found: Float[np.ndarray, "window condition field+2"],
    wanted: Bool[np.ndarray, "example condition"],
    counted: Bool[np.ndarray, "example condition"],
) -> pa.Table:
    """Each reading is followed by `Watcher.shares`. A pair that is not counted gets nulls."""
    schema = answers_schema(engine.readout.metrics)
    parts, by_example = [], np.split(found, np.cumsum(list(map(len, windows)))[:-1])
    for own, each, chosen in zip(windows, by_example, wanted, strict=True):
        if chosen.any():
            weight, rows = each[:, chosen, -2:].sum(0).T
            share = np.where(rows > 0, weight / rows.clip(1), np.nan)
            parts.append(_columns(engine, own, each[..., :-2], chosen) | {"attention": share})
    if not parts:
        return schema.empty_table()
    example, condition = np.nonzero(wanted)
    columns = {
        **{field.name: pa.nulls(len(example), field.type) for field in schema},
        "condition": pa.array([each.name for each in engine.conditions]).take(condition),
        "id": pa.array([own[0].example.id for own in windows]).take(example),
        "probability": np.ones(len(example)),
    }
    for name in parts[0]:
        values = np.concatenate([part[name] for part in parts])
        is_null = ~counted[wanted] | (name in _MAY_BE_EMPTY and np.isnan(values))
        columns[name] = pa.array(values, schema.field(name).type, mask=is_null)
    return pa.table(columns, schema=schema)


def _columns(
    engine: Engine,
    windows: Sequence[Window],
    readings: Readings,
    chosen: Bool[np.ndarray, " condition"],
) -> Columns:
    """The condition `counterfactual` has read the source, so its answer is cut from that."""
    answers, source = engine.readout.answers, windows[0].source
    is_of_source, readings = engine.tables.is_counterfactual[chosen], readings[:, chosen]
    if not (source and is_of_source.any()):
        return answers(windows, readings)
    parts = [answers([source], readings[:, is_of_source])]
    if not is_of_source.all():
        parts.append(answers(windows, readings[:, ~is_of_source]))
    order = np.argsort(np.argsort(~is_of_source, kind="stable"))
    return {name: np.concatenate([each[name] for each in parts])[order] for name in parts[0]}
