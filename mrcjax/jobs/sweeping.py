"""A model, data and conditions → a run folder with its results."""

import dataclasses
import functools
import logging
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import pandas as pd
import pyarrow as pa
from etils import epath

from mrcjax.analysis import results
from mrcjax.analysis.abstention import abstention_scores
from mrcjax.analysis.results import condition_table
from mrcjax.data.drawn_counterfactuals import Kind
from mrcjax.data.load import load_data
from mrcjax.data.predictions import check_replaceable, write_predictions
from mrcjax.engine.evaluation import baseline_rows, baseline_scores
from mrcjax.engine.functions import fingerprint_masks, warn_of_empty_masks
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files.paths import PathLike, as_path, is_remote
from mrcjax.filling.filler import fill_folder
from mrcjax.filling.forecast import Forecast, forecast
from mrcjax.filling.scheduler import Request
from mrcjax.jobs.assumptions import check_pairs, check_spans, state_assumptions
from mrcjax.jobs.sweep_folders import begun_sweep, check_growth, in_default_folder
from mrcjax.models.loading import ModelSource, as_model
from mrcjax.pages.report.page import write_summary
from mrcjax.prompts.given import PromptSource
from mrcjax.runtime import devices
from mrcjax.runtime.progress import Progress, silent
from mrcjax.runtime.provenance import describe_software
from mrcjax.settings.sections import Decoding, Effort, Windowing
from mrcjax.settings.values import Budget, Positive, Seed, checks_arguments
from mrcjax.store.header import DataFacts, Header, Labels, ModelFacts
from mrcjax.store.metrics import Target
from mrcjax.store.notes import baseline_notes
from mrcjax.store.run import Run, open_run
from mrcjax.store.writer import has_same_schedule
from mrcjax.zones.conditions import Condition
from mrcjax.zones.sweeps import list_conditions

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """A finished run. Wherever a run folder is asked for, this will do."""

    folder: epath.Path
    #: One row per condition, as in `results.csv`.
    results: pd.DataFrame
    #: Only after a dry run, whose `results` just describe the conditions.
    forecast: Forecast | None = None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Sweep({str(self.folder)!r}, {len(self.results)} conditions)"

    def answers(self, examples: bool = False) -> pd.DataFrame:
        """One row per decoded condition and example; with `examples`, also its texts and fields."""
        return open_run(self.folder).answers(examples)


