"""A model, data and conditions → a run folder with its results."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from etils import epath

from mrcjax import devices
from mrcjax.analysis import results
from mrcjax.data.load import load_data
from mrcjax.engine.evaluation import score_baseline
from mrcjax.engine.functions import fingerprint_masks, warn_of_empty_masks
from mrcjax.engine.pool import Task
from mrcjax.files import PathLike
from mrcjax.filling.filler import fill_folder
from mrcjax.filling.scheduler import Request
from mrcjax.identity import flatten
from mrcjax.jobs.folders import job_folder
from mrcjax.models.loading import as_model
from mrcjax.models.model import Model
from mrcjax.pages.report.summary import write_summary
from mrcjax.progress import Progress, silent
from mrcjax.prompts.windows import Windowing
from mrcjax.provenance import describe_software
from mrcjax.settings import Decoding, Effort, check_sample
from mrcjax.store.header import DataFacts, Header, Labels, ModelFacts
from mrcjax.store.run import open_run
from mrcjax.zones.sweeps import list_conditions

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """A finished run. Wherever a run folder is asked for, this will do."""

    folder: epath.Path
    #: One row per condition, as in `results.csv`.
    results: pd.DataFrame

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Sweep({str(self.folder)!r}, {len(self.results)} conditions)"

    def answers(self) -> pd.DataFrame:
        """One row per decoded condition and example."""
        return open_run(self.folder).answers()


def run_sweep(
    model: Model | PathLike,
    data: Any,
    sweep: Any = "layers",
    *,
    layers: Iterable[int] | None = None,
    heads: Iterable[int] | None = None,
    zones: Sequence[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    budget: float = 1.0,
    out: PathLike | None = None,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    labels: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Sweep:
    """Decodes the data under every condition, and says what each costs.

    `sweep` names sweeps (`"zones,topk"`), or lists conditions: zones' names, entries as in a
    conditions file, functions from a window to a mask, or `{"name": ..., "mask": function}`.
    A `budget` below 1 decodes about that share of the work, and estimates the rest. `labels`
    (`model`, `dataset`, `mask`, `seed`) say which runs a report pools as seeds of one setting.

    >>> run_sweep(model, data, "grid", limit=200).results.nsmallest(5, "f1_delta")
    """
    check_sample(limit, seed, budget)
    task = Task.of(as_model(model), load_data(data), windows, decoding)
    conditions = list_conditions(sweep, task.model.anatomy, layers, heads, zones)
    examples = task.data.sample(limit, seed)
    masks = fingerprint_masks(conditions, task.model, task.windowing, examples)
    warn_of_empty_masks(conditions, task.model, task.windowing, examples)
    header = _describe(task, seed, labels)
    asked = {"limit": limit, "budget": budget}
    job = [header.identity, [each.to_json() for each in conditions], masks, asked]
    title = sweep if isinstance(sweep, str) else "conditions"
    folder = job_folder(out, [task.model.name, task.data.name, title], job)
    config = {**header.config, **asked, "out": str(folder), "effort": vars(effort)}
    header = dataclasses.replace(header, config=config)
    _log.info(
        "%d conditions × %d questions (language %s, metric %s), in %s.",
        len(conditions),
        len(examples),
        task.data.language,
        task.metric.name,
        folder,
    )
    request = Request(task, conditions, limit, seed, budget, effort, header)
    run = fill_folder(request, folder, progress)
    table = write_summary(run) if devices.is_first_host() else None
    devices.wait_for_hosts("summarized")
    return Sweep(folder, results(folder) if table is None else table)


def evaluate(
    model: Model | PathLike,
    data: Any,
    *,
    limit: int | None = None,
    seed: int = 0,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> dict[str, Any]:
    """The model's `em` and `f1` in percent, on `n` examples."""
    check_sample(limit, seed)
    task = Task.of(as_model(model), load_data(data), windows, decoding)
    return score_baseline(task, task.data.sample(limit, seed), effort, progress)


def _describe(task: Task, seed: int, labels: Mapping[str, Any] | None) -> Header:
    model, data, trained = task.model, task.data, task.model.network.trained_mask
    mask, anatomy = trained.to_json() if trained.parts else None, model.anatomy
    shared = {"seed": seed, "precision": model.network.precision, "language": data.language}
    return Header(
        identity=flatten(
            model=model.fingerprint,
            trained_mask=mask,
            data=data.fingerprint,
            **shared,
            windows=task.windowing,
            decoding=task.decoding,
        ),
        config={
            "model": model.name,
            "data": data.name,
            **shared,
            "windows": vars(task.windowing),
            "decoding": vars(task.decoding),
        },
        model=ModelFacts(
            model.name, model.family, anatomy.layers, anatomy.heads, mask, model.training
        ),
        data=DataFacts(data.name, data.language, len(data), task.metric.name, len(data.skipped)),
        labels=Labels(model.name, data.name, trained.name if mask else "none").updated(
            labels or {}
        ),
        **describe_software(),
    )
