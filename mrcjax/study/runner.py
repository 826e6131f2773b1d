"""Runs a study's jobs into one folder, and reports on all that the folder holds."""

import dataclasses
import logging

import pandas as pd
from etils import epath

from mrcjax import devices
from mrcjax.analysis import results
from mrcjax.config.fields import Config
from mrcjax.files import write_whole
from mrcjax.jobs.fine_tuning import fine_tune
from mrcjax.jobs.folders import job_folder
from mrcjax.jobs.sweeping import run_sweep
from mrcjax.models.loading import load_model
from mrcjax.models.model import Model
from mrcjax.pages.report.page import write_report
from mrcjax.pages.spreadsheet import to_csv
from mrcjax.progress import Progress
from mrcjax.study.entries import model_entries
from mrcjax.study.jobs import Job, PlannedRun, list_jobs
from mrcjax.study.sizes import Library, measure

_log = logging.getLogger(__name__)


def study_folder(config: Config) -> epath.Path:
    """By default it stays the same when seeds, masks or sweeps are added."""
    models = {each.label: each.name for each in model_entries(config.study.models)}
    names = [sorted(models.items()), config.study.datasets, config.precision, config.seed]
    sections = config.train, config.windows, config.decoding, config.bidaf
    return job_folder(config.out, ["study"], repr([names, sections]))


def run_study(config: Config, progress: Progress) -> pd.DataFrame:
    """Finished parts are kept, so this does only what the folder lacks."""
    folder, jobs, library = study_folder(config), list_jobs(config), Library()
    measure(jobs, library)
    for job in jobs:  # a missing file shows now, not after hours of training
        for planned in job.runs.values():
            library.data(planned.dataset.eval, planned.config)
    for number, job in enumerate(jobs, 1):
        source = job.trained_on or next(iter(job.runs.values())).dataset
        _log.info("Job %d of %d: %s", number, len(jobs), job.path(source))
        model = _model(job, folder, library, progress)
        model = model if job.config.trained_mask else model.without_mask()
        for planned in job.runs.values():
            _sweep(job, model, planned, folder, library, progress)
    table = _report(config, folder) if jobs and devices.is_first_host() else pd.DataFrame()
    devices.wait_for_hosts("reported")
    return table


def _report(config: Config, folder: epath.Path) -> pd.DataFrame:
    table = results(folder / "runs")
    write_whole(folder / "results.csv", to_csv(table))
    figures = config.report.figures or folder / "figures"
    write_report(
        folder / "runs", folder / "report.html", figures=figures, paper=config.report.paper
    )
    return table


def _model(job: Job, folder: epath.Path, library: Library, progress: Progress) -> Model:
    config, source = job.config, job.trained_on
    if not (source and source.train):
        return load_model(job.model.name, precision=config.precision)
    return fine_tune(
        job.model.name,
        library.data(source.train, config),
        out=folder / "models" / job.path(source),
        limit=source.train_limit,
        seed=config.seed,
        precision=config.precision,
        recipe=config.train,
        # A hundred optimizer states would outweigh everything else in the folder.
        loop=dataclasses.replace(config.loop, keep_checkpoints=False),
        windows=config.windows,
        bidaf=config.bidaf,
        progress=progress,
    )


def _sweep(
    job: Job,
    model: Model,
    planned: PlannedRun,
    folder: epath.Path,
    library: Library,
    progress: Progress,
) -> None:
    config, labels = planned.config, job.labels(planned.dataset)
    if job.trained_on is None:
        del labels["mask"]  # the checkpoint's own, if it has one
    if planned.dataset is job.trained_on and job.is_as_in_paper:
        labels["paper"] = job.model.paper
    run_sweep(
        model,
        library.data(planned.dataset.eval, config),
        planned.conditions(model.anatomy),
        limit=config.limit,
        seed=config.seed,
        budget=config.sweep.budget,
        out=folder / "runs" / job.path(planned.dataset),
        windows=config.windows,
        decoding=config.decoding,
        effort=config.effort,
        labels=labels,
        progress=progress,
    )
