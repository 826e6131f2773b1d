"""How large a study's jobs are, found without training or decoding anything."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from mrcjax.config.fields import Config
from mrcjax.data.examples import Dataset, Example
from mrcjax.data.load import load_data
from mrcjax.engine.base import Engine
from mrcjax.engine.pool import choose_engine
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files.paths import as_path
from mrcjax.models.arithmetic import default_precision
from mrcjax.models.loading import describe_model, describe_start, sized_model
from mrcjax.models.model import Model
from mrcjax.prompts.windows import Window
from mrcjax.readouts.choices import ForcedChoices
from mrcjax.study.entries import DatasetEntry, ModelEntry
from mrcjax.study.jobs import Job, JobRun

_PROBES = 99


@dataclasses.dataclass(frozen=True)
class JobSize:
    job: Job
    #: With shapes in place of weights: as it is swept, and as it is trained.
    model: Model
    start: Model
    steps: int
    training_flops: float
    #: By dataset: how many conditions, their arithmetic, and the task.
    conditions: dict[str, int]
    sweep_flops: dict[str, float]
    tasks: dict[str, Task]


class Library:
    """Reads each dataset once for the whole study."""

    def __init__(self) -> None:
        self._load = functools.cache(load_data)

    def data(self, source: str, config: Config) -> Dataset:
        return self._load(source, columns=config.columns, language=config.language)


def measure(
    jobs: Sequence[Job], library: Library, platform: str | None = None, by_size: bool = True
) -> list[JobSize]:
    """This also checks every job's masks, sweeps and windows against its model and its data.

    Where a job names no precision, it gets those of that platform, or else of this machine.
    `by_size` lets an entry's `size` stand for what would have to be downloaded.
    """
    sizer = _Sizer(library, platform, by_size)
    return [sizer.measure(job) for job in jobs]


class _Sizer:
    def __init__(self, library: Library, platform: str | None, by_size: bool) -> None:
        self._library, self._platform, self._by_size = library, platform, by_size
        self._models: dict[str, Model] = {}
        self._tasks: dict[tuple[ModelEntry, str], Task] = {}
        self._counts: dict[str, tuple[float, int]] = {}

    def measure(self, job: Job) -> JobSize:
        mask = job.config.train.mask if job.trained_on else None
        model = self._model(job).adding_mask(mask)
        start, steps, training = model, 0, 0.0
        if job.trained_on:
            model.check_trainable()
            start = model.at_precision(self._precision(job, training=True))
            recipe = job.config.train
            count, tokens = self._windows(job, start, job.trained_on, "train", job.config)
            steps = recipe.steps or math.ceil(recipe.epochs * math.ceil(count / recipe.batch_size))
            # The backward pass takes twice the forward one.
            training = 3 * steps * recipe.batch_size * start.network.flops(tokens)
        conditions, flops, tasks = {}, {}, {}
        for name, run in job.runs.items():
            task = self._task(job, run)
            task = tasks[name] = dataclasses.replace(task, model=task.model.adding_mask(mask))
            count, tokens = self._windows(job, task.model, run.dataset, "eval", run.config)
            engine = engine_for(task, run, "cpu")
            each = engine.flops(typical_window(task, engine, tokens))
            conditions[name] = len(each)
            flops[name] = count * max(each[0], each.sum() * run.config.sweep.budget)
        return JobSize(job, model, start, steps, training, conditions, flops, tasks)

    def _precision(self, job: Job, training: bool) -> str:
        return job.config.precision or default_precision(training, self._platform)

    def _model(self, job: Job) -> Model:
        entry, config, source = job.model, job.config, job.trained_on
        if entry.label not in self._models:
            examples: Sequence[Example] = ()
            if source and source.train and not source.size:
                examples = self._library.data(source.train, config).examples
            precision = self._precision(job, training=False)
            if entry.size and self._by_size:
                model = sized_model(entry.name, entry.size, precision)
            elif source:
                model = config.call(describe_start, entry.name, examples, 0, precision=precision)
            else:
                model = config.call(describe_model, entry.name, precision=precision)
            self._models[entry.label] = model
        return self._models[entry.label]

    def _task(self, job: Job, run: JobRun) -> Task:
        """An entry's seeds and masks share one task, since settling it reads all of the data."""
        model, dataset = self._model(job), run.dataset
        if self._by_size and dataset.size and not as_path(dataset.eval).exists():
            choices = ("a", "b") if run.config.decoding.readout == ForcedChoices.name else ()
            stand_in = Dataset(
                dataset.name, (Example("", "?", "a b", ("a",), choices=choices),), "en"
            )
            # The stand-in lacks the fields that a template may name, so that comes afterwards.
            return dataclasses.replace(run.task(model, stand_in), model=run.prompted(model))
        key = job.model, dataset.name
        if key not in self._tasks:
            data = self._library.data(dataset.eval, run.config)
            self._tasks[key] = run.task(run.prompted(model), data)
        return self._tasks[key]

    def _windows(
        self, job: Job, model: Model, dataset: DatasetEntry, split: str, config: Config
    ) -> tuple[float, int]:
        """Counts the windows of a split, and gives their mean length."""
        prompt = model.prompt(config.windows)
        limit = dataset.train_limit if split == "train" else config.limit
        if size := dataset.size:
            if not {split, "tokens"} <= size.keys():
                raise InputError(f"The size of {dataset.name!r} needs {split!r} and 'tokens'.")
            if size["tokens"] < sum(map(len, model.tokenizer.separators)) + 2:
                raise InputError(f"The size of {dataset.name!r} has too few 'tokens' for any text.")
            return min(size[split], limit or math.inf), min(size["tokens"], prompt.longest)
        key = f"{job.model.label} {dataset.name} {split}"
        if key not in self._counts:
            examples = self._library.data(getattr(dataset, split), config).sample(limit, 0)
            counts, lengths = prompt.sizes(examples)
            self._counts[key] = counts.sum(), round(np.average(lengths, weights=counts))
        return self._counts[key]


def engine_for(task: Task, run: JobRun, platform: str, memory: int | None = None) -> Engine:
    given = task.model.network, run.conditions(task.anatomy), task.readout, run.config.effort
    return choose_engine(*given, task.prompt.longest, platform, memory=memory)


def typical_window(task: Task, engine: Engine, tokens: int) -> Window:
    """Makes up a window of that length, with the answers of a middling example behind it."""
    probes = task.data.examples[:_PROBES]
    by_length = sorted(probes, key=lambda each: sum(map(len, each.meant_answers + each.rivals)))
    real, *_ = next(task.prompt.windows([by_length[len(probes) // 2]]))
    window = task.prompt.typical(tokens)
    window = dataclasses.replace(window, example=real.example, letters=real.letters)
    return engine.tables.typical(task.readout.prepared(window))
