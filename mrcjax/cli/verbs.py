"""Each verb: read the config, call the job, show its result.

Heavy modules are imported by the verb that needs them, after the cheap checks.
"""

import dataclasses
import json
import logging
import os
import re
from typing import TYPE_CHECKING, Any

from mrcjax.cli.flags import Command
from mrcjax.cli.terminal import Terminal
from mrcjax.config.config_file import read_config_file
from mrcjax.config.fields import Config, SweepChoice
from mrcjax.config.overrides import changed_fields, override
from mrcjax.config.sweep_choice import choose_conditions, sweep_spec, wanted_intervals
from mrcjax.data.examples import Dataset
from mrcjax.data.load import SAMPLE, load_data
from mrcjax.data.predictions import load_predictions
from mrcjax.data.scoring import score_predictions, scorer_of_data
from mrcjax.errors import CheckFailed, InputError
from mrcjax.files.paths import as_path
from mrcjax.settings.values import checked

if TYPE_CHECKING:
    from mrcjax.models.model import Model

_log = logging.getLogger(__name__)
DEFAULT_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
#: A verb that ignores one of these cannot seem to obey it. Scripts share them between verbs.
_HARMLESS_IF_IGNORED = re.compile(
    r"(effort|loop|hosts|bidaf|prune|confirm|attribute|report|study)\.|train\.(?!mask)|(seed|out|tpu|gpu)$"
)


def read_config(command: Command) -> Config:
    _check_fields_are_used(command)
    config = Config()
    if command.config_file is not None:
        config = override(config, read_config_file(checked(str, command.config_file, "--config")))
    return override(config, _replacing_rivals(command.overrides))


def run(command: Command, terminal: Terminal) -> None:
    config = read_config(command)
    if command.verb == "report":
        _report(command, config, terminal)
    elif command.verb == "confirm":
        _confirm(command.folders[0], config, terminal)
    else:
        _VERBS[command.verb](config, terminal)


def _check_fields_are_used(command: Command) -> None:
    """Only those on the command line: a file may serve several verbs."""
    for field in changed_fields(command.overrides):
        if command.verb not in field.verbs:
            said = f"{command.verb} does not use {field.name}; it is for {', '.join(field.verbs)}."
            if not _HARMLESS_IF_IGNORED.match(field.name):
                raise InputError(f"{said} Leave it out.")
            _log.warning("%s", said)


def _replacing_rivals(overrides: dict[str, Any]) -> dict[str, Any]:
    """A sweep chosen on the command line replaces the file's, in either of its two forms."""
    rivals = ("sweep.name", "sweep.conditions")
    return dict.fromkeys(rivals) | overrides if overrides.keys() & set(rivals) else overrides


def _start_devices(config: Config) -> None:
    from mrcjax.runtime import devices

    devices.keep_compiled_programs()
    devices.join_hosts(config.hosts)


def _data(config: Config, source: str | None) -> Dataset:
    if source is None:
        _log.info("No --data, so this uses the built-in sample of model-labelled questions.")
    return config.call(load_data, source or SAMPLE)


def _described(config: Config, run_folder: str | None = None) -> "Model":
    from mrcjax.jobs.sweep_folders import begun_sweep
    from mrcjax.models.loading import describe_model

    if config.model is None:
        if config.study.models:
            raise InputError("This config lists a study: run `mrcjax study`, or give --model.")
        _log.info("No --model, so this uses %s.", DEFAULT_MODEL)
    _start_devices(config)
    begun = begun_sweep(run_folder)
    precision = config.precision or (begun and begun.usable_precision)
    model = config.call(describe_model, config.model or DEFAULT_MODEL, precision=precision)
    model = dataclasses.replace(model, is_precision_chosen=config.precision is not None)
    model.prompt(config.windows)
    if model.network.trained_mask.parts and config.trained_mask:
        _log.info(
            "The model keeps %r hidden; --no-trained-mask lifts it.",
            model.network.trained_mask.name,
        )
    return model if config.trained_mask else model.without_mask()


