"""Tests a run's largest effects exactly, on clusters that it has not seen."""

import csv
import dataclasses
import functools
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import pandas as pd
from etils import epath

from mrcjax.analysis.confirmation import joint_tests, largest_effects, verdicts, with_controls
from mrcjax.analysis.head_curve import best_heads, curve_frame
from mrcjax.data.examples import Dataset
from mrcjax.engine.task import Task
from mrcjax.errors import InputError, check_choice
from mrcjax.files.outputs import check_file
from mrcjax.files.paths import PathLike, as_path, write_whole
from mrcjax.jobs.folders import job_folder
from mrcjax.jobs.sweep_folders import begun_sweep, check_growth
from mrcjax.jobs.sweeping import Sweep, sweep_task
from mrcjax.jobs.unseen import is_runs_data, read_data, unseen_part
from mrcjax.migrations.old_confirmations import (
    check_unseen_questions,
    corrected_decoding,
    old_confirmation,
)
from mrcjax.models.arithmetic import PRECISIONS, default_precision
from mrcjax.models.loading import ModelSource, load_model
from mrcjax.models.model import Model
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.runtime import devices
from mrcjax.runtime.progress import Progress, silent
from mrcjax.settings.identity import section_of
from mrcjax.settings.sections import Confirming, Decoding, Effort, Windowing
from mrcjax.settings.values import MaybeBlank, Positive, Seed, checks_arguments
from mrcjax.store.run import Run, open_run
from mrcjax.zones.conditions import Condition
from mrcjax.zones.parsing import stored_condition
from mrcjax.zones.sweeps import list_conditions

_VERDICTS, _CURVE = "verdicts.csv", "curve.csv"


@dataclasses.dataclass(frozen=True, eq=False)
class Confirmed:
    #: One row per test, as in `verdicts.csv`.
    verdicts: pd.DataFrame
    #: The run on the unseen clusters.
    sweep: Sweep
    #: One row per point, as in `curve.csv`, if a curve was asked for.
    curve: pd.DataFrame | None = None