@checks_arguments
def run_sweep(
    model: ModelSource,
    data: Any,
    sweep: Any = "layers",
    *,
    layers: Iterable[int] | int | str | None = None,
    heads: Iterable[int] | int | str | None = None,
    zones: Sequence[str] | str | None = None,
    window: Positive[int] | None = None,
    op: Sequence[str] | str | None = None,
    factor: Sequence[float] | float | None = None,
    controls: bool = False,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    budget: Budget = 1.0,
    dry_run: bool = False,
    out: PathLike | None = None,
    prompt: PromptSource | None = None,
    system: str | None = None,
    target: Target | None = None,
    counterfactual: Kind | None = None,
    reverse: bool = False,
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
    (`model`, `dataset`, `mask`, `seed`) say which runs a report pools as seeds of one group.
    `prompt` is a language model's template: a file, its text, a list of messages, or `"chat"`,
    which may have a `system` message. The `target` is the answer that is followed: `"gold"`, or
    the model's `"own"`, as in data without answers. The `op` `"patch"` takes its values from the
    data's counterfactuals, or from drawn ones: `counterfactual` is `"question"` or `"answer"`.
    With `reverse` the two sides trade places. A `dry_run` writes nothing, and gives a `forecast`
    of the `seconds` that it would take here.

    >>> run_sweep(model, data, "grid", limit=200).results.nsmallest(5, "f1_delta")
    """
    settle = functools.partial(
        Task.of,
        as_model(model),
        load_data(data),
        windows,
        decoding,
        seed,
        prompt,
        system=system,
        target=target,
        counterfactual=counterfactual,
        reverse=reverse,
    )
    begun = begun_sweep(out)
    task = begun.task(settle) if begun else settle()
    choices: Any = {"window": window, "op": op, "factor": factor, "controls": controls}
    conditions = list_conditions(sweep, task.anatomy, layers, heads, zones, **choices)
    if out is None:
        title = sweep if isinstance(sweep, str) else "conditions"
        masks = fingerprint_masks(conditions, task, task.data.sample(limit, seed))
        asked = {"limit": limit, "budget": budget}
        job: list[Any] = [[each.to_json() for each in conditions], masks, asked]
        if spans := _span_fingerprints(task, conditions):
            job.append(spans)
        task, folder = in_default_folder(task, [task.model.name, task.data.name, title], job)
    else:
        check_growth(task, folder := as_path(out))
    if begun:
        begun.announce(task)
    return sweep_task(
        task,
        conditions,
        folder,
        limit=limit,
        budget=budget,
        dry_run=dry_run,
        effort=effort,
        labels=labels,
        progress=progress,
    )


def sweep_task(
    task: Task,
    conditions: Sequence[Condition],
    folder: epath.Path,
    *,
    limit: int | None,
    budget: float = 1.0,
    dry_run: bool = False,
    effort: Effort,
    labels: Mapping[str, Any] | None = None,
    progress: Progress,
) -> Sweep:
    """Runs a sweep whose task and folder are settled. The conditions begin with the baseline."""
    examples = task.data.sample(limit, task.seed)
    warn_of_empty_masks(conditions, task, examples)
    header = _describe(task, conditions)
    asked = {"limit": limit, "budget": budget, "out": str(folder), "effort": vars(effort)}
    config = {**header.config, **asked}
    header = dataclasses.replace(header, config=config)

    _log.info(
        "%d conditions × %d questions (language %s, metric %s), in %s.",
        len(conditions),
        len(examples),
        task.data.language,
        task.scorer.name,
        folder,
    )
    state_assumptions(task, examples)
    check_spans(task, conditions, examples)
    check_pairs(task, conditions, examples)
    request = Request(task, conditions, limit, budget, effort, header, labels or {})
    if dry_run:
        return Sweep(folder, condition_table(conditions), forecast(request, folder))
    run = fill_folder(request, folder, progress)
    table = _summarize(run) if devices.is_first_host() else None
    devices.wait_for_hosts("summarized")
    return Sweep(folder, results(run) if table is None else table)


def _summarize(run: Run) -> pd.DataFrame | None:
    """Sums up the folder. The results are returned if they are the run's, and no larger one's."""
    while True:
        seen = open_run(run.folder)
        answers = set(seen.list_answers())
        table = write_summary(seen)
        # If another process has finished meanwhile, its summary may just have been replaced.
        now = open_run(run.folder)
        if not now.pieces.keys() <= set(now.list_answers()) or now.pieces.keys() <= answers:
            return table if has_same_schedule(seen.header, run.header) else None


@checks_arguments
def evaluate(
    model: ModelSource,
    data: Any,
    *,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    save_predictions: PathLike | None = None,
    prompt: PromptSource | None = None,
    system: str | None = None,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> dict[str, Any]:
    """The model's `em` and `f1` in percent, or its `accuracy` with choices, on `n` examples.

    Where "no answer" competes, also `abstained`, and a span model's `best_f1` and `best_threshold`.
    The file `save_predictions` gets each id's answer, as the datasets' official scripts read them.
    """
    path = None if save_predictions is None else as_path(save_predictions)
    if path:
        check_replaceable(path)
    task = Task.of(as_model(model), load_data(data), windows, decoding, seed, prompt, system=system)
    if not (task.data.has_answers or path):
        raise InputError(
            f"{task.data.name} has no answers to score against. --save-predictions keeps the "
            "model's, and a sweep says how often they survive."
        )
    state_assumptions(task, examples := task.data.sample(limit, seed))
    found = baseline_rows(task, examples, effort, progress)
    scores, rows = baseline_scores(task, examples, found), pd.DataFrame(found).set_index("id")
    for note in baseline_notes(pa.Table.from_pylist(found), task.decoding):
        _log.warning("%s", note)
    if path and devices.is_first_host():
        write_predictions(path, rows["answer"].to_dict())
    if not task.data.has_answers:
        return {"n": len(examples)}
    if task.decoding.no_answer:
        scores |= abstention_scores(
            rows, [task.scorer.of(each)("", each.answers)[1] for each in examples]
        )
    return scores


def _describe(task: Task, conditions: Sequence[Condition]) -> Header:
    model, data, trained = task.model, task.data, task.model.network.trained_mask
    mask, anatomy = trained.to_json() if trained.parts else None, model.anatomy
    shared = {"seed": task.seed, "precision": model.network.precision, "language": data.language}
    shared |= task.prompt.identity(data)
    if task.counterfactual:
        shared |= {"counterfactual": task.counterfactual, "reverse": task.reverse}
    return Header(
        identity=task.identity,
        config={
            "model": model.name,
            "data": data.name,
            **shared,
            "windows": vars(task.windowing),
            "decoding": vars(task.decoding),
        },
        model=ModelFacts(
            name=model.name,
            family=model.family,
            layers=anatomy.layers,
            heads=anatomy.heads,
            trained_mask=mask,
            training=model.training,
            prompt=cast(str | None, shared.get("prompt")),
        ),
        data=DataFacts(
            name=data.name,
            language=data.language,
            examples=len(data),
            metric=task.scorer.name,
            skipped=len(data.skipped),
            source=_from_anywhere(data.source),
            columns=data.columns,
        ),
        labels=Labels(model.name, data.name, trained.name if mask else "none"),
        readout=task.facts,
        spans=_span_fingerprints(task, conditions),
        is_precision_chosen=model.is_precision_chosen,
        **describe_software(),
    )


def _span_fingerprints(task: Task, conditions: Sequence[Condition]) -> dict[str, str]:
    return {name: task.data.span_fingerprint(name) for each in conditions for name in each.spans}


def _from_anywhere(source: str | None) -> str | None:
    """`confirm` reads the data again, and may be run in another directory."""
    if source is None or is_remote(source) or not as_path(source).exists():
        return source
    return str(pathlib.Path(as_path(source)).absolute())