def _model(config: Config) -> "Model":
    from mrcjax.models.loading import load_weights

    return load_weights(_described(config))


def _sweep(config: Config, terminal: Terminal) -> None:
    spec, intervals = sweep_spec(config.sweep), wanted_intervals(config.sweep)
    if intervals and not (config.out and (as_path(config.out) / "run.json").exists()):
        raise InputError(
            "--interval goes by the answers in an --out folder, and this command has none. "
            "Sweep a few questions into one first, such as with --limit 50."
        )
    data = _data(config, config.data)
    described = _described(config, config.out)

    from mrcjax.cli.dry_run import summarize_forecast
    from mrcjax.cli.sweep import summarize
    from mrcjax.jobs.sweeping import run_sweep
    from mrcjax.models.loading import load_weights
    from mrcjax.runtime import devices

    # This fails before any weights are read.
    prompted = described.with_prompt(config.prompt, config.system).asking(data.examples)
    choose_conditions(config.sweep, prompted.anatomy_on(data))
    done = config.call(run_sweep, load_weights(described), data, spec, progress=terminal.progress)
    if devices.is_first_host() and done.forecast:
        terminal.show(*summarize_forecast(done, intervals))
    elif devices.is_first_host():
        terminal.show(*summarize(done), f"\nReport: {done.folder / 'report.html'}")


def _confirm(folder: str, config: Config, terminal: Terminal) -> None:
    from mrcjax.store.run import open_run

    open_run(folder)  # a wrong folder is refused before the devices start
    _start_devices(config)

    from mrcjax.analysis.groups import group_runs
    from mrcjax.cli.confirm import summarize_verdicts
    from mrcjax.jobs.confirming import confirm
    from mrcjax.runtime import devices

    done = config.call(confirm, folder, progress=terminal.progress)
    if devices.is_first_host():
        (group,) = group_runs(done.sweep)
        report = done.sweep.folder / "report.html"
        terminal.show(*summarize_verdicts(done.verdicts, group), f"Report: {report}")


def _attribute(config: Config, terminal: Terminal) -> None:
    asked = config.explain
    if (asked.question is None) != (asked.passage is None) or (asked.question and config.data):
        raise InputError("attribute takes --data, or else both --question and --passage.")
    data = asked.question if asked.passage else _data(config, config.data)

    from mrcjax.cli.attribute import summarize_attribution
    from mrcjax.jobs.attributing import attribute
    from mrcjax.jobs.folders import job_folder
    from mrcjax.runtime import devices

    model, out = _model(config), config.out
    if asked.passage:
        out = str(job_folder(out, [model.name, "attribute"], repr(config)))
    given = {"answer": asked.answer, "out": out, "progress": terminal.progress}
    done = config.call(attribute, model, data, asked.passage, **given)
    if devices.is_first_host():
        terminal.show(*summarize_attribution(done, config, model.anatomy.causal))


def _train(config: Config, terminal: Terminal) -> None:
    if not (config.model and config.data):
        raise InputError("train needs --model and --data, or a --config that names them.")
    data = _data(config, config.data)
    dev = _data(config, config.eval_data) if config.eval_data else None
    _start_devices(config)

    from mrcjax.jobs.fine_tuning import fine_tune
    from mrcjax.models.loading import check_vectors

    check_vectors(config.model, config.bidaf)
    model = config.call(fine_tune, config.model, data, eval_data=dev, progress=terminal.progress)
    terminal.show(f"Model: {model.name}")


