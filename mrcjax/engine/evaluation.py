"""Decoding a dataset with nothing hidden, and with no run folder."""

import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mrcjax import devices
from mrcjax.data.examples import Example
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.progress import Meter, Progress
from mrcjax.settings import Effort
from mrcjax.zones.conditions import BASELINE

_EXAMPLES_AT_ONCE = 512
_KEPT = ["id", "answer", "span_f1", "span_score", "no_answer_score"]


def score_baseline(
    task: Task,
    examples: Sequence[Example],
    effort: Effort,
    progress: Progress,
    kept: list[dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """EM and F1 in percent. Hosts share the work, and all get the result.

    `kept`, if given, is filled with each example's row.
    """
    own = examples[jax.process_index() :: jax.process_count()]
    meter = Meter("Evaluating", len(own), progress)
    # Examples, EM and F1 summed, for answerable and for unanswerable questions.
    sums, given = np.zeros((2, 3)), list[dict[str, Any]]()
    with DevicePool(task, [BASELINE], effort) as pool:
        for at in range(0, len(own), _EXAMPLES_AT_ONCE):
            block = own[at : at + _EXAMPLES_AT_ONCE]
            wanted = np.ones((len(block), 1), bool)
            rows = pool.rows(task.windows(block), wanted, meter.part(len(block)))
            figures = np.column_stack([wanted, rows["em"], rows["f1"]])
            np.add.at(sums, [int(not example.answers) for example in block], figures)
            given += rows.select(_KEPT).to_pylist()
    if kept is not None:
        for text in devices.gather_texts(json.dumps(given)):
            kept += json.loads(text)
    sums = devices.gather_from_hosts(sums).sum(0)
    result = _means(*sums.sum(0))
    if task.data.is_cloze:
        result["accuracy"] = result["em"]
    if task.data.has_unanswerable:
        groups = zip(("answerable", "unanswerable"), sums, strict=True)
        result |= {name: _means(*group) for name, group in groups if group[0]}
    return result


def _means(count: float, em: float, f1: float) -> dict[str, Any]:
    return {"em": float(100 * em / count), "f1": float(100 * f1 / count), "n": int(count)}
