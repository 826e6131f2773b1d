"""Tests a run's largest effects exactly, on passages that it has not seen."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

from mrcjax import devices
from mrcjax.analysis.confirmation import joint_tests, largest_effects, verdicts, with_controls
from mrcjax.data.examples import Dataset
from mrcjax.data.language import guess_language
from mrcjax.data.load import load_data
from mrcjax.engine.task import with_spans
from mrcjax.errors import InputError
from mrcjax.files import PathLike, write_whole
from mrcjax.identity import section_of
from mrcjax.jobs.folders import job_folder
from mrcjax.jobs.sweeping import Sweep, run_sweep
from mrcjax.models.loading import ModelSource, load_model
from mrcjax.models.model import Model
from mrcjax.outputs import check_file
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.progress import Progress, silent
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.template import Template
from mrcjax.settings import Confirming, Decoding, Effort, MetricName
from mrcjax.store.run import Run, open_run
from mrcjax.values import Positive, Seed, checks_arguments
from mrcjax.zones.conditions import Condition
from mrcjax.zones.parsing import stored_condition

_VERDICTS = "verdicts.csv"
#: Ends the name of a confirmation's data.
_UNSEEN = ", unseen passages"


@dataclasses.dataclass(frozen=True, eq=False)
class Confirmed:
    #: One row per test, as in `verdicts.csv`.
    verdicts: pd.DataFrame
    #: The run on the unseen passages.
    sweep: Sweep


@checks_arguments
def confirm(
    run: PathLike,
    *,
    top: Positive[int] = Confirming.top,
    metric: MetricName = Confirming.metric,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    model: ModelSource | None = None,
    data: Any = None,
    out: PathLike | None = None,
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> Confirmed:
    """Decodes the `top` conditions that change `metric` most, on passages that `run` has not seen.

    They are tested each alone, together, and with their zones treated everywhere else, beside
    random controls. Unless given, `model` and `data` are read from where the run got them.

    >>> confirm("runs/grid", limit=500).verdicts.query("held")
    """
    first = open_run(run)
    if first.header.data.name.endswith(_UNSEEN):
        raise InputError(f"{first.folder} is itself a confirmation. Give the run that it tests.")
    effects = largest_effects(first, metric, top)
    unseen, same = _unseen(first, data), _same_model(first, model)
    anatomy = with_spans(same.anatomy, unseen)
    tests = [*effects, *joint_tests(effects, anatomy)]
    conditions = with_controls(tests, anatomy)
    job = first.header.identity, unseen.fingerprint, seed, [each.to_json() for each in conditions]
    folder = job_folder(out, [first.folder.resolve().name, "confirm"], job)
    _check_folder(folder, conditions)
    sweep = run_sweep(
        same,
        unseen,
        conditions,
        limit=limit,
        seed=seed,
        out=folder,
        windows=section_of(first.header.identity, "windows", Windowing),
        decoding=section_of(first.header.identity, "decoding", Decoding),
        effort=effort,
        progress=progress,
    )
    table = verdicts(tests, open_run(folder), metric)
    if devices.is_first_host():
        write_whole(folder / _VERDICTS, to_csv(table))
    return Confirmed(table, sweep)


def _check_folder(folder: epath.Path, conditions: Sequence[Condition]) -> None:
    """A folder's conditions are corrected together, so it holds one set of tests."""
    check_file(folder / _VERDICTS, "confirm", b"condition,test,metric,")
    if not (folder / "run.json").exists():
        return
    stored = open_run(folder).conditions[1:]
    if [each.to_json() for each in stored] != [each.to_json() for each in conditions]:
        raise InputError(
            f"{folder} holds other tests, as from another --top or --metric. Choose another --out."
        )


def _unseen(run: Run, data: Any) -> Dataset:
    facts = run.header.data
    source = (facts.source or facts.name) if data is None else data
    try:
        dataset = load_data(source, columns=facts.columns, language=facts.language)
    except InputError as error:
        advice = "Give the run's data with --data. " * (data is None)
        raise InputError(f"{advice}{error}") from None
    seen = run.examples(["passage_id", "passage", "answers"])
    if dataset.fingerprint != run.header.identity["data"]:
        _check_alike(dataset, seen, run)
    known = set(seen.passage_id)
    if not (examples := tuple(each for each in dataset.examples if each.passage_id not in known)):
        raise InputError(
            f"{run.folder} has seen every passage of {dataset.name}. Give others with --data."
        )
    return Dataset(dataset.name + _UNSEEN, examples, dataset.language)


def _check_alike(other: Dataset, seen: pd.DataFrame, run: Run) -> None:
    """Other data is scored as the run's was, which must suit it."""
    passages = [each.passage for each in other.examples], list(seen.passage)
    theirs, ours = map(guess_language, passages)
    if theirs != ours:
        difference = "is in another script"
    elif other.has_unanswerable and not (
        run.header.identity.get("decoding.no_answer") or seen.answers.map(len).eq(0).any()
    ):
        difference = "has unanswerable questions"
    else:
        return
    raise InputError(f"{other.name} {difference}, so it cannot be scored as {run.folder} was.")


def _same_model(run: Run, source: ModelSource | None) -> Model:
    """With the run's trained mask and template."""
    header, identity = run.header, run.header.identity
    model = source or header.model.name
    try:
        if not isinstance(model, Model):
            model = load_model(model, precision=header.precision)
    except InputError as error:
        advice = "" if source else "Give the run's model with --model. "
        raise InputError(f"{advice}{error}") from None
    model = model.without_mask()
    if header.model.trained_mask:
        model = model.adding_mask(stored_condition(header.model.trained_mask))
    if (model.fingerprint, model.network.precision) != (identity["model"], header.precision):
        raise InputError(
            f"{model.name} is not the model that {run.folder} was made with: {header.model.name}, "
            f"in {header.precision}. Its weights, tokenizer, precision or segment_ids differ."
        )
    if header.model.prompt is None:
        return model
    return dataclasses.replace(model, template=Template(header.model.prompt, "chat" in identity))
