"""A study's config → its jobs: each one model, trained once, with all its sweeps."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from mrcjax.config.fields import Config
from mrcjax.config.overrides import dotted, override
from mrcjax.config.sweep_choice import shaping
from mrcjax.data.examples import Dataset
from mrcjax.engine.task import Task
from mrcjax.errors import InputError, check_choice
from mrcjax.jobs.begun import Begun
from mrcjax.jobs.folders import folder_name
from mrcjax.models.loading import is_fine_tuned
from mrcjax.models.model import Model
from mrcjax.settings.sections import Windowing
from mrcjax.settings.values import parse_list
from mrcjax.study.entries import DatasetEntry, ModelEntry, dataset_entries, model_entries
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition
from mrcjax.zones.parsing import parse_condition
from mrcjax.zones.sweeps import list_conditions

#: Epochs, batch size and learning rate.
_PAPERS = {"squad": (3, 64, 3e-5), "cmrc": (3, 64, 3e-5), "bidaf-squad": (12, 60, 0.5)}
#: The config's sections and fields that decide what a training makes of its data.
_TRAINING = ("train", "windows", "bidaf", "columns", "precision", "segment_ids")
#: What is settled when a model is loaded, and so cannot differ between its runs.
_LOADING = ("precision", "segment_ids", "trained_mask")


@dataclasses.dataclass(frozen=True, eq=False)
class JobRun:
    """One run of a job: its model on one dataset."""

    dataset: DatasetEntry
    config: Config
    #: Sweeps' names, and conditions.
    sweeps: list[Any]
    #: Its folder, or else that of a run with which it is to be compared.
    begun: Begun | None = None

    def prompted(self, model: Model) -> Model:
        """A study's prompt serves whichever of its models take one."""
        if not model.takes_prompt:
            return model
        return model.with_prompt(self.config.prompt, self.config.system)

    def task(self, model: Model, data: Dataset) -> Task:
        config = self.config
        settle = functools.partial(
            Task.of,
            model,
            data,
            config.windows,
            config.decoding,
            config.seed,
            target=config.target,
            counterfactual=config.counterfactual,
            reverse=config.reverse,
        )
        return self.begun.task(settle) if self.begun else settle()

    def conditions(self, anatomy: Anatomy) -> list[Condition]:
        choice = self.config.sweep
        parts: list[Any] = []
        for each in self.sweeps:
            is_named = isinstance(each, str)
            parts += list_conditions(each, anatomy, **shaping(choice)) if is_named else [each]
        return list_conditions(parts, anatomy, controls=choice.controls)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    model: ModelEntry
    #: `None` where the checkpoint is used as it is, and then so is `seed`.
    trained_on: DatasetEntry | None
    mask: str
    seed: int | None
    #: For the training.
    config: Config
    runs: dict[str, JobRun] = dataclasses.field(default_factory=dict)

    @property
    def is_as_in_paper(self) -> bool:
        """A trial with a shorter or changed recipe is not to be set beside published figures."""
        recipe, source = self.config.train, self.trained_on
        if not (self.model.paper and source) or source.train_limit or recipe.steps:
            return False
        followed = recipe.epochs, recipe.batch_size, recipe.learning_rate
        is_whole = self.config.trained_mask and self.config.windows == Windowing()
        return is_whole and followed == _PAPERS.get(self.model.paper)

    def path(self, dataset: DatasetEntry) -> str:
        seed = "as-is" if self.seed is None else f"seed-{self.seed}"
        return f"{self.model.label}/{folder_name(dataset.name)}/{folder_name(self.mask)}/{seed}"

    def labels(self, dataset: DatasetEntry) -> dict[str, Any]:
        model = self.model
        name = model.name if model.label == folder_name(model.name) else model.label
        return {"model": name, "dataset": dataset.name, "mask": self.mask, "seed": self.seed}


