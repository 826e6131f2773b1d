"""Runs a study's jobs into one folder, and reports on all that the folder holds."""

import dataclasses
import logging

import pandas as pd
from etils import epath

from mrcjax.analysis import results
from mrcjax.config.fields import Config
from mrcjax.files.paths import write_whole
from mrcjax.jobs.assumptions import once_per_dataset
from mrcjax.jobs.fine_tuning import check_training_data, fine_tune
from mrcjax.jobs.folders import job_folder
from mrcjax.jobs.sweep_folders import check_growth
from mrcjax.jobs.sweeping import sweep_task
from mrcjax.models.arithmetic import default_precision
from mrcjax.models.loading import load_model
from mrcjax.models.model import Model
from mrcjax.pages.report.page import write_report
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.runtime import devices
from mrcjax.runtime.progress import Progress
from mrcjax.settings.identity import telling_fields
from mrcjax.study.checks import as_begun, check_places, check_recipes, check_weights, figures_folder
from mrcjax.study.entries import model_entries
from mrcjax.study.jobs import Job, JobRun, list_jobs
from mrcjax.study.sizes import Library, measure

_log = logging.getLogger(__name__)
_NAMED_BY = {"train": "Recipe", "windows": "Windowing", "decoding": "Decoding", "bidaf": "BiDAF"}


def study_folder(config: Config) -> epath.Path:
    """By default it stays the same when seeds, masks or sweeps are added."""
    models = {each.label: each.name for each in model_entries(config.study.models)}
    names = [sorted(models.items()), config.study.datasets, config.precision, config.seed]
    sections = (_spelled(section, config) for section in _NAMED_BY)
    later: tuple[object, ...] = config.segment_ids, config.prompt, config.system, config.target
    later += config.counterfactual, config.reverse or None
    names += [each for each in later if each is not None]
    return job_folder(config.out, ["study"], f"[{names!r}, ({', '.join(sections)})]")


def _spelled(section: str, config: Config) -> str:
    """Gives the `repr` that the section had in version 0.1, by which its folders are named."""
    settings = getattr(config, section)
    fields = (f"{name}={value!r}" for name, value in telling_fields(section, settings).items())
    return f"{_NAMED_BY[section]}({', '.join(fields)})"


def study_jobs(config: Config) -> list[Job]:
    """Lists this machine's jobs, as they would go on in the study's folder."""
    folder = study_folder(config)
    return [as_begun(folder, job) for job in list_jobs(config)]


@once_per_dataset()
def run_study(config: Config, progress: Progress) -> pd.DataFrame:
    """Finished parts are kept, so this does only what the folder lacks."""
    folder, jobs, library = study_folder(config), study_jobs(config), Library()
    check_places(config, folder, jobs)
    # A missing file or a wrong sweep shows now, not after hours of training.
    check_weights(measure(jobs, library, by_size=False))
    for job in jobs:
        if job.trained_on and job.trained_on.train:
            check_training_data(library.data(job.trained_on.train, job.config))
    check_recipes(folder, jobs, library)
    for number, job in enumerate(jobs, 1):
        source = job.trained_on or next(iter(job.runs.values())).dataset
        _log.info("Job %d of %d: %s", number, len(jobs), job.path(source))
        model = _model(job, folder, library, progress)
        for run in job.runs.values():
            _sweep(job, model, run, folder, library, progress)
    table = _report(config, folder) if jobs and devices.is_first_host() else pd.DataFrame()
    devices.wait_for_hosts("reported")
    return table


def _report(config: Config, folder: epath.Path) -> pd.DataFrame:
    table = results(folder / "runs")
    write_whole(folder / "results.csv", to_csv(table))
    figures = figures_folder(config, folder)
    paper, by = config.report.paper, config.report.by
    write_report(folder / "runs", folder / "report.html", figures=figures, paper=paper, by=by)
    return table


def _model(job: Job, folder: epath.Path, library: Library, progress: Progress) -> Model:
    config, source = job.config, job.trained_on
    begun = (run.begun.usable_precision for run in job.runs.values() if run.begun)
    precision = config.precision or next(begun, None) or default_precision()
    if source and source.train:
        model = config.call(
            fine_tune,
            job.model.name,
            library.data(source.train, config),
            out=folder / "models" / job.path(source),
            eval_data=None,
            limit=source.train_limit,
            # A hundred optimizer states would outweigh everything else in the folder.
            loop=dataclasses.replace(config.loop, keep_checkpoints=False),
            progress=progress,
        ).at_precision(precision)
    else:
        model = load_model(job.model.name, precision=precision, segment_ids=config.segment_ids)
    model = dataclasses.replace(model, is_precision_chosen=config.precision is not None)
    return model if config.trained_mask else model.without_mask()


def _sweep(
    job: Job,
    model: Model,
    run: JobRun,
    folder: epath.Path,
    library: Library,
    progress: Progress,
) -> None:
    config, labels = run.config, job.labels(run.dataset)
    if job.trained_on is None:
        del labels["mask"]  # the checkpoint's own, if it has one
    is_published = run.dataset is job.trained_on and job.is_as_in_paper
    labels["paper"] = job.model.paper if is_published else None
    task = run.task(run.prompted(model), library.data(run.dataset.eval, config))
    check_growth(task, out := folder / "runs" / job.path(run.dataset))
    if run.begun:
        run.begun.announce(task)
    sweep_task(
        task,
        run.conditions(task.anatomy),
        out,
        limit=config.limit,
        budget=config.sweep.budget,
        effort=config.effort,
        labels=labels,
        progress=progress,
    )