@checks_arguments
def confirm(
    run: PathLike,
    *,
    top: Positive[int] = Confirming.top,
    metric: str | None = Confirming.metric,
    curve: Sequence[Positive[int]] | None = Confirming.curve,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    model: ModelSource | None = None,
    precision: str | None = None,
    segment_ids: bool | None = None,
    data: Any = None,
    columns: MaybeBlank | Mapping[str, str | int] | None = None,
    out: PathLike | None = None,
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> Confirmed:
    """Decodes the `top` conditions that change `metric` most, on clusters that `run` has not seen.

    They are tested each alone, together, and with their zones treated everywhere else, beside
    random controls. `metric` is by default the run's finest: its logit difference, or else its
    log-probability. For each k of `curve`, the k heads that cost most are also tested together,
    beside as many random ones. Unless given, `model` and `data` are read from where the run got
    them. `precision` may be finer than the run's. `segment_ids` is as for `load_model`, and
    `columns` as for `load_data`.

    >>> confirm("runs/grid", limit=500).verdicts.query("held")
    >>> confirm("runs/grid", curve=[1, 2, 4, 8], limit=500).curve
    """
    first = open_run(run)
    if first.header.data.is_unseen:
        raise InputError(f"{first.folder} is itself a confirmation. Give the run that it tests.")
    metric = metric or first.header.readout.finest.name
    followed = first.header.readout.metric(metric)
    effects = largest_effects(first, followed, top)
    points = [] if curve is None else best_heads(first, followed, curve)
    precisions = _precisions(first, precision, model)
    dataset = read_data(first, data, columns)
    same = _same_model(first, model, precisions[0], segment_ids)
    task = _unseen_task(first, same, dataset, seed, is_given=data is not None)
    if followed not in task.facts.metrics:
        raise InputError(
            f"The unseen questions of {dataset.name} have no {followed.label}, which takes choices "
            "or a foil. Choose another --metric."
        )
    tests = [*effects, *joint_tests(effects, task.anatomy)]
    conditions = with_controls([*tests, *points], task.anatomy)
    if out is None:
        folder = _default_folder(first, task, conditions, metric, precisions)
    else:
        folder = as_path(out)
    check_file(folder / _VERDICTS, "confirm", b"condition,test,metric,")
    if points:
        check_file(folder / _CURVE, "confirm", b"condition,k,added,")
    if begun := begun_sweep(folder):
        _check_folder(open_run(folder), task, conditions, metric)
        if begun.precision in precisions[1:]:
            # It is loaded anew, since weights that were rounded cannot be made finer.
            same = _same_model(first, model, begun.precision, segment_ids)
            task = dataclasses.replace(task, model=same)
    check_growth(task, folder)
    every = list_conditions(conditions, task.anatomy)
    sweep = sweep_task(task, every, folder, limit=limit, effort=effort, progress=progress)
    fresh = open_run(folder)
    table = verdicts(tests, fresh, followed)
    measured = curve_frame(fresh) if points else None
    if devices.is_first_host():
        write_whole(folder / _VERDICTS, to_csv(table))
        if measured is not None:
            write_whole(folder / _CURVE, to_csv(measured))
    return Confirmed(table, sweep, measured)


def _unseen_task(run: Run, model: Model, data: Dataset, seed: int, is_given: bool) -> Task:
    """Gives the run's task on the part of `data` that it has not seen."""
    identity = run.header.identity
    windows = section_of(identity, "windows", Windowing)
    decoding = section_of(identity, "decoding", Decoding)
    begun = run.header.readout
    settle = functools.partial(
        Task.of,
        model,
        windowing=windows,
        counterfactual=None if begun.counterfactual == "data" else begun.counterfactual,
        reverse=begun.reverse,
        begun=begun,
    )
    as_the_run = functools.partial(settle, decoding=decoding, seed=run.header.seed or 0)
    is_own = is_runs_data(run, data, as_the_run)
    if not (is_own or is_given):
        raise InputError(
            f"{data.source} does not hold the questions that {run.folder} was made with. "
            "Give the run's data with --data, or other questions that are to be used."
        )
    unseen = unseen_part(run, data, is_own)
    return settle(unseen, decoding=corrected_decoding(run, decoding, unseen), seed=seed)


def _precisions(run: Run, chosen: str | None, model: ModelSource | None) -> list[str]:
    """Gives the precision of a new folder, and then the others in which a begun one may go on."""
    if chosen is None and isinstance(model, Model) and model.is_precision_chosen:
        chosen = model.network.precision
    own = _precision_of(run)
    allowed = PRECISIONS[: PRECISIONS.index(own) + 1]
    if chosen is not None:
        check_choice("precision", chosen, PRECISIONS)
        if chosen not in allowed:
            raise InputError(
                f"{run.folder} was made in {own}, and {chosen} is coarser. "
                f"Choose the precision {' or '.join(allowed)}."
            )
        return [chosen]
    # One pass would drown the small effects that are to be tested.
    usual = default_precision() if own == "bfloat16" and jax.default_backend() != "cpu" else own
    return list(dict.fromkeys([usual, *allowed]))


def _precision_of(run: Run) -> str:
    own = run.header.precision or "float32"
    check_choice(f"precision in {run.folder}", own, PRECISIONS)
    return own


def _default_folder(
    run: Run, task: Task, conditions: Sequence[Condition], metric: str, precisions: Sequence[str]
) -> epath.Path:
    """Finds the folder in which these tests were begun, or names one for the first precision."""
    words = run.folder.resolve().name, "confirm"
    tests = [each.to_json() for each in conditions]
    spans = {name: task.data.span_fingerprint(name) for each in conditions for name in each.spans}
    # A model's fingerprint may depend on its precision, so the run's stands for it.
    identity = task.identity | {"model": run.header.identity["model"]}
    job = {"run": run.header.identity, "tests": tests, "spans": spans, "metric": metric}
    folders = [job_folder(None, words, [identity | {"precision": e}, job]) for e in precisions]
    older = old_confirmation(run, task, words, tests)
    if older and older.header.precision in precisions and _is_judged_by(older.folder, metric):
        folders.append(older.folder)
    return next((each for each in folders if (each / "run.json").exists()), folders[0])


def _check_folder(begun: Run, task: Task, conditions: Sequence[Condition], metric: str) -> None:
    """A folder's conditions are corrected together, so it holds one set of tests."""
    stored = [each.to_json() for each in begun.conditions if each.parts]
    if stored != [each.to_json() for each in conditions] or not _is_judged_by(begun.folder, metric):
        raise InputError(
            f"{begun.folder} holds other tests, as from another --top, --metric or --curve. "
            "Choose another --out."
        )
    check_unseen_questions(begun, task)


def _is_judged_by(folder: epath.Path, metric: str) -> bool:
    """A folder that has no verdicts yet may be judged by any metric."""
    path = folder / _VERDICTS
    rows = csv.DictReader(io.StringIO(path.read_text(), newline="")) if path.exists() else ()
    return all(row.get("metric") == metric for row in rows)


def _same_model(
    run: Run, source: ModelSource | None, precision: str, segment_ids: bool | None
) -> Model:
    """Gives the run's model at that precision, with its trained mask and its template."""
    header, identity = run.header, run.header.identity
    model = _load(run, source, precision, segment_ids).without_mask()
    if header.model.trained_mask:
        model = model.adding_mask(stored_condition(header.model.trained_mask))
    if model.fingerprint_at(_precision_of(run)) != identity["model"]:
        raise InputError(
            f"{model.name} is not the model that {run.folder} was made with: {header.model.name}. "
            "Its weights, tokenizer or segment_ids differ."
        )
    model = dataclasses.replace(model.at_precision(precision), is_precision_chosen=True)
    return model.with_stored_prompt(identity)


def _load(run: Run, source: ModelSource | None, precision: str, segment_ids: bool | None) -> Model:
    if not isinstance(source, Model):
        try:
            name = source or run.header.model.name
            return load_model(name, precision=precision, segment_ids=segment_ids)
        except InputError as error:
            advice = "" if source else "Give the run's model with --model. "
            raise InputError(f"{advice}{error}") from None
    if segment_ids is not None:
        raise InputError(f"{source.name} is loaded already. Give segment_ids to load_model.")
    if source.has_rounded_weights and precision != "bfloat16":
        raise InputError(
            f"The weights of {source.name} were rounded to bfloat16 as it was loaded. "
            f"Load it with precision={precision!r}, or give its name."
        )
    return source