def list_jobs(config: Config) -> list[Job]:
    """Lists the jobs that this machine is to do."""
    study = config.study
    if not (study.models and study.datasets):
        raise InputError("A study needs study.models and study.datasets: try --config FILE.")
    if config.sweep.name or config.sweep.conditions or config.train.mask:
        raise InputError(
            "A study takes study.sweeps and study.masks, not sweep.name or train.mask."
        )
    datasets, needs_training = dataset_entries(study.datasets), functools.cache(_needs_training)
    jobs: dict[str, Job] = {}
    for model in model_entries(study.models):
        for dataset, mask, seed in _combinations(config, model, datasets):
            # Datasets with one training set share the models that the first of them trains.
            source = next(each for each in datasets.values() if _same_training(each, dataset))
            trains = needs_training(model, source, mask != "none")
            job = _job(config, model, source if trains else None, mask, seed)
            first = jobs.setdefault(job.path(source), job)
            if (first.model.name, first.config) != (model.name, job.config):
                raise InputError(
                    f"Two different models share the label {model.label!r}. Give one its own."
                )
            run = JobRun(dataset, override(override(config, dataset.config), model.config), [])
            for field in _LOADING:
                if getattr(run.config, field) != getattr(job.config, field):
                    raise InputError(f"Set {field} for a model, not for the data {dataset.name!r}.")
            sweeps = first.runs.setdefault(dataset.name, run).sweeps
            wanted = parse_list(study.sweeps if model.sweeps is None else model.sweeps)
            sweeps += [each for each in wanted if each not in sweeps]
    return _share(_matching(list(jobs.values()), study.only), study.shard)


def _combinations(
    config: Config, model: ModelEntry, datasets: dict[str, DatasetEntry]
) -> Iterator[tuple[DatasetEntry, Any, int]]:
    names = list(datasets) if model.datasets is None else parse_list(model.datasets)
    for name in names:
        check_choice("dataset of the study:", name, datasets)
    masks = parse_list(config.study.masks if model.masks is None else model.masks)
    own = config if model.seeds is None else override(config, {"study.seeds": model.seeds})
    masks = ["none" if mask is None else mask for mask in masks]
    return itertools.product([datasets[name] for name in names], masks, own.study.seeds)


def _same_training(one: DatasetEntry, other: DatasetEntry) -> bool:
    def training(dataset: DatasetEntry) -> Any:
        fields = {k: value for k, value in dotted(dataset.config) if k.startswith(_TRAINING)}
        return dataset.train, dataset.train_limit, fields

    return one is other or (one.train is not None and training(one) == training(other))


def _needs_training(model: ModelEntry, dataset: DatasetEntry, is_masked: bool) -> bool:
    if (is_masked or model.train) and not dataset.train:
        raise InputError(
            f"{model.name} is to be trained, but {dataset.name!r} has no 'train' data."
        )
    if is_masked or model.train is not None:
        return is_masked or bool(model.train)
    return bool(dataset.train) and not is_fine_tuned(model.name)


def _job(
    config: Config, model: ModelEntry, source: DatasetEntry | None, mask: Any, seed: int
) -> Job:
    if source is None:
        return Job(model, None, "none", None, override(config, model.config))
    name = "none" if mask == "none" else parse_condition(mask).name
    own = override(override(config, source.config), model.config)
    return Job(model, source, name, seed, override(own, {"train.mask": mask, "seed": seed}))


def _matching(jobs: list[Job], only: str | None) -> list[Job]:
    """Values of one key are alternatives: `seed=0,seed=1`."""
    wanted: dict[str, set[str]] = {}
    for term in parse_list(only or ""):
        key, _, value = term.partition("=")
        check_choice("key of --only:", key, ("model", "dataset", "mask", "seed"))
        wanted.setdefault(key, set()).add(value)

    def matches(job: Job, dataset: DatasetEntry) -> bool:
        known = {key: {str(value)} for key, value in job.labels(dataset).items()}
        known["model"] |= {job.model.name, job.model.label}
        return all(values & known[key] for key, values in wanted.items())

    narrowed = (
        dataclasses.replace(
            job,
            runs={k: each for k, each in job.runs.items() if matches(job, each.dataset)},
        )
        for job in jobs
    )
    if not (kept := [job for job in narrowed if job.runs]):
        raise InputError(f"No job of the study matches --only {only}. --dry-run lists them.")
    return kept


def _share(jobs: Sequence[Job], shard: str | None) -> list[Job]:
    """Like jobs stand side by side, so dealing them out in turn evens the cost."""
    found = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
    if not found or int(found[1]) >= int(found[2]):
        raise InputError(f"--shard is I/N with I from 0 to N-1, such as 0/4; not {shard!r}.")
    return list(jobs[int(found[1]) :: int(found[2])])
