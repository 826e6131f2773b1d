"""The verbs that work from a list of jobs: `study` and `plan`."""

import logging
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich.text import Text

from mrcjax import devices
from mrcjax.cli.drawing import duration, new_table
from mrcjax.cli.terminal import Terminal
from mrcjax.config.fields import Config
from mrcjax.errors import printable
from mrcjax.pages.wording import counted
from mrcjax.study.jobs import list_jobs
from mrcjax.study.runner import run_study, study_folder
from mrcjax.study.sizes import JobSize, Library, measure
from mrcjax.tpu.chips import TpuSlice
from mrcjax.tpu.plan import as_study, plan

_log = logging.getLogger(__name__)


def study(config: Config, terminal: Terminal) -> None:
    if config.study.dry_run:
        terminal.show(*_list(measure(list_jobs(config), Library()), config))
        return
    results = run_study(config, terminal.progress)
    if len(results):
        terminal.show(_baselines(results), f"Report: {study_folder(config) / 'report.html'}")


def _list(sizes: Sequence[JobSize], config: Config) -> list[Any]:
    columns = "model", "dataset", "mask", "seed", "steps", "conditions", "TFLOP"
    drawn, folder, total = new_table("Jobs", *columns, text_columns=3), study_folder(config), 0.0
    for size in sizes:
        job, steps, training = size.job, f"{size.steps or '-'}", size.training_flops
        if job.trained_on and (folder / "models" / job.path(job.trained_on) / "model").exists():
            steps, training = "done", 0.0
        for name, flops in size.sweep_flops.items():
            names = job.model.label, name, job.mask, "-" if job.seed is None else str(job.seed)
            cost = f"{(training + flops) / 1e12:,.1f}"
            drawn.add_row(*map(Text, names), steps, str(size.conditions[name]), cost)
            total, steps, training = total + training + flops, "-", 0.0
    counts = sum(bool(size.steps) for size in sizes), sum(len(size.conditions) for size in sizes)
    time = duration(total / devices.host_speed() / devices.host_count())
    work = f"{counted(counts[0], 'training')} and {counted(counts[1], 'run')}"
    return [drawn, f"{work}: {total / 1e12:,.0f} TFLOP, roughly {time} here."]


def _baselines(results: pd.DataFrame) -> Any:
    drawn = new_table("Baselines", "group", "seeds", "EM", "F1")
    # A group's first row is its baseline.
    for row in results.drop_duplicates("group").itertuples():
        drawn.add_row(Text(printable(row.group)), str(row.seeds), f"{row.em:.2f}", f"{row.f1:.2f}")
    return drawn


def plan_slice(config: Config, tpu: TpuSlice, terminal: Terminal) -> None:
    columns = "model", "work", "jobs", "GiB", "at once", "programs", "traffic", "at least"
    title = f"{config.tpu}: {tpu.chips} chips, {tpu.device_memory / 2**30:.0f} GiB a device"
    drawn, total = new_table(title, *columns, text_columns=2), 0.0
    for line in plan(as_study(config), tpu, tpu.devices()):
        _log.info("Compiled %s: %s.", line.model, line.work)
        fit, total = line.fit, total + line.least_seconds
        figures = str(line.count), f"{fit.memory / 2**30:.1f}", fit.batch, str(fit.programs)
        traffic = "yes" if fit.communicates else "none"
        drawn.add_row(Text(line.model), line.work, *figures, traffic, duration(line.least_seconds))
    terminal.show(
        drawn,
        f"At least {duration(total)} in all, with the matrix units at their peak throughout.",
        "GiB and batches are per device, as the compiler estimates them. Nothing ran on a TPU.",
    )