def _evaluate(config: Config, terminal: Terminal) -> None:
    if config.predictions and config.model:
        raise InputError("Give --model or --predictions, not both.")
    if config.predictions and config.save_predictions:
        raise InputError("--save-predictions saves a --model's answers, not those of a file.")
    if config.predictions and not config.data:
        raise InputError("--predictions needs --data, for the gold answers.")
    data = _data(config, config.data)
    metric = scorer_of_data(data, config.decoding.metric)
    if config.predictions:
        examples = data.sample(config.limit, config.seed)
        scores = score_predictions(examples, load_predictions(config.predictions), metric)
        if examples[0].choices and config.decoding.readout in (None, "choices"):
            scores.pop("f1")  # Words that two choices share earn nothing.
            scores["accuracy"] = scores["em"]
        if scores["missing"]:
            _log.warning("%d questions have no prediction, and count 0.", scores["missing"])
    else:
        from mrcjax.jobs.sweeping import evaluate

        scores = config.call(evaluate, _model(config), data, progress=terminal.progress)
    terminal.show(json.dumps(scores | {"language": data.language, "metric": metric.name}))


def _report(command: Command, config: Config, terminal: Terminal) -> None:
    from mrcjax.pages.report.page import write_report

    out = config.out or "report.html"
    if config.report.paper and not config.report.figures:
        raise InputError("--paper lays out the saved figures, so it needs --figures FOLDER.")
    config.call(write_report, list(command.folders), out)
    terminal.show(f"Report: {out}")


def _explain(config: Config, terminal: Terminal) -> None:
    if not config.explain.question:
        raise InputError("explain needs --question, and --passage unless the prompt has none.")

    from mrcjax.data.one_question import one_question
    from mrcjax.jobs.explaining import explain
    from mrcjax.models.loading import load_weights
    from mrcjax.prompts.windows import Role

    out = config.out or "explain.html"
    described = _described(config)
    data = one_question(**config.explain.arguments())
    prompted = described.with_prompt(config.prompt, config.system).asking(data.examples)
    if not data.has_passages and Role.PASSAGE in prompted.anatomy.roles:
        raise InputError("explain needs --passage, since this model's prompt has one.")
    is_chosen = dataclasses.replace(config.sweep, budget=1.0) != SweepChoice()
    sweep = choose_conditions(config.sweep, prompted.anatomy_on(data)) if is_chosen else None
    model = load_weights(described)
    found = config.call(
        explain,
        model,
        **config.explain.arguments(),
        sweep=sweep,
        out=out,
        progress=terminal.progress,
    )
    terminal.show(f"Answer: {found.answer}", f"Page: {out}")


def _prune(config: Config, terminal: Terminal) -> None:
    data = _data(config, config.data)

    from mrcjax.cli.prune import summarize_pruning
    from mrcjax.jobs.pruning import prune_heads

    model, zones = _model(config), config.prune_zones
    pruned = config.call(prune_heads, model, data, zones=zones, progress=terminal.progress)
    terminal.show(*summarize_pruning(pruned))


def _study(config: Config, terminal: Terminal) -> None:
    _start_devices(config)

    from mrcjax.cli.study import study

    study(config, terminal)


def _plan(config: Config, terminal: Terminal) -> None:
    # Only the compiler is wanted. Left to itself, JAX would look for chips to run on.
    os.environ["JAX_PLATFORMS"] = "cpu"

    from mrcjax.cli.plan import show_plan

    show_plan(config, terminal)


def _check(config: Config, terminal: Terminal) -> None:
    _start_devices(config)

    from mrcjax.check.trials import check_devices
    from mrcjax.cli.check import summarize_check

    found = check_devices(terminal.progress)
    terminal.show(*summarize_check(found), json.dumps(found))
    if not found["ok"]:
        raise CheckFailed(
            "A test failed, on this host or another. Do not trust figures from these devices, "
            "and please report the JSON above."
        )


_VERBS = {
    "sweep": _sweep,
    "attribute": _attribute,
    "train": _train,
    "evaluate": _evaluate,
    "study": _study,
    "explain": _explain,
    "prune": _prune,
    "plan": _plan,
    "check": _check,
}
